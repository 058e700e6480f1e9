"""Size limits of input files. Each is checked before the memory that it protects is allocated."""

from collections.abc import Iterator
from typing import TextIO

from softscore.errors import SoftscoreError

MAX_COLUMNS = 20_000
MAX_ROW_CHARACTERS = 16_000_000
MAX_CONSECUTIVE_BLANK_LINES = 1_100_000
"""More than a spreadsheet has rows, because an exported sheet may end with all its empty rows."""
MAX_COMPRESSION_RATIO = 200
MAX_CELLS_PER_BYTE = 100

_EXEMPT_DECOMPRESSED_BYTES = 20_000_000
_EXEMPT_CELL_COUNT = 20_000_000


def check_column_count(column_count: int, location: str) -> None:
    """Raise `SoftscoreError` if `column_count`, of the source or row at `location`, is too high."""
    if column_count > MAX_COLUMNS:
        raise SoftscoreError(
            f"{location} has at least {column_count:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Remove the columns that the model doesn't need."
        )


def check_compression_ratio(decompressed_bytes: int, compressed_bytes: int, file_name: str) -> None:
    """Raise an error if `compressed_bytes` expand to too many `decompressed_bytes`."""
    limit_bytes = max(_EXEMPT_DECOMPRESSED_BYTES, MAX_COMPRESSION_RATIO * compressed_bytes)
    if decompressed_bytes > limit_bytes:
        raise SoftscoreError(
            f"{file_name} expands to more than {MAX_COMPRESSION_RATIO} times its size, which is "
            "the limit. If the file is sound, pass it as uncompressed text."
        )


def check_cell_count(row_count: int, column_count: int, file_bytes: int, file_name: str) -> None:
    """Raise `SoftscoreError` if a sparse or compressed file of `file_bytes` has too many cells."""
    if row_count * column_count > max(_EXEMPT_CELL_COUNT, MAX_CELLS_PER_BYTE * file_bytes):
        raise SoftscoreError(
            f"{file_name} expands to at least {row_count:,} rows by {column_count:,} columns. The "
            f"limit is {MAX_CELLS_PER_BYTE} cells for each of its {file_bytes:,} bytes. If the "
            "file is sound, pass it as CSV."
        )


def check_blank_line_count(blank_count: int, last_line_number: int, source_name: str) -> None:
    """Raise `SoftscoreError` if the run of blank lines up to `last_line_number` is too long."""
    if blank_count > MAX_CONSECUTIVE_BLANK_LINES:
        raise SoftscoreError(
            f"{source_name}, line {last_line_number - blank_count + 1}: more than "
            f"{MAX_CONSECUTIVE_BLANK_LINES:,} consecutive lines are blank, which is the limit. "
            "Remove them."
        )


def iter_filled_lines(stream: TextIO, source_name: str) -> Iterator[tuple[int, str]]:
    """Yield the number and the stripped text of each non-blank line of `stream`.

    Raises:
        SoftscoreError: A line, or a run of blank lines, exceeds its limit.
    """
    blank_count = 0
    for line_number, line in enumerate(
        iter(lambda: stream.readline(MAX_ROW_CHARACTERS + 1), ""), 1
    ):
        if len(line) > MAX_ROW_CHARACTERS:
            raise SoftscoreError(
                f"{source_name}, line {line_number}: the row is longer than "
                f"{MAX_ROW_CHARACTERS:,} characters, which is the limit."
            )
        if text := line.removeprefix("\ufeff").strip():
            blank_count = 0
            yield line_number, text
        else:
            blank_count += 1
            check_blank_line_count(blank_count, line_number, source_name)
