"""The population stability index (PSI) of two histograms, and a test of their difference.

The last axis of each array of counts is the bins.
"""

import numpy as np

from softscore.arrays import Floats


def compute_psi_terms(expected_counts: Floats, observed_counts: Floats) -> Floats:
    """Return each bin's term of the PSI. A bin that is empty in one histogram counts as 0.5."""
    is_occupied = (expected_counts + observed_counts) > 0
    expected = _to_smoothed_fractions(expected_counts)
    observed = _to_smoothed_fractions(observed_counts)
    return np.where(is_occupied, (observed - expected) * np.log(observed / expected), 0)


def compute_g_test_p_value(expected_counts: Floats, observed_counts: Floats) -> Floats:
    """Return the p-value of the hypothesis that both histograms sample the same population."""
    from scipy.special import chdtrc, rel_entr

    pooled_counts = expected_counts + observed_counts
    pooled_fractions = pooled_counts / np.maximum(pooled_counts.sum(axis=-1, keepdims=True), 1)
    statistic = 0.0
    for counts in (expected_counts, observed_counts):
        null_counts = pooled_fractions * counts.sum(axis=-1, keepdims=True)
        statistic += 2 * rel_entr(counts, null_counts).sum(axis=-1)
    degrees_of_freedom = np.maximum((pooled_counts > 0).sum(axis=-1) - 1, 1)
    return chdtrc(degrees_of_freedom, np.maximum(statistic, 0))


def _to_smoothed_fractions(counts: Floats) -> Floats:
    return np.maximum(counts, 0.5) / np.maximum(counts.sum(axis=-1, keepdims=True), 1)
