"""Measures of how closely one column follows from another."""

import numpy as np

from softscore.arrays import Floats, Ints

MIN_SHARED_ROWS = 50
_MAX_BINS = 128


def compute_rank_scores(values: Floats) -> Floats:
    """Return the centred average ranks in each column of `values`, with NaN where it has NaN."""
    from scipy.stats import rankdata

    is_missing = np.isnan(values)
    ranks = rankdata(np.where(is_missing, np.inf, values), axis=0)
    present_counts = (~is_missing).sum(axis=0)
    return np.where(is_missing, np.nan, ranks / (present_counts + 1) - 0.5)


def correlate_columns(left: Floats, right: Floats) -> Floats:
    """Return the absolute correlation of each column of `left` with each column of `right`.

    Each pair uses the rows that have both values. It gives 0 if those rows are few, or are less
    than half of the rows that have the value of `left`.
    """
    has_left = (~np.isnan(left)).astype(np.float64)
    has_right = (~np.isnan(right)).astype(np.float64)
    left = np.nan_to_num(left)
    right = np.nan_to_num(right)
    counts = has_left.T @ has_right
    divisors = np.maximum(counts, 1)
    left_sums = left.T @ has_right
    right_sums = has_left.T @ right
    covariances = left.T @ right - left_sums * right_sums / divisors
    left_variances = (left**2).T @ has_right - left_sums**2 / divisors
    right_variances = has_left.T @ right**2 - right_sums**2 / divisors
    scales = np.sqrt(np.maximum(left_variances * right_variances, 1e-6))
    min_counts = np.maximum(has_left.sum(axis=0) / 2, MIN_SHARED_ROWS)[:, None]
    return np.where(counts >= min_counts, np.abs(covariances) / scales, 0)


def bin_values(values: Floats) -> Ints:
    """Return a code for each unique value, or for each quantile if there are many. NaN is -1."""
    is_present = ~np.isnan(values)
    edges = np.unique(values[is_present])
    bin_count = min(_MAX_BINS, max(int(is_present.sum()) // 8, 2))
    if len(edges) > bin_count:
        edges = np.unique(np.quantile(values[is_present], np.arange(bin_count) / bin_count))
    return np.where(is_present, np.searchsorted(edges, values, side="right") - 1, -1)


def compute_determination(predictor_codes: Ints, response_codes: Ints) -> float:
    """Return how far `predictor_codes` determine `response_codes`, from about 0 to 1.

    This is Goodman and Kruskal's tau, computed on pairs of different rows so that a predictor with
    many levels has no advantage. A code of -1 is a missing value. The result is 0 if too few rows
    share a level of the predictor, or differ in the response.
    """
    is_present = (predictor_codes >= 0) & (response_codes >= 0)
    predictor = predictor_codes[is_present]
    level_sizes = np.bincount(predictor)[predictor]
    is_shared = level_sizes > 1
    row_count = int(is_shared.sum())
    if row_count < max(MIN_SHARED_ROWS, len(predictor) / 2):
        return 0.0
    response = response_codes[is_present][is_shared]
    response_counts = np.bincount(response)
    if row_count - response_counts.max() < 20:
        return 0.0
    joint_codes = predictor[is_shared] * len(response_counts) + response
    _, joint_indices, joint_counts = np.unique(joint_codes, return_inverse=True, return_counts=True)
    agreement = np.mean((joint_counts[joint_indices] - 1) / (level_sizes[is_shared] - 1))
    chance_agreement = response_counts @ (response_counts - 1) / (row_count * (row_count - 1))
    return float((agreement - chance_agreement) / (1 - chance_agreement))
