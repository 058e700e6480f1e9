"""Point estimates with 95% confidence intervals."""

import math
from dataclasses import dataclass

import numpy as np

from softscore.arrays import Floats, Ints, Mask
from softscore.metrics.weighting import (
    SampleWeight,
    compute_effective_counts,
    compute_mean,
    compute_variance_of_mean,
    take_weights,
)

Z_95 = 1.959963984540054


@dataclass(frozen=True)
class Estimate:
    """A point estimate and its 95% interval. The field names are keys in metrics.json."""

    value: float
    low: float
    high: float


def estimate_from_variance(
    value: float, variance: float, lower_bound: float = -math.inf, upper_bound: float = math.inf
) -> Estimate:
    """Return `value` with a normal interval, clipped to `lower_bound` and `upper_bound`."""
    margin = Z_95 * math.sqrt(max(variance, 0.0))
    low = max(value - margin, lower_bound)
    high = min(value + margin, upper_bound)
    return Estimate(float(value), float(low), float(high))


def estimate_mean(values: Floats, sample_weight: SampleWeight = None) -> Estimate:
    """Return the mean of `values` with a normal interval."""
    if sample_weight is None:
        variance = float(values.var(ddof=1)) / len(values)
    else:
        variance = compute_variance_of_mean(values, sample_weight)
    return estimate_from_variance(compute_mean(values, sample_weight), variance)


def estimate_from_bootstrap(statistics: Floats) -> Estimate:
    """Return a statistic with its percentile interval.

    Args:
        statistics: The statistic for each row of `draw_bootstrap_counts`: first for the original
            sample, then for each resample.
    """
    low, high = np.quantile(statistics[1:], [0.025, 0.975])
    return Estimate(float(statistics[0]), float(low), float(high))


def draw_bootstrap_counts(loan_count: int, seed: int, resample_count: int = 400) -> Floats:
    """Return how often each loan is drawn, with shape (`resample_count` + 1, `loan_count`).

    The first row is the original sample, in which each loan occurs once.
    """
    rng = np.random.default_rng(seed)
    draw_counts = np.ones((resample_count + 1, loan_count), dtype=np.float32)
    for resample in draw_counts[1:]:
        resample[:] = np.bincount(rng.integers(loan_count, size=loan_count), minlength=loan_count)
    return draw_counts


def estimate_rate_ratio(
    count: float, total: float, reference_count: float, reference_total: float
) -> Estimate | None:
    """Return `count / total` over `reference_count / reference_total`, with Katz's interval.

    The result is None if the ratio is undefined.
    """
    if not (total and reference_count):
        return None
    # The continuity correction keeps the interval finite for a count of zero.
    corrected_count = count + 0.5
    corrected_total = total + 0.5
    corrected_reference_count = reference_count + 0.5
    corrected_reference_total = reference_total + 0.5
    log_ratio = math.log(
        corrected_count / corrected_total / (corrected_reference_count / corrected_reference_total)
    )
    variance = (
        1 / corrected_count
        - 1 / corrected_total
        + 1 / corrected_reference_count
        - 1 / corrected_reference_total
    )
    log_interval = estimate_from_variance(log_ratio, variance)
    ratio = count / total / (reference_count / reference_total)
    low = min(math.exp(log_interval.low), ratio)
    high = max(math.exp(log_interval.high), ratio)
    return Estimate(ratio, low, high)


def estimate_rate(
    flags: Ints | Mask, sample_weight: SampleWeight, rows: Ints | Mask | None = None
) -> Estimate:
    """Return the weighted fraction of true `flags`, with Wilson's interval at the effective size.

    Args:
        flags: True or 1 for each loan that counts towards the rate.
        sample_weight: The weight of each loan.
        rows: The loans of the denominator. By default, all of them.
    """
    if rows is not None:
        flags = flags[rows]
        sample_weight = take_weights(sample_weight, rows)
    return estimate_proportion(*compute_effective_counts(flags, sample_weight))


def estimate_proportion(count: float, total: float) -> Estimate:
    """Return `count / total` with Wilson's score interval, which is valid for small counts."""
    if total == 0:
        return Estimate(0.0, 0.0, 1.0)
    center = (count + Z_95**2 / 2) / (total + Z_95**2)
    margin = Z_95 * math.sqrt(count * (total - count) / total + Z_95**2 / 4) / (total + Z_95**2)
    return Estimate(count / total, max(center - margin, 0.0), min(center + margin, 1.0))
