"""The cross-validated fits of the BERT-score study: the text model, and XGBoost on top of it."""

from dataclasses import dataclass

import numpy as np

from softscore.arrays import Floats, Ints, Mask
from softscore.data.dataset.target import Target
from softscore.signals import TrainingData
from softscore.signals.boosting_deep import BoostingSearch, DeepTreeEnsemble
from softscore.signals.transformer import TransformerInputs, TransformerSignal
from softscore.studies.context import StudyContext, run_cached
from softscore.studies.descriptive_statistics import Columns, to_model_inputs

FOLD_COUNT = 5
SEED = 0


@dataclass(frozen=True)
class BertFold:
    """The text model of one outer fold.

    Attributes:
        signal: The signal with the head configuration that won this fold's search.
        scores: A probability for every loan, which depends neither on that loan's outcome nor on
            any outcome in this fold.
    """

    signal: TransformerSignal
    scores: Floats


@dataclass(frozen=True)
class CrossValidation:
    """The loans that have a description, in `FOLD_COUNT` folds.

    Attributes:
        context: Supplies the budget and the progress callback.
        target: The outcome of each loan.
        fold_ids: The fold of each loan.
    """

    context: StudyContext
    target: Target
    fold_ids: Ints

    def fit_bert_fold(
        self, signal: TransformerSignal, texts: TransformerInputs, fold_id: int
    ) -> BertFold:
        """Search for the best head without the fold `fold_id`, and score every loan with it.

        The fold's loans are scored by a fit on all other loans. Those other loans are split into
        two halves, and each half is scored by a fit on the other.
        """
        self.context.progress.start_step(f"BERT, fold {fold_id}")
        train_rows = np.flatnonzero(self.fold_ids != fold_id)
        test_rows = np.flatnonzero(self.fold_ids == fold_id)
        training_data = TrainingData.create_unweighted(
            train_rows, self.target.take(train_rows), SEED
        )
        best_signal = signal.with_best_params(signal.run_search(texts, training_data))

        def compute_scores() -> dict[str, Floats]:
            is_first_half = (self.fold_ids[train_rows] - fold_id) % FOLD_COUNT % 2 == 0
            scores = np.empty(len(self.target))
            for fit_data, scored_rows in (
                (training_data, test_rows),
                (training_data.take(is_first_half), train_rows[~is_first_half]),
                (training_data.take(~is_first_half), train_rows[is_first_half]),
            ):
                scores[scored_rows] = best_signal.fit_predict_probabilities(
                    texts, fit_data, scored_rows
                )
            return {"scores": scores}

        fit_key = best_signal.compute_cache_key(texts, training_data)
        return BertFold(best_signal, run_cached(compute_scores, fit_key, self.fold_ids)["scores"])

    def predict_by_paper_protocol(self, input_set_name: str, columns: Columns) -> Floats:
        """Return XGBoost's out-of-fold log-odds, from the same folds on which it was tuned."""
        self.context.progress.start_step(f"XGBoost: {input_set_name}")
        search = self._make_search(columns, slice(None))
        best_params = search.find_best_params(self.context.budget.genetic_search)
        return search.predict_out_of_fold(best_params)

    def predict_nested(self, input_set_name: str, columns_by_fold: list[Columns]) -> Floats:
        """Return each fold's log-odds from a search and a fit that used none of its outcomes."""
        log_odds = np.empty(len(self.target))
        for fold_id, columns in enumerate(columns_by_fold):
            self.context.progress.start_step(f"Nested, fold {fold_id}: {input_set_name}")
            is_test = self.fold_ids == fold_id
            trees = self.fit_tuned_trees(columns, ~is_test)
            _, inputs = to_model_inputs(columns)
            log_odds[is_test] = trees.score(inputs[is_test]).log_odds + trees.mean_log_odds
        return log_odds

    def fit_tuned_trees(
        self, columns: Columns, rows: Mask | slice = slice(None)
    ) -> DeepTreeEnsemble:
        """Tune XGBoost by genetic search on `rows`, and refit it on all of them."""
        search = self._make_search(columns, rows)
        best_params = search.find_best_params(self.context.budget.genetic_search)
        return search.fit_trees(best_params, np.ones(len(search.fold_ids), dtype=bool))

    def _make_search(self, columns: Columns, rows: Mask | slice) -> BoostingSearch:
        fields, inputs = to_model_inputs(columns)
        events = self.target.event[rows]
        sample_weight = np.ones(len(events))
        return BoostingSearch(
            fields, inputs[rows], events, sample_weight, self.fold_ids[rows], SEED
        )
