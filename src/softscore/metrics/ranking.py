"""Metrics of how well a score ranks defaults above repaid loans: AUC, Gini, KS, DeLong's test."""

import math
from dataclasses import dataclass

import numpy as np

from softscore.arrays import Floats, Ints
from softscore.metrics.confidence_intervals import Estimate, estimate_from_variance
from softscore.metrics.weighting import (
    SampleWeight,
    apply_weights,
    compute_kish_size,
    compute_mean,
    compute_variance_of_mean,
    take_weights,
)


@dataclass(frozen=True)
class AucDifference:
    """The difference of two AUCs on the same loans. The field names are keys in metrics.json.

    Attributes:
        gain: The first AUC minus the second.
        p_value: The two-sided p-value of the hypothesis that they are equal.
    """

    gain: Estimate
    p_value: float


def compute_auc(labels: Ints, risk_scores: Floats, sample_weight: SampleWeight = None) -> Estimate:
    """Return the area under the ROC curve, with DeLong's interval. A tie counts as one half."""
    placements = _compute_placement_values(labels, risk_scores, sample_weight)
    auc, variance = _compute_delong_moments(labels, placements, sample_weight)
    return estimate_from_variance(auc, variance, 0.0, 1.0)


def compute_gini(labels: Ints, risk_scores: Floats, sample_weight: SampleWeight = None) -> Estimate:
    """Return the Gini coefficient, 2 * AUC - 1."""
    auc = compute_auc(labels, risk_scores, sample_weight)
    return Estimate(2 * auc.value - 1, 2 * auc.low - 1, 2 * auc.high - 1)


def compare_aucs(
    labels: Ints, risk_scores: Floats, baseline_scores: Floats, sample_weight: SampleWeight = None
) -> AucDifference:
    """Run DeLong's paired test of the AUC of `risk_scores` against that of `baseline_scores`."""
    bad_placements, good_placements = _compute_placement_values(labels, risk_scores, sample_weight)
    baseline_bad, baseline_good = _compute_placement_values(labels, baseline_scores, sample_weight)
    differences = (bad_placements - baseline_bad, good_placements - baseline_good)
    gain, variance = _compute_delong_moments(labels, differences, sample_weight)
    p_value = math.erfc(abs(gain) / math.sqrt(2 * variance)) if variance else float(gain == 0)
    return AucDifference(estimate_from_variance(gain, variance), p_value)


def compute_roc_curve(
    labels: Ints, risk_scores: Floats, sample_weight: SampleWeight = None
) -> tuple[Floats, Floats]:
    """Return the false positive rates and the true positive rates, as the cut-off decreases."""
    _, bad_fractions, good_fractions = _compute_score_distributions(
        labels, risk_scores, sample_weight
    )
    return np.r_[0.0, good_fractions[::-1].cumsum()], np.r_[0.0, bad_fractions[::-1].cumsum()]


def compute_ks(labels: Ints, risk_scores: Floats, sample_weight: SampleWeight = None) -> Estimate:
    """Return the Kolmogorov-Smirnov statistic. Its interval treats the best cut-off as fixed."""
    false_positive_rates, true_positive_rates = compute_roc_curve(
        labels, risk_scores, sample_weight
    )
    cut_off_index = np.abs(true_positive_rates - false_positive_rates).argmax()
    false_positive_rate = false_positive_rates[cut_off_index]
    true_positive_rate = true_positive_rates[cut_off_index]
    bad_size, good_size = (
        compute_kish_size(int(is_in_class.sum()), take_weights(sample_weight, is_in_class))
        for is_in_class in (labels == 1, labels == 0)
    )
    variance = true_positive_rate * (1 - true_positive_rate) / bad_size
    variance += false_positive_rate * (1 - false_positive_rate) / good_size
    return estimate_from_variance(abs(true_positive_rate - false_positive_rate), variance, 0.0, 1.0)


def _compute_score_distributions(
    labels: Ints, risk_scores: Floats, sample_weight: SampleWeight
) -> tuple[Ints, Floats, Floats]:
    """Return each loan's index among the sorted unique scores, and each class's distribution.

    The distributions, of defaulted and then of repaid loans, have a fraction per unique score.
    """
    _, score_indices = np.unique(risk_scores, return_inverse=True)
    bad_counts = np.bincount(score_indices, weights=apply_weights(labels, sample_weight))
    good_counts = np.bincount(score_indices, weights=apply_weights(1 - labels, sample_weight))
    if not bad_counts.any() or not good_counts.any():
        raise ValueError("Ranking needs both defaulted and repaid loans, but labels has one class.")
    return score_indices, bad_counts / bad_counts.sum(), good_counts / good_counts.sum()


def _compute_placement_values(
    labels: Ints, risk_scores: Floats, sample_weight: SampleWeight
) -> tuple[Floats, Floats]:
    """Return DeLong's placement values of the defaulted loans and of the repaid loans.

    A loan's placement value is the fraction of the other class that it is ranked correctly against.
    """
    score_indices, bad_fractions, good_fractions = _compute_score_distributions(
        labels, risk_scores, sample_weight
    )
    good_fraction_below = good_fractions.cumsum() - good_fractions / 2
    bad_fraction_above = 1 - bad_fractions.cumsum() + bad_fractions / 2
    return (
        good_fraction_below[score_indices[labels == 1]],
        bad_fraction_above[score_indices[labels == 0]],
    )


def _compute_delong_moments(
    labels: Ints, placements: tuple[Floats, Floats], sample_weight: SampleWeight
) -> tuple[float, float]:
    """Return the mean and its variance, from the placement values of defaulted and repaid loans."""
    bad_placements, good_placements = placements
    bad_weights = take_weights(sample_weight, labels == 1)
    variance = compute_variance_of_mean(bad_placements, bad_weights)
    variance += compute_variance_of_mean(good_placements, take_weights(sample_weight, labels == 0))
    return compute_mean(bad_placements, bad_weights), variance
