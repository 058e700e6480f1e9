"""Class weights and undersampling for imbalanced labels."""

import numpy as np

from softscore.arrays import Floats, Ints, Mask
from softscore.features.neural.options import ImbalanceStrategy
from softscore.metrics.weighting import SampleWeight, compute_mean

_MIN_RATE = 1e-4
_REPAID_LOANS_PER_DEFAULT = 1.5


def clip_event_rate(event_rate: float | np.floating) -> float:
    """Keep `event_rate` away from 0 and 1, so that its log-odds is finite."""
    return float(np.clip(event_rate, _MIN_RATE, 1 - _MIN_RATE))


def balance_classes(
    labels: Floats,
    sample_weight: Floats,
    validation_mask: Mask,
    strategy: ImbalanceStrategy,
    seed: int,
    population_weight: SampleWeight = None,
) -> tuple[Floats, Ints]:
    """Apply an imbalance strategy to some examples.

    Args:
        labels: Each example's outcome, or a teacher's probability.
        sample_weight: Each example's weight before balancing.
        validation_mask: True for the examples that are never trained on.
        strategy: "weights" gives both classes the same total weight. "undersample" drops repaid
            loans at random.
        seed: Seeds the undersampling.
        population_weight: The factor of `sample_weight` that is the sampling weight.

    Returns:
        The weight of every example, and the indices of the examples to train on.
    """
    train_mask = ~validation_mask
    if strategy == "weights":
        event_rate = clip_event_rate(compute_mean(labels, population_weight))
        sample_weight = sample_weight * (labels / event_rate + (1 - labels) / (1 - event_rate)) / 2
    elif strategy == "undersample":
        event_rate = clip_event_rate(labels.mean())  # Rows are dropped, so rows are counted.
        repaid_fraction = min(_REPAID_LOANS_PER_DEFAULT * event_rate / (1 - event_rate), 1)
        keep_probability = np.where(labels > 0.5, 1, repaid_fraction)
        draws = np.random.default_rng(seed).random(len(labels))
        sampled_mask = train_mask & (draws < keep_probability)
        # Every validation example is kept, weighted as if it had been undersampled too.
        sample_weight = np.where(train_mask, sample_weight, sample_weight * keep_probability)
        if sampled_mask.any():
            train_mask = sampled_mask
    return sample_weight, np.flatnonzero(train_mask)
