"""Reads a pandas or Polars data frame as a `TableSource`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from softscore.arrays import Ints
from softscore.data.readers.cell_parsing import ParseOptions
from softscore.data.readers.raw_table import RowOrigin
from softscore.data.readers.table_source import TableSource
from softscore.errors import SoftscoreError


def is_dataframe(value: object) -> bool:
    """Return whether `value` is a Polars frame or a pandas object, without importing pandas."""
    return isinstance(value, pl.DataFrame | pl.LazyFrame) or hasattr(value, "iloc")


def open_dataframe_source(frame: Any, parse_options: ParseOptions) -> TableSource:
    """Wrap a pandas frame, or an eager or lazy Polars frame, as a source with one chunk."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if not hasattr(frame, "columns"):
        raise SoftscoreError("Give a data frame with one row for each loan, not a single series.")

    def read_frames(column_indices: Sequence[int]) -> Iterator[tuple[pl.DataFrame, Ints]]:
        columns = {str(index): _get_polars_column(frame, index) for index in column_indices}
        yield pl.DataFrame(columns), np.arange(1, len(frame) + 1)

    origin = RowOrigin("the data frame", decimal=parse_options.decimal or ".")
    return TableSource(origin, [str(name) for name in frame.columns], read_frames, parse_options)


def to_polars(frame: Any) -> pl.DataFrame:
    """Convert `frame` to an eager Polars frame, or raise if two columns have the same key."""
    source = open_dataframe_source(frame, ParseOptions())
    column_count = len(source.get_headers({}))
    converted, _ = next(source.read_frames(range(column_count)))
    return converted.rename(dict(zip(converted.columns, source.header, strict=True)))


def _get_polars_column(frame: Any, index: int) -> pl.Series:
    if isinstance(frame, pl.DataFrame):
        return frame.to_series(index)
    # `pl.from_pandas` rejects a column of mixed types, so anything but numbers becomes strings.
    column = frame.iloc[:, index]
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iufb":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    return pl.Series(column.astype("string[pyarrow]"))
