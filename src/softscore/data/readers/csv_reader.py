"""A streaming reader of delimited text that skips titles, totals, headings and blank rows."""

import re
from collections.abc import Iterator, Sequence
from typing import TextIO

import numpy as np
import polars as pl

from softscore.arrays import Ints, Mask
from softscore.data.readers import csv_header, limits
from softscore.data.readers.csv_header import HeaderlessFormat
from softscore.data.readers.csv_scanner import (
    MAX_SCANNED_ROWS,
    CsvRows,
    scan_csv_rows,
    split_csv_rows,
)
from softscore.data.readers.csv_structure import (
    Dialect,
    classify_non_loan_row,
    find_irregular_rows,
    infer_decimal_mark,
    infer_dialect,
    measure_row_shape,
)
from softscore.data.readers.skipped_content import SkippedContent
from softscore.errors import Option, SoftscoreError, format_values

BLOCK_CHARACTERS = limits.MAX_ROW_CHARACTERS
"""The number of characters that are read at a time."""
_PREVIEW_BYTES = 2_000_000
_ROW_NAME = re.compile(rb'"\d+" ')


class CsvReader:
    """Reads delimited text in one pass. The constructor reads the first block and the header.

    Args:
        stream: The text.
        source_name: What messages call the file.
        headerless_formats: Known formats without a header row, which are tried first.
        is_spreadsheet: If True, positions count rows, so a line break in a cell does not count.
        no_header: If True, the first row is a loan.

    Attributes:
        header: The column names.
        decimal_mark: The mark that the first rows imply, or None.
        skipped: What has been skipped so far.
    """

    def __init__(
        self,
        stream: TextIO,
        source_name: str,
        headerless_formats: Sequence[HeaderlessFormat],
        is_spreadsheet: bool = False,
        no_header: bool = False,
    ) -> None:
        self._stream = stream
        self._source_name = source_name
        self._is_spreadsheet = is_spreadsheet
        self._first_block = stream.read(BLOCK_CHARACTERS).removeprefix("\ufeff").encode()
        self._line_number = 1
        self._blank_run_length = 0
        self.skipped = SkippedContent()
        preview = self._get_preview()
        if preview[:200].count(b"\0") > 3:  # UTF-16 has a NUL beside each ASCII character.
            raise SoftscoreError(
                f"{source_name} is not UTF-8 text.",
                hint=t"Pass its encoding, such as {Option('encoding', 'utf-16-le')}.",
            )
        known_format = csv_header.match_first_line(preview, headerless_formats)
        if known_format and known_format.separator:
            self._dialect = Dialect(known_format.separator)
        else:
            self._dialect = infer_dialect(preview)
        self._separator = self._dialect.separator
        self._first_block = self._dialect.normalize_buffer(self._first_block)
        preview = self._get_preview()
        if known_format:
            self.header = list(known_format.header)
        else:
            self.header = self._read_header(preview, headerless_formats, no_header)
        self.decimal_mark = infer_decimal_mark(preview, self._separator)

    def read_frames(self, column_indices: Sequence[int]) -> Iterator[tuple[pl.DataFrame, Ints]]:
        """Yield the columns at `column_indices` as strings, with line numbers, block by block."""
        buffer = self._first_block
        self._first_block = b""
        next_block = self._read_block()
        is_unterminated = False
        while buffer or next_block:
            if not next_block and not buffer.endswith(b"\n"):
                is_unterminated = True
                buffer += b"\n"
            buffer = self._dialect.normalize_buffer(buffer)
            rows = scan_csv_rows(buffer, self._separator)
            body, line_numbers = self._extract_loan_rows(buffer, rows, is_unterminated)
            if len(line_numbers):
                yield self._parse_body(body, column_indices), line_numbers
            buffer = buffer[rows.boundaries[-1] :]
            self._line_number += int(self._get_line_offsets(rows)[-1])
            if len(rows.end_offsets) == MAX_SCANNED_ROWS:
                continue
            if buffer and (len(buffer) > BLOCK_CHARACTERS or not next_block):
                self._handle_unclosed_quote(buffer)
                return
            buffer += next_block
            next_block = self._read_block()

    def _read_block(self) -> bytes:
        return self._stream.read(BLOCK_CHARACTERS).encode()

    def _get_preview(self) -> bytes:
        """Return the first whole lines, or the start of the first line if it is too long."""
        preview = self._first_block[:_PREVIEW_BYTES]
        if len(self._first_block) > _PREVIEW_BYTES and preview.count(b"\n") > 1:
            preview = preview[: preview.rindex(b"\n")]
        return preview.rstrip(b"\n") + b"\n"

    def _get_line_offsets(self, rows: CsvRows) -> Ints:
        """Return the number of lines before each row, followed by the total."""
        if self._is_spreadsheet:
            return np.arange(len(rows.end_offsets) + 1)
        return np.r_[0, rows.newline_counts]

    def _read_header(
        self, preview: bytes, headerless_formats: Sequence[HeaderlessFormat], no_header: bool
    ) -> list[str]:
        """Return the header, and remove the rows above the first loan from the first block."""
        rows = scan_csv_rows(preview, self._separator)
        limits.check_column_count(int(rows.cell_counts.max(initial=0)), self._source_name)
        indices, cell_rows = csv_header.split_preview(preview, self._separator)
        if not indices:
            raise SoftscoreError(
                f"{self._source_name} is empty, or has a quote that is not closed."
            )
        if rows.end_offsets[indices[0]] > _PREVIEW_BYTES:
            raise SoftscoreError(
                f"{self._source_name}: the header is longer than {_PREVIEW_BYTES:,} bytes, which "
                "is the limit."
            )
        header, *later_rows = cell_rows
        line_numbers = 1 + self._get_line_offsets(rows)
        if no_header or csv_header.is_data_row(header, later_rows):
            formats = [each for each in headerless_formats if not each.first_line]
            if no_header or formats:
                width = measure_row_shape(preview, self._separator).width or 1
                return csv_header.name_columns(width, formats, self._source_name)
            raise SoftscoreError(
                f"{self._source_name} seems to have no header: its first row holds values "
                f"({format_values(header, 4)}).",
                hint=t"Pass {Option('no_header', True)}, which names the columns column_1, "
                t"column_2 and so on, or add a header of names.",
            )
        header_index = last_index = indices[0]
        if later_rows and csv_header.is_units_row(later_rows[0], later_rows[1:]):
            last_index = indices[1]
            if csv_header.is_second_header(later_rows[0], header):
                header, header_index = later_rows[0], last_index
            elif last_index == header_index + 1:
                self.skipped.add_lines("units", line_numbers[[last_index]])
                self.skipped.units = [cell for cell in later_rows[0] if cell.strip()]
            else:
                last_index = header_index
        is_title = rows.filled_counts[:header_index] > 0
        self.skipped.add_lines("title", line_numbers[:header_index][is_title])
        self.skipped.add_lines("blank", line_numbers[:header_index][~is_title])
        self._first_block = self._first_block[rows.end_offsets[last_index] :]
        self._line_number = int(line_numbers[last_index + 1])
        # R's `write.table` starts each row with its quoted number, which has no header.
        has_row_names = not later_rows and _ROW_NAME.match(self._first_block)
        return ["", *header] if has_row_names else header

    def _extract_loan_rows(
        self, buffer: bytes, rows: CsvRows, is_unterminated: bool
    ) -> tuple[bytes, Ints]:
        """Return the loans in `buffer` as well-formed CSV, and their line numbers.

        If the file `is_unterminated` (it has no final newline), a short last row is truncated.
        """
        boundaries = rows.boundaries
        line_numbers = self._line_number + self._get_line_offsets(rows)[:-1]
        is_blank = rows.filled_counts == 0
        self._skip_blank_rows(is_blank, line_numbers)
        is_loan = ~is_blank
        chunks = []
        copied_until = 0
        is_irregular = find_irregular_rows(buffer, rows, self.header)
        for index in np.flatnonzero(is_irregular).tolist():
            start, end = boundaries[index], boundaries[index + 1]
            chunks.append(buffer[copied_until:start])
            copied_until = end
            if is_blank[index]:
                continue
            location = f"{self._source_name}, line {line_numbers[index]}"
            limits.check_column_count(int(rows.cell_counts[index]), location)
            cells = self._split_cells(buffer[start:end])
            row_type = classify_non_loan_row(cells, self.header)
            if row_type:
                self.skipped.add_lines(row_type, line_numbers[[index]])
                is_loan[index] = False
            elif len(cells) < len(self.header) and is_unterminated and end == len(buffer):
                self.skipped.truncated_line = int(line_numbers[index])
                is_loan[index] = False
            else:
                chunks.append(self._format_row(cells, line_numbers[index]))
        chunks.append(buffer[copied_until : boundaries[-1]])
        return b"".join(chunks), line_numbers[is_loan]

    def _skip_blank_rows(self, is_blank: Mask, line_numbers: Ints) -> None:
        """Record the blank rows, and check the run of them that continues from earlier scans."""
        self.skipped.add_lines("blank", line_numbers[is_blank])
        leading_count = len(is_blank) if is_blank.all() else int(is_blank.argmin())
        self._blank_run_length += leading_count
        if leading_count:
            last_line_number = int(line_numbers[leading_count - 1])
            limits.check_blank_line_count(
                self._blank_run_length, last_line_number, self._source_name
            )
        if leading_count < len(is_blank):
            self._blank_run_length = int(is_blank[::-1].argmin())

    def _format_row(self, cells: list[str], line_number: int) -> bytes:
        """Check the number of `cells`, and quote each so that Polars parses them unchanged."""
        if len(cells) != len(self.header):
            raise SoftscoreError(
                f"{self._source_name}, line {line_number}: the header has {len(self.header)} "
                f"cells, and this row {len(cells)}. Look for a missing cell, or a "
                f"{self._separator!r} outside quotes."
            )
        quoted_cells = ['"' + cell.replace('"', '""') + '"' if cell else "" for cell in cells]
        return (self._separator.join(quoted_cells) + "\n").encode()

    def _handle_unclosed_quote(self, remainder: bytes) -> None:
        """Record `remainder` as a truncated last row, or raise if it contains further rows."""
        separator_count = remainder.count(self._separator.encode())
        contains_rows = remainder.count(b"\n") > 1 and separator_count >= len(self.header)
        if contains_rows or len(remainder) > BLOCK_CHARACTERS:
            raise SoftscoreError(
                f"{self._source_name}, line {self._line_number}: a quote opens and doesn't close "
                f"(the limit for a row is {BLOCK_CHARACTERS:,} characters). Close the quote or "
                "remove the row."
            )
        self.skipped.truncated_line = self._line_number

    def _split_cells(self, row: bytes) -> list[str]:
        return next(split_csv_rows(row, self._separator), [])

    def _parse_body(self, body: bytes, column_indices: Sequence[int]) -> pl.DataFrame:
        # Without a header line, Polars could mistake the first bytes for a compressed file's.
        header_line = self._separator.join(map(str, range(len(self.header)))) + "\n"
        has_all_columns = list(column_indices) == list(range(len(self.header)))
        return pl.read_csv(
            header_line.encode() + body,
            separator=self._separator,
            infer_schema=False,
            columns=None if has_all_columns else list(column_indices) or [0],
            null_values="",
        )
