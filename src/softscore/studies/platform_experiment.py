"""One lending platform in the study `networks`: its split, its two base models and its returns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from softscore.arrays import Floats, Ints
from softscore.data.dataset.splitting import SplitOptions, assign_folds, assign_time_folds
from softscore.data.tape.loans import FieldSpec, Loans
from softscore.data.tape.schema import mask_sentinels
from softscore.features.graph.ensemble import GraphEnsemble
from softscore.features.graph.referral_history import ReferralHistory
from softscore.metrics.confidence_intervals import draw_bootstrap_counts
from softscore.metrics.logistic import fit_logistic
from softscore.model.ensemble.stacked_model import StackedModel
from softscore.model.recipe import load_recipe
from softscore.model.training_data_hash import compute_loan_hashes
from softscore.money.annuity import compute_irr
from softscore.signals import Signal, TrainingData
from softscore.signals.similarity import SimilaritySignal
from softscore.signals.trees import TreeSignal
from softscore.studies.context import StudyContext, check_study_sample, run_cached
from softscore.training.experiment import Experiment
from softscore.training.training_dataset import TrainingDataset
from softscore.utils.progress import ProgressCallback

SEED = 0
LOGISTIC_MODEL = "logistic regression"
TREE_MODEL = "boosted trees"
_INNER_FOLD_COUNT = 5
_APPROVAL_RATE = 0.8
_MIN_LOANS_WITH_CASH_FLOWS = 200


class _CashFlowSample(NamedTuple):
    """The test loans whose cash flows are complete.

    Attributes:
        test_indices: Their indices among the test loans.
        cash_flows: Shape (loan, month).
        bootstrap_counts: Shape (resample, loan). The first resample has each loan once.
    """

    test_indices: Ints
    cash_flows: Floats
    bootstrap_counts: Floats


@dataclass(frozen=True)
class PlatformExperiment:
    """A platform's loans, without texts or leaking columns, split into training and test rows."""

    dataset: TrainingDataset
    train_rows: Ints
    test_rows: Ints

    @classmethod
    def from_context(cls, context: StudyContext) -> Self:
        """Split out of time if the tape allows it, and otherwise test on a random third."""
        recipe = load_recipe("network").model_copy(update={"split": SplitOptions(folds=3)})
        dataset = context.build_dataset(recipe)
        check_study_sample(dataset.labels, "an outcome")
        dataset = dataset.drop_columns(dict.fromkeys(dataset.loans.texts, "a text"))
        experiment = Experiment(recipe, dataset, ProgressCallback())
        train_rows, test_rows = experiment.choose_split().partitions[0]
        return cls(experiment.drop_leaking_columns(train_rows).dataset, train_rows, test_rows)

    @property
    def test_events(self) -> Ints:
        return self.dataset.labels[self.test_rows]

    @cached_property
    def unconstrained_loans(self) -> Loans:
        """The fields without their monotone constraints, so that a graph uses all of them."""
        fields = tuple(
            field.model_copy(update={"monotone_constraint": 0})
            for field in self.dataset.loans.fields
        )
        return Loans(fields, self.dataset.loans.values, {})

    @cached_property
    def training_data(self) -> TrainingData:
        """The unweighted training rows, in folds that are periods if the tape has an order."""
        target = self.dataset.target.take(self.train_rows)
        group_ids = self.dataset.group_ids[self.train_rows]
        fold_ids = assign_folds(target.event, group_ids, _INNER_FOLD_COUNT, SEED)
        if self.dataset.time_order is not None:
            time_order = self.dataset.time_order[self.train_rows]
            fold_ids = assign_time_folds(time_order, group_ids, _INNER_FOLD_COUNT, fold_ids)
        training_data = TrainingData.create_unweighted(self.train_rows, target, SEED)
        return replace(training_data, fold_ids=fold_ids)

    @property
    def has_cash_flows(self) -> bool:
        return self._cash_flow_sample is not None

    def fit_graph_ensemble(self, signal: SimilaritySignal) -> tuple[GraphEnsemble, Floats]:
        """Fit the signal's graphs on the training rows, and return the test loans' features too."""
        loans = self.unconstrained_loans
        events = self.training_data.labels
        ensemble = GraphEnsemble.fit(loans, self.train_rows, events, signal, SEED)
        return ensemble, ensemble.compute_features(ensemble.assign_bins(loans, self.test_rows))

    def compute_graph_features(self, signal: SimilaritySignal) -> tuple[Floats, float | None]:
        """Return every loan's graph features, and the alpha of a threshold graph.

        A training loan's features are out of fold. A test loan's come from all training loans.
        """

        def fit_and_compute() -> dict[str, Floats]:
            tuned_signal, out_of_fold = signal.prefit(self.unconstrained_loans, self.training_data)
            _, test_features = self.fit_graph_ensemble(tuned_signal)
            features = out_of_fold.features
            features[self.test_rows] = test_features.mean(axis=1)
            return {"features": features.round(5), "alpha": np.array(tuned_signal.alpha or 0)}

        cached = run_cached(
            fit_and_compute,
            signal.model_dump(mode="json"),
            compute_loan_hashes(self.unconstrained_loans, self.dataset.labels),
            self.train_rows,
            self.training_data.fold_ids,
        )
        return cached["features"], cached["alpha"] or None

    def compute_referral_features(self) -> Floats | None:
        """Return every loan's referral features, or None if the tape names no referrers."""
        referrals = self.dataset.loans.referrals
        if referrals is None:
            return None
        history = ReferralHistory.fit(referrals[self.train_rows], self.training_data.labels)
        return np.log1p(history.count_prior_events(referrals))

    def predict_test_log_odds(self, extra_features: Floats) -> dict[str, Floats]:
        """Fit both base models on the fields and `extra_features`, which may have no columns."""
        extra_fields = tuple(
            FieldSpec(key=str(index), name=str(index), kind="number")
            for index in range(extra_features.shape[1])
        )
        values = np.hstack([self.unconstrained_loans.values, extra_features], dtype=np.float32)
        loans = Loans(self.unconstrained_loans.fields + extra_fields, values, {})
        tree_signal = TreeSignal()
        trees = tree_signal.load(tree_signal.fit(loans, self.training_data).to_arrays())
        design = _build_design_matrix(loans, self.train_rows)
        _, coefficients = fit_logistic(
            design[self.train_rows],
            self.training_data.labels,
            self.training_data.sample_weight,
            column_std=1.0,
        )
        return {
            LOGISTIC_MODEL: design[self.test_rows] @ coefficients,
            TREE_MODEL: trees.score(loans, self.test_rows).log_odds,
        }

    def fit_stacked_model(self, signals: tuple[Signal, ...], loans: Loans) -> StackedModel:
        """Fit `signals` on the training rows of `loans` as `train` does, with forward selection."""
        recipe = load_recipe("network").model_copy(update={"signals": signals})
        experiment = Experiment(recipe, replace(self.dataset, loans=loans), ProgressCallback())
        return experiment.fit_ensemble(self.train_rows, "").stacked_model

    def compute_portfolio_returns(self, test_log_odds: Floats) -> Floats:
        """Return the pooled annual IRR of the safest 80% of the test loans. Needs `has_cash_flows`.

        The first element is the observed return, and the others are its bootstrap replicates.
        """
        sample = self._cash_flow_sample
        assert sample is not None
        approved_count = int(_APPROVAL_RATE * len(sample.test_indices))
        approved = np.argsort(test_log_odds[sample.test_indices], kind="stable")[:approved_count]
        pooled_cash_flows = sample.bootstrap_counts[:, approved] @ sample.cash_flows[approved]
        return compute_irr(pooled_cash_flows.astype(np.float64))

    @cached_property
    def _cash_flow_sample(self) -> _CashFlowSample | None:
        test_columns = self.dataset.auxiliary_columns.take(self.test_rows)
        terms = test_columns.terms
        payments = test_columns.cash_flows
        if not (terms and payments):
            return None
        indices = np.flatnonzero(payments.get_complete_mask(terms))
        if len(indices) < _MIN_LOANS_WITH_CASH_FLOWS:
            return None
        cash_flows = payments.take(indices).compute_cash_flows(terms.take(indices))
        bootstrap_counts = draw_bootstrap_counts(len(indices), SEED)
        return _CashFlowSample(indices, cash_flows.astype(np.float32), bootstrap_counts)


def _build_design_matrix(loans: Loans, train_rows: Ints) -> Floats:
    """Standardize numbers, one-hot encode categories, and add indicators of missing values."""
    columns = []
    for field, raw_values in zip(loans.fields, loans.values.T, strict=True):
        if field.kind == "category":
            for level_index in range(len(field.levels)):
                columns.append((raw_values == level_index).astype(np.float64))
            continue
        values = mask_sentinels(field, raw_values).astype(np.float64)
        train_values = values[train_rows][~np.isnan(values[train_rows])]
        if len(train_values) and np.ptp(train_values):
            values = values.clip(train_values.min(), train_values.max())
            columns.append(np.nan_to_num((values - train_values.mean()) / train_values.std()))
        if len(train_values) < len(train_rows):
            columns.append(np.isnan(values).astype(np.float64))
    return np.column_stack(columns)
