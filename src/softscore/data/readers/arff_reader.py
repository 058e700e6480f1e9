"""Reads Weka's attribute-relation file format (ARFF), dense or sparse, as a `TableSource`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TextIO

import numpy as np
import polars as pl

from softscore.arrays import Ints
from softscore.data.readers import limits
from softscore.data.readers.cell_parsing import ParseOptions
from softscore.data.readers.raw_table import RowOrigin
from softscore.data.readers.row_batches import batch_lines
from softscore.data.readers.table_source import TableSource
from softscore.errors import SoftscoreError, format_value

_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_VALUE = rf"""\s*+({_QUOTED}|(?:[^,%'"\t][^,%\t]*+)?) *+(,|\t\s*+,?|%.*|$)"""
_DENSE_VALUE = re.compile(_VALUE)
_SPARSE_VALUE = re.compile(rf"\s*+(\d{{1,9}})\s{_VALUE}")
_SPECIAL_CHARACTER = re.compile(r"""['"%\s]""")
_BRACED_LIST = re.compile(rf"""\{{((?:{_QUOTED}|[^}}])*+)\}}\s*(?:%.*)?""")
_INSTANCE_WEIGHT = re.compile(r",\s*\{[\d.]+\}$")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_DATE_DIRECTIVES = {
    "yyyy": "%Y", "MMM": "%b", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S", "'": "",
}  # fmt: skip


@dataclass(frozen=True)
class _Attribute:
    """A column's declaration.

    Attributes:
        name: Its header.
        sparse_default: The value that a sparse row omits: zero, or the first nominal value.
        date_format: The `strptime` format of a date attribute that declares one.
    """

    name: str
    sparse_default: str | None = None
    date_format: str | None = None


def open_arff_source(
    stream: TextIO, source_name: str, file_bytes: int, parse_options: ParseOptions
) -> TableSource:
    """Open ARFF text. Cells are read as strings.

    Args:
        stream: The text.
        source_name: What messages call the file.
        file_bytes: The file's size on disk, which limits the number of cells.
        parse_options: The user's options.
    """
    lines = (line for line in limits.iter_filled_lines(stream, source_name) if line[1][0] != "%")
    attributes = _read_attributes(lines, source_name)

    def read_frames(column_indices: Sequence[int]) -> Iterator[tuple[pl.DataFrame, Ints]]:
        row_count = 0
        for batch in batch_lines(lines, len(attributes)):
            row_count += len(batch)
            limits.check_cell_count(row_count, len(attributes), file_bytes, source_name)
            rows = [
                _parse_row(text, attributes, f"{source_name}, line {line_number}")
                for line_number, text in batch
            ]
            columns = {
                str(index): _build_column([row[index] for row in rows], attributes[index])
                for index in column_indices
            }
            yield pl.DataFrame(columns), np.array([line_number for line_number, _ in batch])

    origin = RowOrigin(source_name, "line", parse_options.decimal or ".")
    header = [attribute.name for attribute in attributes]
    return TableSource(origin, header, read_frames, parse_options)


def _read_attributes(lines: Iterator[tuple[int, str]], source_name: str) -> list[_Attribute]:
    """Consume `lines` up to and including `@data`, and return the declared columns."""
    attributes: list[_Attribute] = []
    for line_number, text in lines:
        keyword = text.split(maxsplit=1)[0].lower()
        if keyword == "@data" and attributes:
            return attributes
        if keyword != "@relation":
            attributes.append(_parse_attribute(text, f"{source_name}, line {line_number}"))
            limits.check_column_count(len(attributes), source_name)
    raise SoftscoreError(f"{source_name} has no @data line, so it is not a complete ARFF file.")


def _parse_attribute(text: str, location: str) -> _Attribute:
    match = _ATTRIBUTE.fullmatch(text)
    if not match:
        raise SoftscoreError(f"{location}: {format_value(text)} is not an @attribute declaration.")
    name = _unquote(match[1])
    declared_type = match[2]
    if nominal_values := _BRACED_LIST.fullmatch(declared_type):
        first_value = _DENSE_VALUE.match(nominal_values[1])
        return _Attribute(name, _unquote(first_value[1]) if first_value else None)
    type_name, *arguments = declared_type.partition("%")[0].split(maxsplit=1) or [""]
    match type_name.lower():
        case "numeric" | "real" | "integer":
            return _Attribute(name, "0")
        case "date" if arguments:
            date_format = _unquote(arguments[0])
            for pattern, directive in _DATE_DIRECTIVES.items():
                date_format = date_format.replace(pattern, directive)
            return _Attribute(name, date_format=date_format)
        case "string" | "date":
            return _Attribute(name)
    raise SoftscoreError(
        f"{location}: attribute {format_value(name)} has type {format_value(declared_type)}. "
        "The supported types are numeric, nominal, string and date."
    )


def _parse_row(text: str, attributes: list[_Attribute], location: str) -> Sequence[str | None]:
    if text.endswith("}") and _INSTANCE_WEIGHT.search(text):
        raise SoftscoreError(
            f"{location}: the row ends with an instance weight. Make the weights an attribute."
        )
    if sparse_values := _BRACED_LIST.fullmatch(text):
        return _parse_sparse_row(sparse_values[1].strip(), attributes, location)
    if _SPECIAL_CHARACTER.search(text):
        cells = [_unquote(match[1]) for match in _match_values(_DENSE_VALUE, text, location)]
    else:
        cells = text.split(",", limits.MAX_COLUMNS)
    if len(cells) != len(attributes):
        raise SoftscoreError(
            f"{location}: the file declares {len(attributes)} attributes, and this row has "
            f"{len(cells)} values. Look for a missing value, or a comma outside quotes."
        )
    return cells


def _parse_sparse_row(text: str, attributes: list[_Attribute], location: str) -> list[str | None]:
    cells = [attribute.sparse_default for attribute in attributes]
    for match in _match_values(_SPARSE_VALUE, text, location) if text else ():
        index = int(match[1])
        if index >= len(cells):
            raise SoftscoreError(
                f"{location}: the attribute index is {index}, and the highest is {len(cells) - 1}."
            )
        cells[index] = _unquote(match[2])
    return cells


def _match_values(pattern: re.Pattern[str], text: str, location: str) -> list[re.Match[str]]:
    """Return consecutive matches of `pattern`, whose last group is a value's terminator."""
    matches: list[re.Match[str]] = []
    offset = 0
    while match := pattern.match(text, offset):
        matches.append(match)
        limits.check_column_count(len(matches), location)
        if not match.groups()[-1].startswith((",", "\t")):
            return matches
        offset = match.end()
    raise SoftscoreError(
        f"{location}: {format_value(text[offset:].strip())} is not an ARFF value. "
        "Look for a quote that is not closed."
    )


def _unquote(token: str) -> str:
    if not token.startswith(("'", '"')):
        return token.strip()
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _build_column(cells: list[str | None], attribute: _Attribute) -> pl.Series:
    """Return `cells` with nulls for missing values, and with dates in ISO format."""
    column = pl.Series([None if cell in ("?", "") else cell for cell in cells], dtype=pl.String)
    if not attribute.date_format or not all(f"%{part}" in attribute.date_format for part in "Yd"):
        return column
    dates = column.str.to_date(attribute.date_format, strict=False)
    return dates.cast(pl.String).fill_null(column)
