"""The fusion paper's protocol: its split, its logistic regression and its three tuning stages."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from softscore.arrays import Floats, Ints
from softscore.data.dataset.splitting import find_group_minima
from softscore.data.dataset.target import Target
from softscore.data.tape.loans import Loans
from softscore.metrics.confidence_intervals import Estimate
from softscore.metrics.ranking import compute_auc
from softscore.signals import TrainingData
from softscore.signals.neural_base import NeuralTextSignal
from softscore.studies.context import StudyBudget, run_cached
from softscore.studies.results import compute_precision_recall_f1
from softscore.tuning.search_space import HyperparameterSearch, TrialResult, get_best_trial
from softscore.tuning.trial_cache import Hyperparameters, TrialCache, TrialMetrics

_PAPER_TRAIN_SIZE = 20_000
_PAPER_VALIDATION_SIZE = 10_000
_PAPER_TEST_SIZE = 14_902
_SEEDS = (42, 123, 7)
_TRIALS_PER_SEED = 20
_ENCODER_TRIAL_COST = 3
"""A trial of the encoder costs more than all the other models, so it counts as this many trials."""
_IMBALANCE_TREATMENTS = ("none", "weights", "undersample")
_CANDIDATE_THRESHOLDS = np.arange(10, 51) / 100


class HoldoutMetrics(NamedTuple):
    """One model's results on the test sample, in the order of the tables' columns."""

    auc: Estimate
    threshold: float
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class FusionSplit:
    """A stratified random split into training, validation and test rows."""

    target: Target
    train_rows: Ints
    validation_rows: Ints
    test_rows: Ints

    @classmethod
    def from_target(cls, target: Target, group_ids: Ints) -> Self:
        """Split the loans of `target` in the paper's proportions, keeping each group whole."""
        first_rows = find_group_minima(group_ids, np.arange(len(target)))

        def split_rows(rows: Ints, first_fraction: float) -> tuple[Ints, Ints]:
            return train_test_split(
                rows, train_size=first_fraction, stratify=target.event[rows], random_state=_SEEDS[0]
            )

        holdout_size = _PAPER_VALIDATION_SIZE + _PAPER_TEST_SIZE
        train_fraction = _PAPER_TRAIN_SIZE / (_PAPER_TRAIN_SIZE + holdout_size)
        train_rows, holdout_rows = split_rows(np.unique(first_rows), train_fraction)
        samples = (train_rows, *split_rows(holdout_rows, _PAPER_VALIDATION_SIZE / holdout_size))
        return cls(target, *(np.flatnonzero(np.isin(first_rows, rows)) for rows in samples))

    def fit_predict_logistic(self, columns: list[Floats], fit_rows: Ints) -> Floats:
        """Fit the paper's logistic regression on `fit_rows`, and return all probabilities."""
        inputs = np.column_stack(columns)
        regression = LogisticRegression(alpha=20, class_weight="balanced", max_iter=1000)
        pipeline = make_pipeline(StandardScaler(), regression)
        pipeline.fit(inputs[fit_rows], self.target.event[fit_rows])
        return pipeline.predict_proba(inputs)[:, 1]

    def select_threshold(self, probabilities: Floats) -> float:
        """Run stage C: return the threshold with the best F2 on the validation sample."""
        events = self.target.event[self.validation_rows]
        is_declined = probabilities[self.validation_rows] >= _CANDIDATE_THRESHOLDS[:, None]
        # F2 is five times this ratio.
        scaled_f2 = is_declined @ events / (4 * events.sum() + is_declined.sum(axis=1))
        return _CANDIDATE_THRESHOLDS[np.argmax(scaled_f2)]

    def evaluate_probabilities(self, probabilities: Floats) -> HoldoutMetrics:
        """Evaluate `probabilities`, which has an element for every loan, on the test sample."""
        events = self.target.event[self.test_rows]
        test_probabilities = probabilities[self.test_rows]
        threshold = self.select_threshold(probabilities)
        precision, recall, f1 = compute_precision_recall_f1(events, test_probabilities >= threshold)
        return HoldoutMetrics(
            compute_auc(events, test_probabilities), threshold, precision, recall, f1
        )


@dataclass(frozen=True)
class TunedTextModel:
    """A text model after stages A and B.

    Attributes:
        probabilities: For each validation and test loan, its probability. Training loans have 0.
        trial_count: The number of trials in stage A.
        best_params: The hyperparameters that stage A selected.
        imbalance_aucs: The validation AUC under each treatment of class imbalance in stage B.
        validation_auc: The best of `imbalance_aucs`.
    """

    probabilities: Floats
    trial_count: int
    best_params: Hyperparameters
    imbalance_aucs: list[float]
    validation_auc: float


def tune_text_model(
    signal: NeuralTextSignal, loans: Loans, split: FusionSplit, budget: StudyBudget
) -> TunedTextModel:
    """Select the hyperparameters (stage A), then the treatment of class imbalance (stage B).

    Both stages maximize the AUC on the validation sample.
    """
    fit_rows = np.r_[split.train_rows, split.validation_rows]
    scored_rows = np.r_[split.validation_rows, split.test_rows]
    training_data = TrainingData.create_unweighted(
        fit_rows, split.target.take(fit_rows), _SEEDS[0], np.isin(fit_rows, split.validation_rows)
    )
    search = signal.search
    assert search
    base_signal = signal.with_params({})
    base_signal, texts = base_signal.prefit(base_signal.prepare(loans), training_data)

    def predict_probabilities(params: Hyperparameters) -> Floats:
        candidate = base_signal.with_params(params)

        def fit_candidate() -> dict[str, Floats]:
            return {"pd": candidate.fit_predict_probabilities(texts, training_data, scored_rows)}

        fit_key = candidate.compute_cache_key(texts, training_data)
        probabilities = np.zeros(len(loans))
        probabilities[scored_rows] = run_cached(fit_candidate, fit_key, scored_rows)["pd"]
        return probabilities

    def run_trial(params: Hyperparameters) -> TrialMetrics:
        probabilities = predict_probabilities(params)[split.validation_rows]
        return {
            "score": compute_auc(split.target.event[split.validation_rows], probabilities).value
        }

    base_key = base_signal.compute_cache_key(texts, training_data)
    trial_cache = TrialCache(run_trial, base_key, "stages")
    search_trials = _run_seeded_searches(search, trial_cache, budget)
    best_params = get_best_trial(search_trials).params
    imbalance_trials = []
    for treatment in _IMBALANCE_TREATMENTS:
        params = best_params | {"imbalance": treatment}
        imbalance_trials.append(TrialResult(params, trial_cache.evaluate_params(params)))
    best_trial = get_best_trial(imbalance_trials)
    return TunedTextModel(
        probabilities=predict_probabilities(best_trial.params),
        trial_count=len(search_trials),
        best_params=best_params,
        imbalance_aucs=[trial.metrics["score"] for trial in imbalance_trials],
        validation_auc=best_trial.metrics["score"],
    )


def _run_seeded_searches(
    search: HyperparameterSearch, trial_cache: TrialCache, budget: StudyBudget
) -> list[TrialResult]:
    """Run `search` with each of the paper's seeds in turn, until the budget's trials are spent."""
    if search.method == "optuna":  # Only the encoder's recipe uses Optuna.
        paper_cost = _ENCODER_TRIAL_COST * len(_SEEDS) * _TRIALS_PER_SEED
        max_trials = math.ceil(budget.get_trial_count(paper_cost) / _ENCODER_TRIAL_COST)
    else:
        max_trials = budget.get_trial_count(search.grid_size)
    trials: list[TrialResult] = []
    for seed in _SEEDS:
        trial_count = min(max_trials - len(trials), _TRIALS_PER_SEED)
        if trial_count:
            trials += search.model_copy(update={"trials": trial_count}).run_trials(
                trial_cache, seed
            )
    return trials
