"""Heuristics for delimited text: its separator, its decimal mark, and rows that are not loans."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from softscore.arrays import Mask
from softscore.data.readers.cell_parsing import is_number, normalize_text, parse_number
from softscore.data.readers.csv_scanner import (
    CsvRows,
    collapse_spaces,
    scan_csv_rows,
    split_csv_rows,
)

PREVIEW_ROWS = 60
_MAX_PREVIEW_LINES = 1000
_SEPARATORS = ",;\t|"
_TOTAL_LABEL = re.compile(r"(?:grand |sub-? ?)?(?:totals?|sum)\b(?::.*| amount.*| \w+)?|sum")
_TOTAL_WORD = re.compile("total|sum")
_TOTAL_PREFIXES = (b"tot", b"sum", b"gra", b"sub")
_HEADING_TEXT = re.compile(r"[^\W\d]{2}\W* |^\D+$")
_ASCII_LOWERCASE_BIT = 32


class Dialect(NamedTuple):
    """The character between cells, and whether any run of spaces counts as one separator."""

    separator: str
    has_space_runs: bool = False

    def normalize_buffer(self, buffer: bytes) -> bytes:
        """Return `buffer`, which starts at the start of a row, with single separators."""
        return collapse_spaces(buffer) if self.has_space_runs else buffer


class RowShape(NamedTuple):
    """How regular the first rows are under one dialect. A greater tuple is a better fit.

    Attributes:
        is_clean: Whether every row has `width` cells and no stray quote.
        row_count: The number of rows that have `width` cells.
        width: The most frequent number of cells above 1, or 0 if there is none.
    """

    is_clean: bool
    row_count: int
    width: int


def measure_row_shape(preview: bytes, separator: str) -> RowShape:
    """Count the cells in the first non-blank rows of `preview`, split at `separator`."""
    rows = scan_csv_rows(preview, separator, _MAX_PREVIEW_LINES)
    indices = np.flatnonzero(rows.filled_counts)[:PREVIEW_ROWS]
    widths = rows.cell_counts[indices]
    row_counts = Counter(widths[widths > 1].tolist())
    row_count, width = max(((count, width) for width, count in row_counts.items()), default=(0, 0))
    is_clean = row_count == len(widths) > 0 and not rows.has_stray_quote[indices].any()
    return RowShape(is_clean, row_count, width)


def infer_dialect(preview: bytes) -> Dialect:
    """Return the dialect with which the most rows of `preview` have the same number of cells.

    A separator that parses every row cleanly is preferred. Otherwise, the lines inside one quoted
    cell could outnumber the true rows. Spaces occur in any text, so they must fit strictly better.
    """
    shapes = {separator: measure_row_shape(preview, separator) for separator in _SEPARATORS}
    separator = max(shapes, key=shapes.__getitem__)
    best = shapes[separator]
    if best.is_clean or b" " not in preview:
        return Dialect(separator)
    collapsed_preview = collapse_spaces(preview)
    collapsed = measure_row_shape(collapsed_preview, " ")
    literal = measure_row_shape(preview, " ")  # Two spaces may enclose an empty cell.
    has_space_runs = collapsed_preview != preview and collapsed[:2] >= literal[:2]
    spaced = collapsed if has_space_runs else literal
    line_count = min(len(preview.split(b"\n", PREVIEW_ROWS)) - 1, PREVIEW_ROWS)
    is_table = spaced.is_clean or (spaced.width > 2 and spaced.row_count >= 0.6 * line_count)
    is_better = spaced.row_count > best.row_count and (
        spaced.width > best.width or spaced.row_count > 2 * best.row_count
    )
    return Dialect(" ", has_space_runs) if is_table and is_better else Dialect(separator)


def infer_decimal_mark(preview: bytes, separator: str) -> str | None:
    """Return the decimal mark that the numbers in `preview` imply, or None if they imply none.

    A comma as `separator` is weak evidence for a decimal point.
    """
    cells = {
        cell
        for row in split_csv_rows(preview[:100_000], separator)
        for cell in row
        if len(cell) < 30 and ("," in cell or "." in cell)
    }
    votes = Counter(parse_number(cell, ",").decimal_mark for cell in cells if is_number(cell))
    if votes["."] > votes[","] or (separator == "," and not votes[","]):
        return "."
    return "," if votes[","] > votes["."] and separator != "," else None


def find_irregular_rows(buffer: bytes, rows: CsvRows, header: list[str]) -> Mask:
    """Mark the rows of `buffer` that may be malformed or may not be loans.

    This is a fast filter with false positives. Only the marked rows need `classify_non_loan_row`.
    """
    is_irregular = (
        (rows.cell_counts != len(header)) | (rows.filled_counts < 2) | rows.has_stray_quote
    )
    first_bytes = np.frombuffer(buffer, np.uint8).take(
        rows.content_offsets[:, None] + np.arange(3), mode="clip"
    )
    row_prefixes = (first_bytes | _ASCII_LOWERCASE_BIT).view("S3").ravel()
    first_header = next(cell for cell in header if cell.strip()).strip().encode()
    header_prefix = bytes(byte | _ASCII_LOWERCASE_BIT for byte in first_header[:3])
    for prefix in (*_TOTAL_PREFIXES, header_prefix):
        is_irregular |= np.strings.startswith(row_prefixes, prefix)
    is_irregular[-3:] = True  # The label of a final total may be in any column.
    return is_irregular


def classify_non_loan_row(cells: list[str], header: list[str]) -> str | None:
    """Return "blank", "repeated header", "total" or "heading", or None if `cells` is a loan."""
    filled_cells = [cell for cell in cells if cell.strip()]
    if not filled_cells:
        return "blank"
    if len(header) == 1:
        return None
    if [cell.lstrip("\ufeff") for cell in cells] == header:
        return "repeated header"
    is_first_cell_blank = not cells[0].strip()
    if _is_total_row(filled_cells, is_first_cell_blank, len(header)):
        return "total"
    has_only_first_cell = len(filled_cells) == 1 and not is_first_cell_blank
    # In a table of two or three columns, a loan may well have only its first cell.
    is_narrow = len(cells) in (2, 3)
    if (
        has_only_first_cell
        and not is_narrow
        and _HEADING_TEXT.search(normalize_text(filled_cells[0]))
    ):
        return "heading"
    return None


def _is_total_row(filled_cells: list[str], is_first_cell_blank: bool, column_count: int) -> bool:
    """Return whether a row has only numbers and one label such as "Total"."""
    if not _TOTAL_WORD.search(" ".join(filled_cells).lower()):  # Parsing every cell is slow.
        return False
    labels = [cell for cell in filled_cells if not is_number(cell)]
    if len(labels) != 1 or not _TOTAL_LABEL.fullmatch(normalize_text(labels[0])):
        return False
    # A full row that starts with several words, such as "Total Energies", is a firm's loan.
    if len(filled_cells) >= column_count and len(filled_cells[0].split()) != 1:
        return False
    return is_first_cell_blank or labels[0] == filled_cells[0]
