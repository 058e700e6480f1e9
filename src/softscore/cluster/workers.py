"""Helpers that run on an executor: Arrow conversions, and a cache for each worker process."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import polars as pl

from softscore.data.readers.cell_parsing import ParseOptions
from softscore.data.readers.dataframe_reader import open_dataframe_source
from softscore.data.readers.raw_table import RawTable, RowOrigin

if TYPE_CHECKING:
    import pyarrow

_MAX_CACHE_ENTRIES = 4
_worker_cache: dict[str, Any] = {}


def get_or_build[Value](cache_key: str, build: Callable[[], Value]) -> Value:
    """Call `build` once for each `cache_key` in a Python worker, which Spark reuses across tasks.

    When the cache is full, its oldest entry is evicted.
    """
    if cache_key not in _worker_cache:
        while len(_worker_cache) >= _MAX_CACHE_ENTRIES:
            del _worker_cache[next(iter(_worker_cache))]
        _worker_cache[cache_key] = build()
    return _worker_cache[cache_key]


def iter_frames(batches: Iterable[pyarrow.RecordBatch]) -> Iterator[pl.DataFrame]:
    """Yield each non-empty batch as a Polars frame."""
    return (pl.DataFrame(batch) for batch in batches if batch.num_rows)


def to_raw_table(
    frame: pl.DataFrame, aliases: Mapping[str, str], parse_options: ParseOptions
) -> RawTable:
    """Convert one batch to a table whose errors omit the row number, which is arbitrary."""
    source = open_dataframe_source(frame, parse_options)
    raw_table = next(source.iter_tables(aliases, lambda key: True))
    origin = RowOrigin("The Spark DataFrame", "", parse_options.decimal or ".")
    return replace(raw_table, origins=(origin,))


def to_arrow_batches(frame: pl.DataFrame, schema: pyarrow.Schema) -> list[pyarrow.RecordBatch]:
    """Cast `frame` to `schema`, because Spark accepts only the exact types that were declared."""
    return frame.to_arrow().cast(schema).to_batches()
