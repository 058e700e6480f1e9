"""Reads JSON Lines as a `TableSource`."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

import numpy as np
import polars as pl

from softscore.arrays import Ints
from softscore.data.readers import limits
from softscore.data.readers.cell_parsing import ParseOptions
from softscore.data.readers.raw_table import RowOrigin
from softscore.data.readers.row_batches import batch_lines
from softscore.data.readers.table_source import TableSource
from softscore.errors import SoftscoreError

MAX_NESTING_DEPTH = 32
MAX_ROW_VALUES = 200_000

_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str)


def open_jsonl_source(
    stream: TextIO, source_name: str, file_bytes: int, parse_options: ParseOptions
) -> TableSource:
    """Open text that has one JSON object per line. Cells are read as strings.

    Args:
        stream: The text, which must be seekable.
        source_name: What messages call the file.
        file_bytes: The file's size on disk, which limits the number of cells.
        parse_options: The user's options.
    """
    header = _collect_keys(stream, source_name, file_bytes)

    def read_frames(column_indices: Sequence[int]) -> Iterator[tuple[pl.DataFrame, Ints]]:
        names = [header[index] for index in column_indices]
        stream.seek(0)
        for batch in batch_lines(limits.iter_filled_lines(stream, source_name), len(names)):
            rows = [_DECODER.decode(text) for _, text in batch]
            columns = {name: _to_strings([row.get(name) for row in rows]) for name in names}
            yield pl.DataFrame(columns), np.array([line_number for line_number, _ in batch])

    origin = RowOrigin(source_name, "line", parse_options.decimal or ".")
    return TableSource(origin, header, read_frames, parse_options)


def _collect_keys(stream: TextIO, source_name: str, file_bytes: int) -> list[str]:
    """Validate every line, and return all keys. A key may first appear on the last line."""
    keys: dict[str, Any] = {}
    lines = limits.iter_filled_lines(stream, source_name)
    for row_count, (line_number, text) in enumerate(lines, 1):
        keys |= dict.fromkeys(_parse_row(text, f"{source_name}, line {line_number}"))
        limits.check_column_count(len(keys), source_name)
        limits.check_cell_count(row_count, len(keys), file_bytes, source_name)
    return list(keys)


def _parse_row(text: str, location: str) -> dict[str, Any]:
    if len(text) > MAX_ROW_VALUES or text.count("[") + text.count("{") > MAX_NESTING_DEPTH:
        _check_row_structure(text, location)
    try:
        row = _DECODER.decode(text)
    except ValueError:
        row = None
    if not isinstance(row, dict):
        raise SoftscoreError(
            f"{location}: not a complete JSON object. JSON Lines has one object on each line."
        )
    return row


def _check_row_structure(text: str, location: str) -> None:
    """Check the number of values in `text` and their depth, without parsing it."""
    structure = _JSON_STRING.sub("", text)
    if structure.count(",") >= MAX_ROW_VALUES:
        raise SoftscoreError(
            f"{location}: the row has more than {MAX_ROW_VALUES:,} values, which is the limit."
        )
    characters = np.frombuffer(structure.encode(), "S1")
    is_opening = (characters == b"[") | (characters == b"{")
    is_bracket = is_opening | (characters == b"]") | (characters == b"}")
    depths = np.cumsum(2 * is_opening[is_bracket].astype(np.int8) - 1, dtype=np.int32)
    if depths.max(initial=0) > MAX_NESTING_DEPTH:
        raise SoftscoreError(
            f"{location}: values are nested {depths.max():,} levels deep, and the limit is "
            f"{MAX_NESTING_DEPTH}."
        )


def _to_strings(cells: list[Any]) -> pl.Series:
    texts = [cell if cell is None or isinstance(cell, str) else json.dumps(cell) for cell in cells]
    return pl.Series(texts, dtype=pl.String)
