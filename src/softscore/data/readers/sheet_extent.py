"""Measures a workbook's sheets without loading them.

The workbook library allocates the whole rectangle from A1 to a sheet's last cell, and aborts the
process if it can't. One stray cell is enough, and a sheet's declared dimension can't be trusted.
"""

import re
import struct
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath
from string import ascii_letters, ascii_uppercase, digits
from typing import IO
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

import polars as pl

from softscore.errors import SoftscoreError

MAX_SHEET_CELLS = 2_000_000
"""The largest extent of a sheet, unless at least `MIN_FILLED_SHARE` of its cells have a value."""
MIN_FILLED_SHARE = 0.02

_BLOCK_BYTES = 4_000_000
_IRREGULAR_CELL_TAG = r":c[ \t\r\n/>]|<c[\t\r\n/>]"
_XLSB_ROW_RECORD = 0
_XLSB_VALUE_RECORDS = range(2, 12)
_XLSB_RECORD_HEADER = re.compile(rb"([\x80-\xff]?[\x00-\x7f])([\x80-\xff]{0,3}[\x00-\x7f])")


@dataclass(slots=True)
class SheetExtent:
    """The last row and column that have a value, both from 1, and the number of values."""

    row_count: int = 0
    column_count: int = 0
    value_count: int = 0

    def add_value(self, row_number: int, column_number: int) -> None:
        self.value_count += 1
        if row_number > self.row_count:
            self.row_count = row_number
        if column_number > self.column_count:
            self.column_count = column_number

    @property
    def exceeds_limit(self) -> bool:
        cell_count = self.row_count * self.column_count
        return cell_count > max(MAX_SHEET_CELLS, self.value_count / MIN_FILLED_SHARE)

    def check_size(self, location: str) -> None:
        """Raise `SoftscoreError` if the sheet at `location` is both large and almost empty."""
        if self.exceeds_limit:
            raise SoftscoreError(
                f"{location} extends to row {self.row_count} and column "
                f"{_format_column_letters(self.column_count)}, but has only {self.value_count:,} "
                f"values. The limit for such a sheet is {MAX_SHEET_CELLS:,} cells. Delete the "
                "stray cells outside the table, or save the table as CSV."
            )


def map_sheets_to_members(archive: ZipFile) -> dict[str, str]:
    """Return the archive member of each sheet of an xlsx workbook, by the sheet's name."""
    members = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
    relationships = ElementTree.fromstring(archive.read(members["xl/_rels/workbook.xml.rels"]))
    targets = {element.get("Id"): element.get("Target", "") for element in relationships}
    sheet_members = {}
    workbook = ElementTree.fromstring(archive.read(members["xl/workbook.xml"]))
    for sheet in workbook.iterfind(".//{*}sheet"):
        for attribute, value in sheet.items():
            if attribute.endswith("}id") and value in targets:
                target = targets[value].lower().lstrip("/").removeprefix("xl/")
                sheet_members[sheet.get("name", "")] = members[str(PurePosixPath("xl", target))]
    return sheet_members


def estimate_xlsx_sheet(stream: IO[bytes]) -> SheetExtent | None:
    """Return an upper bound of a worksheet's extent, several times faster than an XML parser.

    Cells that have only formatting count too. The result is None unless every cell starts with
    its reference, as spreadsheet programs write it.
    """
    extent = SheetExtent()
    remainder = b""
    while block := stream.read(_BLOCK_BYTES):
        xml, bracket, tail = (remainder + block).rpartition(b"<")
        remainder = bracket + tail
        text = pl.Series([xml.decode(errors="replace")])
        tags = text.str.extract_all(r'<c r="[A-Z]{1,3}[0-9]{1,9}"').item()
        if len(tags) != xml.count(b"<c ") or text.str.contains(_IRREGULAR_CELL_TAG).item():
            return None
        if len(tags):
            references = tags.str.slice(len('<c r="')).str.strip_suffix('"')
            letters = references.str.strip_chars_end(digits).unique()
            row_numbers = references.str.strip_chars_start(ascii_uppercase).cast(pl.Int64)
            extent.row_count = max(extent.row_count, int(row_numbers.to_numpy().max()))
            extent.column_count = max(extent.column_count, *map(_parse_column_letters, letters))
            extent.value_count += xml.count(b"<v>") + xml.count(b"<is>")
    return extent


def measure_xlsx_sheet(stream: IO[bytes]) -> SheetExtent:
    """Measure a worksheet's XML. A cell that has only formatting does not count."""
    extent = SheetExtent()
    row_number = 0
    column_number = 0
    reference = ""

    def handle_element(name: str, attributes: dict[str, str]) -> None:
        nonlocal row_number, column_number, reference
        if ":" in name:
            name = name.rpartition(":")[2]
        if name == "c":  # Without a reference, a cell or a row follows the previous one.
            reference = attributes.get("r", "")
            letters = reference.rstrip(digits)
            column_number = _parse_column_letters(letters) if letters else column_number + 1
        elif name == "v" or name == "is":
            cell_row_number = int(reference.lstrip(ascii_letters)) if reference else row_number
            extent.add_value(cell_row_number, column_number)
        elif name == "row":
            row_number = int(attributes.get("r", row_number + 1))
            column_number = 0

    parser = expat.ParserCreate()
    parser.StartElementHandler = handle_element
    parser.ParseFile(stream)
    return extent


def measure_xlsb_sheet(content: bytes) -> SheetExtent:
    """Measure a binary worksheet, whose records each start with their type and their size."""
    extent = SheetExtent()
    row_index = 0
    offset = 0
    while header := _XLSB_RECORD_HEADER.match(content, offset):
        record_type = _decode_varint(header[1])
        if record_type == _XLSB_ROW_RECORD:
            (row_index,) = struct.unpack_from("<I", content, header.end())
        elif record_type in _XLSB_VALUE_RECORDS:
            (column_index,) = struct.unpack_from("<I", content, header.end())
            extent.add_value(row_index + 1, column_index + 1)
        offset = header.end() + _decode_varint(header[2])
    return extent


def measure_ods_sheets(stream: IO[bytes]) -> dict[str, SheetExtent]:
    """Measure each sheet in an OpenDocument `content.xml`. A repeated cell is one value."""
    extents: dict[str, SheetExtent] = {}
    extent = SheetExtent()
    row_number = 0
    column_number = 0

    def handle_element(name: str, attributes: dict[str, str]) -> None:
        nonlocal extent, row_number, column_number
        if name == "table:table":
            extent = extents.setdefault(attributes.get("table:name", ""), SheetExtent())
            row_number = 0
        elif name == "table:table-row":
            row_number += int(attributes.get("table:number-rows-repeated", 1))
            column_number = 0
        elif name in ("table:table-cell", "table:covered-table-cell"):
            column_number += int(attributes.get("table:number-columns-repeated", 1))
            if any(key.startswith("office:") or key == "table:formula" for key in attributes):
                extent.add_value(row_number, column_number)

    parser = expat.ParserCreate()
    parser.StartElementHandler = handle_element
    parser.ParseFile(stream)
    return extents


def _decode_varint(encoded: bytes) -> int:
    return sum((byte & 0x7F) << (7 * index) for index, byte in enumerate(encoded))


@lru_cache(maxsize=16_384)
def _parse_column_letters(letters: str) -> int:
    column_number = 0
    for letter in letters.upper()[:8]:
        column_number = 26 * column_number + ascii_uppercase.index(letter) + 1
    return column_number


def _format_column_letters(column_number: int) -> str:
    letters = ""
    while column_number:
        column_number, letter_index = divmod(column_number - 1, 26)
        letters = ascii_uppercase[letter_index] + letters
    return letters
