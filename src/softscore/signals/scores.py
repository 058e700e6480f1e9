"""The output of a fitted signal."""

from dataclasses import dataclass

import numpy as np

from softscore.arrays import Floats


@dataclass(frozen=True)
class Scores:
    """A signal's output for some loans. Each array has a row for each loan.

    Attributes:
        log_odds: The log-odds of default, minus those of a neutral loan.
        contributions: A column for each key of `Signal.get_feature_keys`. Each row sums to its
            log-odds. None unless an explanation was requested.
        neighbor_log_odds: From a similarity graph only, in the shape of `contributions`: the
            relative log-odds of default among training loans with a similar value of each field.
    """

    log_odds: Floats
    contributions: Floats | None = None
    neighbor_log_odds: Floats | None = None


def make_single_feature_scores(log_odds: Floats, explain: bool) -> Scores:
    """Return the scores of a signal with one feature: a text, the referrer or the credit file.

    Args:
        log_odds: The signal's log-odds for each loan.
        explain: Whether to include contributions, which then equal `log_odds`.
    """
    return Scores(log_odds, log_odds[:, None] if explain else None)


def distribute_residual(contributions: Floats, totals: Floats, proportions: Floats) -> Floats:
    """Adjust each row of `contributions` so that it sums to its total.

    Args:
        contributions: A row for each loan and a column for each feature.
        totals: The required sum of each row.
        proportions: In the shape of `contributions`. Each feature receives a part of the row's
            residual that is proportional to its absolute value here.
    """
    magnitudes = np.abs(proportions)
    residuals = totals - contributions.sum(axis=1)
    residual_per_unit = residuals / np.maximum(magnitudes.sum(axis=1), 1e-300)
    return contributions + magnitudes * residual_per_unit[:, None]
