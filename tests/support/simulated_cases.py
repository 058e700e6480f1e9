"""A small simulated tape, to which a test adds the fault that it is about."""

import numpy as np
import polars as pl
from scipy.special import expit


def simulate_loans(row_count=1500, seed=0, intercept=-1.7, extra_log_odds=0.0):
    """Return `loan_id`, four honest fields and the outcome `bad`, with an AUC of about 0.68.

    `extra_log_odds` is added to each loan's log-odds, as the effect of a further column.
    """
    rng = np.random.default_rng(seed)
    income = np.round(rng.lognormal(10.7, 0.45, row_count), -2)
    amount = np.round(rng.uniform(1000, 30_000, row_count), -2)
    utilization = np.round(rng.uniform(0, 100, row_count), 1)
    inquiries = rng.poisson(1.2, row_count)
    log_odds = (
        intercept
        - 0.8 * np.log(income / 45_000)
        + 0.015 * (utilization - 50)
        + 0.3 * (inquiries - 1.2)
        + extra_log_odds
    )
    columns = {
        "loan_id": np.arange(1, row_count + 1),
        "income": income.astype(np.int64),
        "amount": amount.astype(np.int64),
        "utilization": utilization,
        "inquiries": inquiries,
        "bad": (rng.random(row_count) < expit(log_odds)).astype(np.int64),
    }
    return pl.DataFrame(columns)
