"""A simulated loan-month panel whose loans have known outcomes and durations."""

import numpy as np
import polars as pl

from tests.support.simulated_cases import simulate_loans

LAST_MONTH = 24


def simulate_panel(loan_count=400, seed=0, last_start_month=12):
    """Return a panel, and a frame with the true `duration` and `is_censored` of each loan.

    A loan starts in one of the first `last_start_month` months, and runs for up to 18. `bad` and
    `payoff` are 1 only in a loan's last row, and `balance` starts at `amount`.
    """
    rng = np.random.default_rng(seed)
    starts = rng.integers(1, last_start_month + 1, loan_count)
    ends = starts + rng.integers(0, 18, loan_count)
    loans = simulate_loans(loan_count, seed, intercept=-1).with_columns(
        start=starts,
        duration=np.minimum(ends, LAST_MONTH) - starts + 1,
        is_censored=ends > LAST_MONTH,
    )
    loans = loans.with_columns(bad=pl.col("bad") * ~pl.col("is_censored"))
    has_ended = (pl.col("age") == pl.col("duration") - 1) & ~pl.col("is_censored")
    panel = (
        loans.with_columns(age=pl.int_ranges("duration"))
        .explode("age")
        .with_columns(
            month=pl.col("start") + pl.col("age"),
            balance=(pl.col("amount") * (1 - pl.col("age") / 36)).round(2),
            payoff=has_ended * (1 - pl.col("bad")),
            bad=has_ended * pl.col("bad"),
        )
        .drop("start", "duration", "is_censored", "age")
    )
    return panel, loans


def format_months(pattern):
    """Return an expression that writes `month` as a date from January 2020, by `pattern`."""
    month_index = pl.col("month") - 1
    return pl.date(2020 + month_index // 12, month_index % 12 + 1, 1).dt.strftime(pattern)
