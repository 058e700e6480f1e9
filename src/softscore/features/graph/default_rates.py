"""Smoothed default rates, which stay finite and stable in small groups of loans."""

from softscore.arrays import Floats, Ints
from softscore.metrics.weighting import SampleWeight, compute_effective_counts


def compute_base_rate(events: Ints, sample_weight: SampleWeight = None) -> float:
    """Return the default rate of `events` under Jeffreys' prior, so that it is never 0 or 1."""
    default_count, loan_count = compute_effective_counts(events, sample_weight)
    return (default_count + 0.5) / (loan_count + 1)


def shrink_to_prior(sums: Floats, counts: Floats, prior_mean: float, prior_count: float) -> Floats:
    """Return `sums / counts`, as if each group had `prior_count` more loans at `prior_mean`."""
    return (sums + prior_count * prior_mean) / (counts + prior_count)
