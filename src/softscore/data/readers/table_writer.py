"""Writes a stream of data frames to one file, in the format that the file's suffix names."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from softscore.errors import Option, SoftscoreError, format_value, format_values
from softscore.utils.atomic_write import write_atomically

_FORMULA_PATTERN = r"^\s*[=+\-@]|^[\t\r]"


def check_table_file(
    output_path: Path, input_paths: Sequence[Path], allow_prose: bool = False
) -> None:
    """Raise `SoftscoreError` unless `write_table` can safely write `output_path`.

    Args:
        output_path: The file to write.
        input_paths: The files being read, which must not be overwritten.
        allow_prose: Whether `.txt`, a format for reading by people, is accepted.
    """
    suffixes = [suffix for suffix in _WRITERS if allow_prose or suffix != ".txt"]
    if output_path.is_dir() or output_path.suffix.lower() not in suffixes:
        raise SoftscoreError(
            t"{Option('out')} is {format_value(output_path, 200)}, but must name a file that ends "
            t"in one of {format_values(suffixes)}."
        )
    existing_inputs = (path for path in input_paths if path.exists())
    if output_path.exists() and any(map(output_path.samefile, existing_inputs)):
        raise SoftscoreError(
            f"{output_path} is one of the inputs, and would be overwritten. Name another file."
        )


def write_table(frames: Iterable[pl.DataFrame], output_path: Path) -> None:
    """Write `frames` in order. `output_path` appears only when it is complete."""
    with write_atomically(output_path) as staging_path:
        _WRITERS[output_path.suffix.lower()](frames, staging_path)


def escape_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""
    text = pl.col(pl.String)
    return frame.with_columns(
        pl.when(text.str.contains(_FORMULA_PATTERN)).then("'" + text).otherwise(text).name.keep()
    )


def _write_csv(frames: Iterable[pl.DataFrame], path: Path) -> None:
    with path.open("wb") as file:
        for frame_index, frame in enumerate(frames):
            escape_formulas(frame).write_csv(file, include_header=frame_index == 0)


def _write_json_lines(frames: Iterable[pl.DataFrame], path: Path) -> None:
    with path.open("wb") as file:
        for frame in frames:
            frame.write_ndjson(file)


def _write_parquet(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """Write one temporary file for each frame, and merge them without loading them all."""
    temporary_paths = []
    for frame_index, frame in enumerate(frames):
        temporary_path = path.with_name(f"{frame_index}.part")
        frame.write_parquet(temporary_path, compression="lz4")
        temporary_paths.append(temporary_path)
    pl.scan_parquet(temporary_paths, glob=False).sink_parquet(path)


def _write_prose(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """Write a paragraph for each row, with a line for each sentence."""
    with path.open("wb") as file:
        for frame in frames:
            fragments = []
            for name, dtype in frame.schema.items():
                cell = pl.col(name).cast(pl.String).fill_null("")
                if dtype == pl.String and name != "id":
                    cell = "\n  " + cell.str.replace_all(". ", ".\n  ", literal=True)
                    fragments += [pl.lit(f"{name}:"), cell, pl.lit("\n")]
                else:
                    fragments += [pl.lit(f"{name}: "), cell, pl.lit("\n")]
            paragraphs = frame.select(pl.concat_str(fragments))
            paragraphs.write_csv(file, include_header=False, quote_style="never")


_WRITERS = {
    ".txt": _write_prose,
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".jsonl": _write_json_lines,
}
