"""Classification metrics at a cut-off. A declined loan that defaults is a true positive."""

from softscore.arrays import Ints, Mask
from softscore.metrics.confidence_intervals import Estimate, estimate_from_variance, estimate_rate
from softscore.metrics.weighting import (
    SampleWeight,
    compute_mean,
    compute_variance_of_mean,
    take_weights,
)


def compute_precision(
    labels: Ints, is_declined: Mask, sample_weight: SampleWeight = None
) -> Estimate:
    """Return the fraction of declined loans that defaulted."""
    return estimate_rate(labels, sample_weight, is_declined)


def compute_recall(labels: Ints, is_declined: Mask, sample_weight: SampleWeight = None) -> Estimate:
    """Return the fraction of defaulted loans that were declined."""
    return estimate_rate(is_declined, sample_weight, labels == 1)


def compute_f1(labels: Ints, is_declined: Mask, sample_weight: SampleWeight = None) -> Estimate:
    """Return the F1 score.

    F1 is 2J / (1 + J), where the Jaccard index J is a proportion, so its interval is J's,
    transformed.
    """
    is_default = labels == 1
    jaccard = estimate_rate(is_declined & is_default, sample_weight, is_declined | is_default)
    return Estimate(*(2 * j / (1 + j) for j in (jaccard.value, jaccard.low, jaccard.high)))


def compute_balanced_accuracy(
    labels: Ints, is_declined: Mask, sample_weight: SampleWeight = None
) -> Estimate:
    """Return the mean of the accuracies on defaulted loans and on repaid loans."""
    is_correct = is_declined == (labels == 1)
    accuracy = 0.0
    variance = 0.0
    for is_in_class in (labels == 1, labels == 0):
        class_weights = take_weights(sample_weight, is_in_class)
        accuracy += compute_mean(is_correct, sample_weight, is_in_class) / 2
        variance += compute_variance_of_mean(is_correct[is_in_class], class_weights, ddof=0) / 4
    return estimate_from_variance(accuracy, variance, 0.0, 1.0)
