"""Simulated loans whose risk depends on clusters in feature space and on their referrers."""

import numpy as np
import polars as pl

from softscore.metrics.logistic import to_probability

_CLUSTER_COUNT = 150
_FIELD_MEAN = 10
_REFERRED_FRACTION = 0.4
_DEFAULTED_REFERRER_LOG_ODDS = 2.0
_FIRST_DATE = np.datetime64("2015-01-01")
_PERIOD_DAYS = 2500


def simulate_pockets(loans: int, fields: int = 24, seed: int = 0) -> pl.DataFrame:
    """Return a tape, in date order, on which graph signals outperform additive ones.

    Each loan belongs to a cluster (a "pocket") with its own risk. The outcome is `default`.

    Args:
        loans: The number of loans.
        fields: The number of numeric fields, named `ratio_1` and so on.
        seed: The random seed.
    """
    rng = np.random.default_rng(seed)
    cluster_centers = rng.normal(size=(_CLUSTER_COUNT, fields))
    cluster_log_odds = rng.normal(size=_CLUSTER_COUNT)
    clusters = rng.integers(_CLUSTER_COUNT, size=loans)
    noise = 0.6 * rng.normal(size=(loans, fields))
    values = (_FIELD_MEAN + cluster_centers[clusters] + noise).round(2)
    loan_indices = np.arange(loans)
    # A referrer is always an earlier borrower.
    referrers = (rng.random(loans) * loan_indices).astype(np.int64)
    is_referred = (rng.random(loans) < _REFERRED_FRACTION) & (loan_indices > 0)
    base_log_odds = cluster_log_odds[clusters] + 0.3 * (values[:, 0] - _FIELD_MEAN) - 2
    uniform_draws = rng.random(loans)
    is_default = np.zeros(loans, dtype=bool)
    for loan in range(loans):
        log_odds = base_log_odds[loan]
        if is_referred[loan] and is_default[referrers[loan]]:
            log_odds += _DEFAULTED_REFERRER_LOG_ODDS
        is_default[loan] = uniform_draws[loan] < to_probability(log_odds)
    customer_ids = pl.Series([f"simulated-{loan}" for loan in range(loans)])
    columns = {
        "customer_id": customer_ids,
        "approved": _FIRST_DATE + loan_indices * _PERIOD_DAYS // loans,
        "term_days": rng.choice([30, 60], loans),
        "referred_by": customer_ids.gather(referrers).set(pl.Series(~is_referred), None),
        "default": is_default.astype(np.int8),
    }
    ratio_columns = {f"ratio_{number}": column for number, column in enumerate(values.T, 1)}
    return pl.DataFrame(columns | ratio_columns)
