"""Converts a workbook's sheets to CSV, so that `CsvReader` can find their headers and totals."""

import re
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat

import fastexcel
import polars as pl

from softscore.data.readers import limits, sheet_extent
from softscore.data.readers.read_errors import make_damaged_file_error
from softscore.data.readers.sheet_selection import Sheet
from softscore.errors import Option, SoftscoreError, format_value, format_values


def read_sheets(path: Path, sheet_name: str | None) -> list[Sheet]:
    """Read the sheet called `sheet_name`, or if that is None, every visible sheet that has cells.

    Raises:
        SoftscoreError: The workbook is damaged, exceeds a limit, or has no such sheet.
    """
    with _translate_workbook_errors(path):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                _check_archive(archive, path, sheet_name)
        workbook = fastexcel.read_excel(path)
        names = [name for name in workbook.sheet_names if _is_requested(name, sheet_name)]
        if not names:
            raise SoftscoreError(
                t"{Option('sheet')} is {format_value(sheet_name)}, but the sheets of {path.name} "
                t"are {format_values(workbook.sheet_names)}."
            )
        sheets = []
        for name in names:
            sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if sheet.height and (sheet_name or sheet.visible == "visible"):
                csv_text = _read_cells(sheet).write_csv(include_header=False)
                sheets.append(Sheet(name, csv_text, sheet.height, sheet.width))
        return sheets


def _is_requested(name: str, sheet_name: str | None) -> bool:
    return not sheet_name or name.strip().casefold() == sheet_name.strip().casefold()


@contextmanager
def _translate_workbook_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (fastexcel.FastExcelError, pl.exceptions.PanicException) as error:
        raise make_damaged_file_error(path, error) from None


def _check_archive(archive: zipfile.ZipFile, path: Path, sheet_name: str | None) -> None:
    """Check the compression ratio of a zipped workbook, and the extent of each sheet to load."""
    decompressed_bytes = sum(member.file_size for member in archive.infolist())
    limits.check_compression_ratio(decompressed_bytes, path.stat().st_size, path.name)
    try:
        extents = _measure_sheets(archive, sheet_name)
    except KeyError as error:
        raise make_damaged_file_error(path, f"it lacks {error}") from None
    except (ValueError, RuntimeError, struct.error, expat.error, ElementTree.ParseError) as error:
        raise make_damaged_file_error(path, error) from None
    for name, extent in extents.items():
        extent.check_size(f"{path.name}, sheet {format_value(name)}")


def _measure_sheets(
    archive: zipfile.ZipFile, sheet_name: str | None
) -> dict[str, sheet_extent.SheetExtent]:
    members = archive.namelist()
    if "content.xml" in members:  # The library loads all sheets of an OpenDocument file at once.
        with archive.open("content.xml") as stream:
            return sheet_extent.measure_ods_sheets(stream)
    if "xl/workbook.bin" in members:
        return {
            Path(member).stem: sheet_extent.measure_xlsb_sheet(archive.read(member))
            for member in members
            if re.fullmatch(r"xl/worksheets/[^/]+\.bin", member)
        }
    extents = {}
    for name, member in sheet_extent.map_sheets_to_members(archive).items():
        if _is_requested(name, sheet_name):
            with archive.open(member) as stream:
                extent = sheet_extent.estimate_xlsx_sheet(stream)
                if extent is None or extent.exceeds_limit:
                    stream.seek(0)
                    extent = sheet_extent.measure_xlsx_sheet(stream)
                extents[name] = extent
    return extents


def _read_cells(sheet: fastexcel.ExcelSheet) -> pl.DataFrame:
    """Return the cells, with a formula error as text such as `#DIV0!` instead of a null."""
    cells, cell_errors = sheet.to_arrow_with_errors()
    frame = pl.DataFrame(cells)
    for error in cell_errors.errors if cell_errors else ():
        match = re.search(r"Error\((\w+)\)", error.detail)
        if match and match[1] != "NA":
            frame[error.position] = f"#{match[1].upper()}!"
    return frame
