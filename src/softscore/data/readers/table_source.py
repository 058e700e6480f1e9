"""One file or data frame of a tape: its header, and its rows as a stream of `RawTable` chunks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain

import numpy as np
import polars as pl

from softscore.arrays import Ints
from softscore.data.readers.cell_parsing import ParseOptions
from softscore.data.readers.limits import check_column_count
from softscore.data.readers.raw_table import RawTable, RowOrigin, to_column_key
from softscore.data.readers.skipped_content import SkippedContent, SkippedLines
from softscore.errors import SoftscoreError, format_value, format_values

FrameReader = Callable[[Sequence[int]], Iterator[tuple[pl.DataFrame, Ints]]]
"""Takes column indices, and yields chunks of those columns with each row's line number."""


@dataclass(frozen=True)
class TableSource:
    """An open file or data frame. Its rows can be read once.

    Attributes:
        origin: Its name and decimal mark.
        header: Its column names, in order.
        read_frames: Reads its rows.
        parse_options: The user's options, which are bound to each table.
        skipped: What was not read as loans. It is complete once all rows have been read.
        variable_labels: The descriptive label of each column of `header`, if the format has them.
    """

    origin: RowOrigin
    header: Sequence[str]
    read_frames: FrameReader
    parse_options: ParseOptions
    skipped: SkippedContent = field(default_factory=SkippedContent)
    variable_labels: Sequence[str | None] = ()

    def __post_init__(self) -> None:
        check_column_count(len(self.header), self.origin.name)

    def get_headers(self, aliases: Mapping[str, str]) -> dict[str, str]:
        """Return each column's header by key. See `map_keys_to_headers`."""
        return map_keys_to_headers(tuple(self.header), tuple(aliases.items()), self.origin.name)

    def iter_tables(
        self, aliases: Mapping[str, str], column_filter: Callable[[str], bool]
    ) -> Iterator[RawTable]:
        """Yield the rows in chunks. A source without rows yields one empty table.

        Args:
            aliases: The canonical key of each alternative key.
            column_filter: Takes a column's key, and returns whether to load the column.
        """
        headers = self.get_headers(aliases)
        column_indices = {key: index for index, key in enumerate(headers) if column_filter(key)}
        labels = {
            key: label for key, label in zip(headers, self.variable_labels, strict=False) if label
        }
        empty_frame = pl.DataFrame(schema=dict.fromkeys(column_indices, pl.String))
        chunks = self.read_frames(list(column_indices.values()))
        first_chunk = next(chunks, (empty_frame, np.zeros(0, np.int64)))
        for frame, line_numbers in chain([first_chunk], chunks):
            # If no column is selected, a reader may still return one, to count the rows.
            columns = dict(zip(column_indices, frame.get_columns(), strict=False))
            table = RawTable.from_columns(
                columns, headers, self.origin, line_numbers, self.parse_options
            )
            yield replace(table, variable_labels=labels) if labels else table

    def check_not_truncated(self) -> None:
        """Raise `SoftscoreError` if the last row was incomplete."""
        if self.skipped.truncated_line:
            raise SoftscoreError(
                f"{self._format_truncation_warning()} Fetch it again, or remove that row."
            )

    def get_warnings(self) -> list[str]:
        """Describe what was skipped. Call this after reading all rows."""
        warnings = [
            self._format_skipped_lines(row_type, lines)
            for row_type, lines in self.skipped.lines_by_type.items()
        ]
        if self.skipped.sheets:
            sheet_names = format_values(self.skipped.sheets)
            warnings.append(f"{self.origin.name}: the other sheets were not read ({sheet_names}).")
        if self.skipped.truncated_line:
            warnings.append(self._format_truncation_warning())
        return warnings

    def _format_skipped_lines(self, row_type: str, lines: SkippedLines) -> str:
        unit = self.origin.unit
        noun = unit if lines.count == 1 else f"{unit}s"
        examples = ", ".join(map(str, lines.first_line_numbers))
        if lines.count > len(lines.first_line_numbers):
            examples += ", ..."
        warning = f"{self.origin.name}: skipped {lines.count} {row_type} {noun} ({unit} {examples})"
        if row_type == "units":
            warning += f": {format_values(self.skipped.units, 10)}. The values are not rescaled"
        return f"{warning}."

    def _format_truncation_warning(self) -> str:
        return (
            f"{self.origin.name}, line {self.skipped.truncated_line}: the last row is cut off, "
            "so the file may be incomplete."
        )


@lru_cache(maxsize=64)
def map_keys_to_headers(
    headers: tuple[str, ...], aliases: tuple[tuple[str, str], ...], source_name: str
) -> dict[str, str]:
    """Return each of `headers` by its key, in order. The result is cached, so do not modify it.

    Args:
        headers: The column names. An empty one becomes `column_<position>`.
        aliases: Pairs of an alternative key and its canonical key. An alias is ignored if the
            canonical key is present too.
        source_name: What the error message calls the source.

    Raises:
        SoftscoreError: Two columns have the same key.
    """
    present_keys = {to_column_key(header) for header in headers}
    canonical_keys = {alias: key for alias, key in aliases if key not in present_keys}
    headers_by_key: dict[str, str] = {}
    for position, raw_header in enumerate(headers, 1):
        header = raw_header.strip() or f"column_{position}"
        key = to_column_key(header)
        key = canonical_keys.get(key, key)
        if key in headers_by_key:
            raise SoftscoreError(
                f"{source_name} has two columns named {format_value(header)}. Rename one."
            )
        headers_by_key[key] = header
    return headers_by_key
