"""Smoothed statistics by field and bin, with which a graph's score is attributed to the fields."""

from collections.abc import Sequence

import numpy as np

from softscore.arrays import Floats, Ints
from softscore.data.tape.binning import BIN_COUNT, FIRST_SENTINEL_BIN, sum_by_bin
from softscore.features.graph.default_rates import compute_base_rate, shrink_to_prior
from softscore.metrics.logistic import to_log_odds
from softscore.metrics.weighting import SampleWeight, apply_weights

_KERNEL_BANDWIDTH = 0.05
"""The standard deviation of the Gaussian smoothing kernel, as a fraction of the loans."""
_PRIOR_COUNT = 50
_RIDGE_PENALTY = 1.0


def smooth_by_bin(
    bins: Ints,
    values: Floats,
    prior_mean: float,
    is_category: Sequence[bool],
    sample_weight: SampleWeight = None,
) -> Floats:
    """Return the mean of `values` among similar loans, with shape (field, bin).

    For a category, a sentinel or a missing value, the similar loans are those in the same bin. For
    a number, loans are weighted by a Gaussian kernel on their rank.

    Args:
        bins: Bin indices, with shape (loan, field).
        values: One value for each loan.
        prior_mean: The value to which the mean of a small group is shrunk.
        is_category: Whether each field is categorical.
        sample_weight: The sampling weight of each loan.
    """
    loan_weights = apply_weights(np.ones(len(bins)), sample_weight)
    counts = sum_by_bin(bins, loan_weights)
    sums = sum_by_bin(bins, values * loan_weights)
    mid_ranks = (counts.cumsum(axis=1) - counts / 2)[:, :FIRST_SENTINEL_BIN] / loan_weights.sum()
    for field_index, field_ranks in enumerate(mid_ranks):
        if is_category[field_index]:
            continue
        kernel = np.eye(BIN_COUNT)
        z_scores = (field_ranks[:, None] - field_ranks) / _KERNEL_BANDWIDTH
        kernel[:FIRST_SENTINEL_BIN, :FIRST_SENTINEL_BIN] = np.exp(-0.5 * z_scores**2)
        counts[field_index] = kernel @ counts[field_index]
        sums[field_index] = kernel @ sums[field_index]
    return shrink_to_prior(sums, counts, prior_mean, _PRIOR_COUNT)


def compute_neighbor_log_odds(
    bins: Ints, events: Ints, is_category: Sequence[bool], sample_weight: SampleWeight = None
) -> Floats:
    """Return the log-odds of default among similar loans, minus the overall log-odds.

    The result has shape (field, bin). `smooth_by_bin` defines which loans are similar.
    """
    base_rate = compute_base_rate(events, sample_weight)
    default_rates = smooth_by_bin(
        bins, events.astype(np.float64), base_rate, is_category, sample_weight
    )
    return to_log_odds(default_rates) - to_log_odds(base_rate)


def fit_additive_surrogate(bins: Ints, log_odds: Floats, is_category: Sequence[bool]) -> Floats:
    """Fit a table with shape (field, bin) whose sum over a loan's bins approximates `log_odds`.

    Each field's smoothed mean gets a non-negative coefficient. The ridge penalty is strong, so that
    correlated fields share their attribution, as they do under Shapley values. A last rescaling
    undoes the shrinkage of the total.

    Args:
        bins: Bin indices, with shape (loan, field).
        log_odds: The graph signal's score for each loan.
        is_category: Whether each field is categorical.
    """
    from scipy.optimize import nnls

    table = smooth_by_bin(bins, log_odds - log_odds.mean(), 0.0, is_category)
    design = table[np.arange(len(table)), bins]
    gram = design.T @ design
    penalized_gram = gram + _RIDGE_PENALTY * np.diag(np.diag(gram)) + 1e-9 * np.eye(len(gram))
    cholesky_factor = np.linalg.cholesky(penalized_gram)
    projected_target = np.linalg.solve(cholesky_factor, design.T @ log_odds)
    coefficients, _ = nnls(cholesky_factor.T, projected_target)
    predictions = design @ coefficients
    scale = predictions @ log_odds / max(predictions @ predictions, 1e-300)
    return table * coefficients[:, None] * scale
