"""The tapes that the benchmarks use: public ones, and simulated ones of three sizes."""

import os
import sys
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from softscore.simulate.bureau import simulate_bureau
from softscore.simulate.tape import simulate_tape

LENDING_CLUB = "lending-club/loans-2007-2011.csv.gz"
ROW_COUNTS = {"tiny": 1500, "real": 32_046, "large": 320_460}
_ROWS_PER_CHUNK = 100_000


def get_data_path(relative_path: str) -> Path:
    if "SOFTSCORE_DATA" not in os.environ:
        sys.exit("Set SOFTSCORE_DATA to the public tapes' directory: see docs/development.md.")
    return Path(os.environ["SOFTSCORE_DATA"]) / relative_path


def read_lending_club() -> pl.DataFrame:
    """Return Lending Club's loans, with every column as text."""
    return pl.read_csv(get_data_path(LENDING_CLUB), infer_schema=False)


def write_resampled_tape(
    path: Path, row_count: int, fill_empty_columns: bool = False, seed: int = 0
) -> None:
    """Simulate a tape by resampling Lending Club's rows, with new ids and perturbed incomes.

    Args:
        path: The CSV file to write.
        row_count: The number of rows.
        fill_empty_columns: Whether the columns that are empty in 2007-2011 get the values of later
            loans. That is more work than Kaggle's real file, because every loan is finished and
            two in three have a text.
        seed: The random seed.
    """
    tape = read_lending_club()
    later_path = get_data_path("lending-club/layouts/kaggle-sample.csv")
    later_loans = pl.read_csv(later_path, infer_schema=False)
    filled_columns = []
    if fill_empty_columns:
        filled_columns = [name for name in tape.columns if tape[name].null_count() == len(tape)]
    rng = np.random.default_rng(seed)
    with path.open("wb") as file:
        for start in range(0, row_count, _ROWS_PER_CHUNK):
            size = min(_ROWS_PER_CHUNK, row_count - start)
            chunk = tape[rng.integers(len(tape), size=size)]
            fill_values = later_loans[rng.integers(len(later_loans), size=size)]
            income = pl.col("annual_inc").cast(float) * rng.lognormal(0, 0.05, size)
            chunk = chunk.with_columns(
                *fill_values.select(filled_columns),
                id=pl.Series(start + np.arange(size)),
                annual_inc=income.round(),
            )
            chunk.write_csv(file, include_header=start == 0)


@cache
def write_lending_club_tapes(directory: Path, size: str) -> tuple[Path, Path]:
    """Return a training tape and a tape of new loans, each with `ROW_COUNTS[size]` rows.

    The new loans, and the large training tape, are simulated by resampling.
    """
    row_count = ROW_COUNTS[size]
    training_path = directory / f"{size}.csv"
    new_loans_path = directory / f"{size}-new.csv"
    write_resampled_tape(new_loans_path, row_count, seed=1)
    if size == "large":
        write_resampled_tape(training_path, row_count)
    else:
        tape = read_lending_club()
        tape.gather_every(len(tape) // row_count).head(row_count).write_csv(training_path)
    return training_path, new_loans_path


@cache
def write_simulated_tape(directory: Path, size: str) -> tuple[Path, Path]:
    """Return a wholly simulated tape with `ROW_COUNTS[size]` rows, and its bureau records."""
    tape = simulate_tape(ROW_COUNTS[size])
    tape_path = directory / f"{size}-simulated.csv"
    records_path = tape_path.with_suffix(".txt")
    tape.write_csv(tape_path)
    records_path.write_bytes(simulate_bureau(tape))
    return tape_path, records_path
