"""Finds the header of delimited text, and recognises a units row or a missing header."""

import re
from collections.abc import Sequence
from itertools import islice, starmap

import numpy as np
from pydantic import Field

from softscore.data.readers.cell_parsing import is_number, normalize_text, parse_label
from softscore.data.readers.csv_scanner import CsvRows, scan_csv_rows, split_csv_rows
from softscore.data.readers.csv_structure import PREVIEW_ROWS
from softscore.data.readers.limits import MAX_COLUMNS
from softscore.errors import SoftscoreError
from softscore.utils.config import ConfigModel

_MAX_PREVIEW_CELLS = 3000
_UNIT = re.compile(
    r"[(\[].+[)\]]|(in )?([%#$€£¥₫₹]|usd|eur|gbp|vnd|idr|cny|percent|count|(day|month|year)s)"
)
_SCALE = re.compile(r"[^\d.,]{0,20}000(?:[,.' ]?000)*\D{0,20}")
_POWER_OF_TEN_UNIT = re.compile(r"(?=.*[^\W\d])\D*1(?:[,.' ]?000)+\D*")
_LETTER = re.compile(r"[^\W\d]")
_FIRST_COLUMN_NUMBER = re.compile(r"[01]|(19|20)\d\d")
_PLACEHOLDER_HEADER = re.compile(r"[a-z]{1,6}_?\d+")


class HeaderlessFormat(ConfigModel):
    """The format of a delimited file that has no header row."""

    first_line: str | None = None
    """A regular expression that matches the whole first line of such a file. Without it, the
    format applies to any file that has no header and the same number of columns."""
    separator: str | None = Field(default=None, min_length=1, max_length=1)
    """The character between cells. Without it, the separator is inferred."""
    header: tuple[str, ...] = Field(min_length=1)
    """The column names, in order."""


def match_first_line(
    preview: bytes, formats: Sequence[HeaderlessFormat]
) -> HeaderlessFormat | None:
    """Return the first of `formats` whose pattern matches the first line of `preview`."""
    first_line = preview[: preview.index(b"\n")].decode(errors="replace").strip()
    for headerless_format in formats:
        if headerless_format.first_line and re.fullmatch(headerless_format.first_line, first_line):
            return headerless_format
    return None


def name_columns(width: int, formats: Sequence[HeaderlessFormat], source_name: str) -> list[str]:
    """Return the header of a file that has none: that of one of `formats`, or else by position.

    Raises:
        SoftscoreError: There are `formats`, and none has `width` columns. Positions would then
            refer to other columns than they did in training.
    """
    if not formats:
        return [f"column_{position}" for position in range(1, width + 1)]
    for headerless_format in formats:
        if len(headerless_format.header) == width:
            return list(headerless_format.header)
    raise SoftscoreError(
        f"{source_name} has no header and {width} columns, but {len(formats[0].header)} are "
        "expected. Keep every column in its position, and leave the unknown cells empty."
    )


def find_header_row(rows: CsvRows) -> int | None:
    """Return the index of the first row that is nearly as full as the fullest, if any has text."""
    indices = np.flatnonzero(rows.filled_counts)[:PREVIEW_ROWS]
    if not len(indices):
        return None
    filled_counts = rows.filled_counts[indices]
    return int(indices[(filled_counts >= 0.7 * filled_counts.max()).argmax()])


def split_preview(preview: bytes, separator: str) -> tuple[list[int], list[list[str]]]:
    """Return the indices and the cells of the header row and of the first full-width rows below."""
    rows = scan_csv_rows(preview, separator)
    header_index = find_header_row(rows)
    if header_index is None or rows.cell_counts[header_index] > MAX_COLUMNS:
        return [], []
    width = rows.cell_counts[header_index]
    is_full_width = (rows.cell_counts == width) & (rows.filled_counts > 0)
    row_count = np.clip(_MAX_PREVIEW_CELLS // width, 5, PREVIEW_ROWS)
    indices = (header_index + np.flatnonzero(is_full_width[header_index:])[:row_count]).tolist()
    boundaries = rows.boundaries
    texts = (preview[boundaries[index] : boundaries[index + 1]] for index in indices)
    return indices, [next(split_csv_rows(text, separator), []) for text in texts]


def is_data_row(cells: list[str], later_rows: list[list[str]]) -> bool:
    """Return whether `cells`, which would be the header, resemble the loans in `later_rows`."""
    columns = _pair_with_columns(cells, [row for row in later_rows if row != cells])
    numbers = [label for label, _ in columns if is_number(label)]
    if any(not is_number(label) and _is_numeric(column) for label, column in columns):
        return False
    if numbers and not _are_column_numbers(numbers):
        return True
    if numbers:
        return len(numbers) < 3 and _count_recurring(columns) > 0
    return len(columns) > 1 and 2 * _count_recurring(columns) > len(columns)


def is_units_row(cells: list[str], later_rows: list[list[str]]) -> bool:
    """Return whether `cells`, directly under the header, describe the columns of `later_rows`.

    They do if they have no number in any numeric column, unless they could be a loan: a label
    recurs in its column, or one word such as "unknown" stands beside filled text columns.
    """
    cells = ["(thousands)" if _SCALE.fullmatch(cell) else cell for cell in cells]
    columns = _pair_with_columns(cells, later_rows)
    numeric_columns = [(label, column) for label, column in columns if _is_numeric(column)]
    if _count_recurring(columns) or any(starmap(_is_value_of, numeric_columns)):
        return False
    labels = {label for label, _ in numeric_columns}
    if len(labels) > 1 or any(map(_UNIT.fullmatch, labels)):
        return True
    return len(cells) > 2 and len(numeric_columns) == len(columns) > 0


def is_second_header(cells: list[str], header: list[str]) -> bool:
    """Return whether `cells` name the columns that `header` only numbers, as `X1` and `X2` do."""
    names = {normalize_text(cell) for cell in cells}
    placeholder_count = sum(bool(_PLACEHOLDER_HEADER.fullmatch(cell.lower())) for cell in header)
    has_distinct_names = len(names - {""}) == len(cells) and not any(map(_UNIT.fullmatch, names))
    return has_distinct_names and placeholder_count > 0.7 * len(header)


def _pair_with_columns(cells: list[str], rows: list[list[str]]) -> list[tuple[str, list[str]]]:
    """Return the label of each of `cells` that has one, with the labels of its column in `rows`."""
    labelled_cells = ((index, parse_label(cell[:100])) for index, cell in enumerate(cells))
    return [
        (label, [value for row in rows if (value := parse_label(row[index][:100]))])
        for index, label in islice(labelled_cells, _MAX_PREVIEW_CELLS // 5)
        if label
    ]


def _is_numeric(labels: list[str]) -> bool:
    return bool(labels) and sum(map(is_number, labels)) >= 0.9 * len(labels)


def _is_value_of(label: str, column: list[str]) -> bool:
    """Return whether `label` is a number of `column`. `1000 eur` above bare numbers is a unit."""
    is_scale = _POWER_OF_TEN_UNIT.fullmatch(label) and not any(map(_LETTER.search, column))
    return is_number(label) and not is_scale


def _are_column_numbers(numbers: list[str]) -> bool:
    """Return whether `numbers` count up from 0, from 1 or from a year, as column names may."""
    if not _FIRST_COLUMN_NUMBER.fullmatch(numbers[0]):
        return False
    return numbers == [str(int(numbers[0]) + offset) for offset in range(len(numbers))]


def _count_recurring(columns: list[tuple[str, list[str]]]) -> int:
    """Count the labels that occur again in their own column. Ids such as L1 and L2 are equal."""

    def mask_digits(label: str) -> str:
        return label if label.isdecimal() else re.sub(r"\d+", "0", label)

    return sum(mask_digits(label) in map(mask_digits, column) for label, column in columns)
