"""Logistic regression on the signals' log-odds, with no negative coefficient.

In each function, `signal_log_odds` has a row for each loan and a column for each signal, and
`labels` is 1 for a default.
"""

import numpy as np

from softscore.arrays import Floats, Ints
from softscore.metrics.logistic import compute_row_log_losses, fit_logistic
from softscore.utils.parallel import map_parallel

_PRIOR_STD = 1.0
"""The standard deviation of the normal prior on the coefficient of a standardised column."""


def fit_linear_stack(
    signal_log_odds: Floats, labels: Ints, sample_weight: Floats
) -> tuple[float, Floats]:
    """Return the intercept, and a coefficient for each signal.

    No coefficient is negative, so a field that is monotone in every signal is monotone in the PD.
    """
    column_std = np.maximum(signal_log_odds.std(axis=0), 1e-6)
    return fit_logistic(
        signal_log_odds,
        labels,
        sample_weight,
        prior_std=_PRIOR_STD / column_std,
        signs=np.ones(signal_log_odds.shape[1], dtype=np.int64),
        column_std=column_std,
        tolerance=1e-9,
    )


def predict_out_of_fold_log_odds(
    signal_log_odds: Floats, labels: Ints, sample_weight: Floats, fold_ids: Ints
) -> Floats:
    """Return each loan's stacked log-odds, from a regression fitted on the other folds."""
    log_odds = np.empty(len(labels))

    def predict_fold(fold_id: int) -> None:
        is_train = fold_ids != fold_id
        intercept, coefficients = fit_linear_stack(
            signal_log_odds[is_train], labels[is_train], sample_weight[is_train]
        )
        log_odds[~is_train] = intercept + signal_log_odds[~is_train] @ coefficients

    map_parallel(predict_fold, range(fold_ids.max() + 1))
    return log_odds


def compute_stacked_log_loss(signal_log_odds: Floats, labels: Ints, sample_weight: Floats) -> float:
    """Return the weighted mean log-loss of the regression on the loans that it is fitted on."""
    intercept, coefficients = fit_linear_stack(signal_log_odds, labels, sample_weight)
    log_odds = intercept + signal_log_odds @ coefficients
    return float(np.average(compute_row_log_losses(labels, log_odds), weights=sample_weight))
