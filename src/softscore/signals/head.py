"""A logistic regression head, which turns a few features into log-odds."""

import numpy as np

from softscore.arrays import Floats, Ints
from softscore.metrics.logistic import fit_logistic
from softscore.signals.training_data import TrainingData

_FEATURE_PRIOR_STD = 0.3
"""In log-odds per standard deviation of a feature."""
_OFFSET_PRIOR_STD = 3.0
_MIN_FEATURE_STD = 0.05


def fit_head(features: Floats, training_data: TrainingData, signs: Ints | None = None) -> Floats:
    """Fit a ridge logistic regression on a few features, controlling for the earlier signals.

    Args:
        features: A row for each row of `training_data`, without missing values.
        training_data: The labels, sample weights and offset.
        signs: For each feature, 1 for a non-negative coefficient, -1 for a non-positive one, or 0
            for no constraint. None constrains no feature.

    Returns:
        The coefficient of each feature, without the intercept.
    """
    if signs is None:
        signs = np.zeros(features.shape[1], dtype=np.int64)
    design = np.column_stack([training_data.offset, features])
    column_std = design.std(axis=0)
    feature_prior_std = _FEATURE_PRIOR_STD / column_std[1:].clip(_MIN_FEATURE_STD)
    _, coefficients = fit_logistic(
        design,
        training_data.labels,
        training_data.sample_weight,
        prior_std=np.r_[_OFFSET_PRIOR_STD, feature_prior_std],
        signs=np.r_[1, signs],
        column_std=column_std,
    )
    return coefficients[1:]
