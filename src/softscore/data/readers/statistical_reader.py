"""Reads SAS, SPSS and Stata files as a `TableSource`, through pyreadstat."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from softscore.arrays import Ints
from softscore.data.readers import limits
from softscore.data.readers.cell_parsing import ParseOptions
from softscore.data.readers.raw_table import RowOrigin
from softscore.data.readers.read_errors import make_damaged_file_error
from softscore.data.readers.statistical_values import Variable, format_column, select_value_labels
from softscore.data.readers.table_source import TableSource
from softscore.errors import Option, SoftscoreError

STATISTICAL_FORMATS = {
    ".sas7bdat": ("sas", "read_sas7bdat"),
    ".xpt": ("sas", "read_xport"),
    ".sav": ("spss", "read_sav"),
    ".zsav": ("spss", "read_sav"),
    ".dta": ("stata", "read_dta"),
}
"""The package that writes each suffix, and the function of pyreadstat that reads it."""
CHUNK_CELLS = 4_000_000

_TRANSPORT_RECORD_BYTES = 80


def open_statistical_source(path: Path, parse_options: ParseOptions) -> TableSource:
    """Open `path`. Cells are read as the strings that a CSV export with value labels would have."""
    file_bytes = path.stat().st_size
    # A transport file stores no row count, so only its size can reveal that it is truncated.
    if path.suffix.lower() == ".xpt" and file_bytes % _TRANSPORT_RECORD_BYTES:
        raise make_damaged_file_error(path, "its size is not a whole number of 80-byte records")
    variables = _read_variables(path, parse_options)

    def read_frames(column_indices: Sequence[int]) -> Iterator[tuple[pl.DataFrame, Ints]]:
        selected = [variables[index] for index in column_indices or [0]]
        names = [variable.name for variable in selected]
        chunk_rows = CHUNK_CELLS // max(len(selected), 20)
        labels: list[dict[Any, str]] = []
        for start in count(0, chunk_rows):
            frame, _ = _call_reader(
                path, parse_options, usecols=names, row_offset=start, row_limit=chunk_rows
            )
            if frame.is_empty():
                return
            limits.check_cell_count(start + len(frame), len(names), file_bytes, path.name)
            labels = labels or [select_value_labels(frame[each.name], each) for each in selected]
            columns = {
                variable.name: format_column(frame[variable.name], variable, value_labels)
                for variable, value_labels in zip(selected, labels, strict=True)
            }
            yield pl.DataFrame(columns), start + np.arange(1, len(frame) + 1)
            if len(frame) < chunk_rows:
                return

    header = [variable.name for variable in variables]
    variable_labels = [variable.label for variable in variables]
    origin = RowOrigin(path.name)
    return TableSource(origin, header, read_frames, parse_options, variable_labels=variable_labels)


def _read_variables(path: Path, parse_options: ParseOptions) -> list[Variable]:
    package, _ = STATISTICAL_FORMATS[path.suffix.lower()]
    # Only SPSS declares ordinary numbers as missing. Their labels are not categories.
    keywords = {"user_missing": True} if package == "spss" else {}
    _, metadata = _call_reader(path, parse_options, metadataonly=True, **keywords)
    if not metadata.column_names:
        raise make_damaged_file_error(path, "it has no variables")
    variables = []
    for name in metadata.column_names:
        missing_ranges = metadata.missing_ranges.get(name, ())
        value_labels = {
            code: label
            for code, label in metadata.variable_value_labels.get(name, {}).items()
            if not any(bounds["lo"] <= code <= bounds["hi"] for bounds in missing_ranges)
        }
        display_format = metadata.original_variable_types.get(name) or ""
        storage_type = metadata.readstat_variable_types[name]
        label = metadata.column_names_to_labels.get(name)
        variables.append(Variable(name, package, display_format, storage_type, value_labels, label))
    return variables


def _call_reader(
    path: Path, parse_options: ParseOptions, **keywords: Any
) -> tuple[pl.DataFrame, Any]:
    """Call pyreadstat's function for `path` with `keywords`, and return its frame and metadata."""
    import pyreadstat

    _, function_name = STATISTICAL_FORMATS[path.suffix.lower()]
    if parse_options.encoding != ParseOptions().encoding:  # Otherwise the file declares its own.
        keywords["encoding"] = parse_options.encoding
    try:
        return getattr(pyreadstat, function_name)(
            str(path), output_format="polars", disable_datetime_conversion=True, **keywords
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        if "encoding" not in str(error) and "character set" not in str(error):
            raise make_damaged_file_error(path, error) from None
        raise SoftscoreError(
            f"The text in {path.name} can't be decoded: {error}.",
            hint=t"Pass its encoding, such as {Option('encoding', 'cp1252')}.",
        ) from None
