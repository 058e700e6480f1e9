"""Times `inspect`, `train` and `score` on simulated tapes that differ only in their width."""

import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit
from timing import print_row

import softscore

ROW_COUNT = 1000
COLUMN_COUNTS = (100, 1000, 2000)


def write_wide_tape(path: Path, column_count: int) -> None:
    """Simulate amounts, counts, ratios with missing values and categories, in equal numbers.

    Only the first eight columns affect the outcome `bad`.
    """
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(column_count, ROW_COUNT))
    columns = {}
    for index, factor in enumerate(factors):
        match index % 4:
            case 0:
                values = np.exp(8 + factor).round(2)
            case 1:
                values = rng.poisson(np.exp(factor))
            case 2:
                values = np.where(rng.random(ROW_COUNT) < 0.1, np.nan, expit(factor).round(3))
            case _:
                values = np.array(["kp", "kq", "kr", "ks"])[np.digitize(factor, [-1, 0, 1])]
        columns[f"x{index}"] = pl.Series(values, nan_to_null=True)
    is_default = rng.random(ROW_COUNT) < expit(0.4 * factors[:8].sum(axis=0) - 1.5)
    pl.DataFrame(columns).with_columns(bad=is_default.astype(int)).write_csv(path)


def measure_steps(column_count: int) -> dict[str, float]:
    """Return the CPU seconds of each step, without the interpreter's start-up."""
    path = Path(f"wide-{column_count}.csv")
    write_wide_tape(path, column_count)
    seconds = {}

    def measure_step[Result](name: str, run_step: Callable[[], Result]) -> Result:
        start_time = time.process_time()
        result = run_step()
        seconds[name] = time.process_time() - start_time
        return result

    measure_step("inspect", lambda: softscore.inspect(path, target="bad"))
    model = measure_step("train", lambda: softscore.train(path, target="bad"))
    measure_step("score", lambda: model.score(path))
    return seconds


def time_columns() -> None:
    """Print each step's CPU time at each width, and its ratio to that at the previous width."""
    measure_steps(12)  # Imports and compilation would otherwise flatter the ratios.
    results = [measure_steps(column_count) for column_count in COLUMN_COUNTS]
    for name, first_seconds in results[0].items():
        cells = [
            f"{wider[name]:.2f} s ({wider[name] / narrower[name]:.1f}x)"
            for narrower, wider in pairwise(results)
        ]
        print_row(f"`{name}`", f"{first_seconds:.2f} s", *cells)
