"""The study `text-ladder`: every kind of text signal, on one column and one out-of-time split."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from softscore.arrays import Floats, Ints
from softscore.errors import Option, SoftscoreError
from softscore.evaluation.data_summary import summarize_split
from softscore.metrics.confidence_intervals import Estimate
from softscore.metrics.ranking import compare_aucs, compute_auc
from softscore.model.ensemble.forward_selection import FitResult
from softscore.model.ensemble.meta_training import fit_meta_learner
from softscore.model.recipe import Recipe, load_recipe
from softscore.model.training_data_hash import compute_loan_hashes
from softscore.reporting.formatting import format_estimate
from softscore.reporting.narrative import describe_test_sample
from softscore.signals import Signal, TextSignal
from softscore.signals.student import StudentSignal
from softscore.signals.style import StyleSignal
from softscore.signals.transformer import TransformerSignal
from softscore.studies.context import StudyBudget, StudyContext, check_study_sample, run_cached
from softscore.studies.results import StudyResults
from softscore.training.experiment import Experiment, get_leakage_test_rows
from softscore.training.training_dataset import TrainingDataset
from softscore.utils.config import read_toml
from softscore.utils.parallel import get_thread_count
from softscore.utils.progress import ProgressCallback

_SIGNALS_FILE = Path(__file__).with_suffix(".toml")
_FILE_KEYS_BY_OPTION = {"glove": "file", "dictionary": "dictionary"}
"""For each option of the study that names a file, the signal key that receives its path."""
_WARM_UP_LOANS = 100


@dataclass(frozen=True)
class _TextFit:
    """The log-odds of fitted text signals, with a column for each signal, and their cost."""

    out_of_fold_log_odds: Floats
    test_log_odds: Floats
    training_seconds: float
    texts_per_second: float


class _SignalMetrics(NamedTuple):
    """One signal's results, in the order of the table's columns."""

    out_of_fold_auc: float
    test_auc: Estimate
    gain_over_fields: Estimate
    gain_over_ngrams: Estimate
    training_seconds: float
    texts_per_second: int


@dataclass(frozen=True)
class _OutOfTimeExperiment:
    """A dataset with one text column, split into earlier training rows and later test rows."""

    recipe: Recipe
    dataset: TrainingDataset
    train_rows: Ints
    test_rows: Ints

    def fit_signals(self, signals: Sequence[Signal]) -> FitResult:
        """Fit `signals` on the training rows. Forward selection drops none of them."""
        fusion_options = self.recipe.fusion.model_copy(update={"min_gain": -np.inf})
        recipe = self.recipe.model_copy(update={"signals": signals, "fusion": fusion_options})
        experiment = Experiment(recipe, self.dataset, ProgressCallback())
        return experiment.fit_ensemble(self.train_rows, "")

    def fit_text_signals(self, signals: Sequence[Signal], *cache_key_parts: Any) -> _TextFit:
        """Fit and time `signals`, or read the result from the cache.

        Args:
            signals: The text signals to fit.
            *cache_key_parts: Anything on which the result depends, besides `signals` and the loans.
        """

        def fit_and_time() -> dict[str, Any]:
            start_time = time.perf_counter()
            fit_result = self.fit_signals(signals)
            training_seconds = time.perf_counter() - start_time
            test_loans = self.dataset.loans.take(self.test_rows)
            fit_result.stacked_model.score(test_loans.take(slice(_WARM_UP_LOANS)))
            start_time = time.perf_counter()
            test_log_odds = fit_result.stacked_model.score(test_loans).signal_log_odds
            scoring_seconds = time.perf_counter() - start_time
            return {
                "inner": fit_result.signal_log_odds,
                "test": test_log_odds,
                "seconds": training_seconds,
                "speed": test_loans.get_has_text_mask().sum() / scoring_seconds,
            }

        cached = run_cached(
            fit_and_time,
            [signal.model_dump(mode="json") for signal in signals],
            compute_loan_hashes(self.dataset.loans, self.dataset.labels),
            self.train_rows,
            self.test_rows,
            *cache_key_parts,
        )
        return _TextFit(cached["inner"], cached["test"], cached["seconds"], cached["speed"])

    def with_unredacted_text(self, context: StudyContext) -> _OutOfTimeExperiment:
        """Restore the text's punctuation and listed words, which readability formulas need."""
        unredacted_texts = context.build_unredacted_dataset(keep_punctuation=True).loans.texts
        texts = {key: unredacted_texts[key] for key in self.dataset.loans.texts}
        text_options = self.recipe.text.model_copy(update={"punctuation": True})
        return replace(
            self,
            recipe=self.recipe.model_copy(update={"text": text_options}),
            dataset=replace(self.dataset, loans=replace(self.dataset.loans, texts=texts)),
        )


class _Baselines:
    """The two models with which each signal is compared: fields, and fields with n-grams."""

    def __init__(self, experiment: _OutOfTimeExperiment) -> None:
        self._experiment = experiment
        self._field_fit = experiment.fit_signals(load_recipe("fields").signals)
        self._test_loans = experiment.dataset.loans.take(experiment.test_rows)
        self._field_log_odds = self._field_fit.stacked_model.score(self._test_loans).signal_log_odds
        self._ngram_fit = experiment.fit_text_signals(
            [signal for signal in experiment.recipe.signals if isinstance(signal, TextSignal)]
        )
        self.log_odds_of_fields = self._stack_with_fields()
        self.log_odds_with_ngrams = self._stack_with_fields(self._ngram_fit)

    def evaluate_text_fit(self, text_fit: _TextFit) -> _SignalMetrics:
        """Evaluate one signal alone on the loans with a text, and on top of each baseline."""
        dataset = self._experiment.dataset
        train_rows = self._experiment.train_rows
        test_rows = self._experiment.test_rows
        has_text = dataset.loans.get_has_text_mask()

        def compute_text_auc(rows: Ints, log_odds: Floats) -> Estimate:
            return compute_auc(dataset.labels[rows][has_text[rows]], log_odds[has_text[rows], 0])

        test_events = dataset.labels[test_rows]
        with_fields = self._stack_with_fields(text_fit)
        with_ngrams = self._stack_with_fields(self._ngram_fit, text_fit)
        return _SignalMetrics(
            out_of_fold_auc=compute_text_auc(train_rows, text_fit.out_of_fold_log_odds).value,
            test_auc=compute_text_auc(test_rows, text_fit.test_log_odds),
            gain_over_fields=compare_aucs(test_events, with_fields, self.log_odds_of_fields).gain,
            gain_over_ngrams=compare_aucs(test_events, with_ngrams, self.log_odds_with_ngrams).gain,
            training_seconds=text_fit.training_seconds,
            texts_per_second=round(text_fit.texts_per_second),
        )

    def _stack_with_fields(self, *text_fits: _TextFit) -> Floats:
        """Fit the meta-learner on the fields and `text_fits`, and return the test log-odds."""
        train_columns = np.column_stack(
            [self._field_fit.signal_log_odds, *(fit.out_of_fold_log_odds for fit in text_fits)]
        )
        test_columns = np.column_stack(
            [self._field_log_odds, *(fit.test_log_odds for fit in text_fits)]
        )
        is_text = np.arange(train_columns.shape[1]) >= self._field_log_odds.shape[1]
        options = self._experiment.recipe.fusion
        meta_learner, _ = fit_meta_learner(
            train_columns, is_text, self._field_fit.meta_training_data, options
        )
        return meta_learner.combine_signals(test_columns, self._test_loans.values).log_odds


def run_study(context: StudyContext) -> StudyResults:
    experiment, sample_description = _prepare_experiment(context)
    signals, skipped_notes = _load_signals(context.budget)
    context.progress.add_steps(len(signals) + 1)
    context.progress.start_step("Fields and n-grams")
    baselines = _Baselines(experiment)
    metrics_by_signal = {}
    for name, signal in signals.items():
        context.progress.start_step(name)
        signal_experiment = experiment
        if isinstance(signal, StyleSignal) and "readability" in signal.measures:
            signal_experiment = experiment.with_unredacted_text(context)
        text_fit = signal_experiment.fit_text_signals([signal], _list_file_mtimes(signal))
        metrics_by_signal[name] = baselines.evaluate_text_fit(text_fit)
    test_events = experiment.dataset.labels[experiment.test_rows]
    return StudyResults(
        findings=[
            sample_description,
            *_describe_results(test_events, baselines, metrics_by_signal),
        ],
        budget_notes=[*_describe_budget(list(signals.values())), *skipped_notes],
        tables={"ladder": {name: list(metrics) for name, metrics in metrics_by_signal.items()}},
    )


def _prepare_experiment(context: StudyContext) -> tuple[_OutOfTimeExperiment, str]:
    """Split the tape and keep its longest text column. Also return a description of the sample."""
    recipe = load_recipe("default")
    experiment = Experiment(recipe, context.build_dataset(recipe), context.progress)
    split = experiment.choose_split()
    leakage_test_rows = get_leakage_test_rows(split, len(experiment.dataset.target))
    dataset = experiment.drop_leaking_columns(leakage_test_rows).dataset
    if split.method != "out of time" or not dataset.loans.texts or not dataset.loans.fields:
        raise SoftscoreError(
            "This study needs fields, a text column and decision dates.",
            hint=t"Name the columns with {Option('text')} and {Option('date')}.",
        )
    text_key = dataset.loans.find_longest_text_key()
    other_text_keys = dataset.loans.texts.keys() - {text_key}
    dataset = dataset.drop_columns(dict.fromkeys(other_text_keys, "not studied"))
    train_rows, test_rows = split.partitions[0]
    test_rows_with_text = test_rows[dataset.loans.get_has_text_mask()[test_rows]]
    check_study_sample(dataset.labels[test_rows_with_text], "a text in the test sample")
    description = (
        f"The text column is {dataset.headers[text_key]}. "
        f"{describe_test_sample(summarize_split(split), len(test_rows))} "
        f"{len(test_rows_with_text):,} of the test loans have a text."
    )
    return _OutOfTimeExperiment(recipe, dataset, train_rows, test_rows), description


def _load_signals(budget: StudyBudget) -> tuple[dict[str, Signal], list[str]]:
    """Return the signals by row label, and a note for each file option that was not given."""
    signals: dict[str, Signal] = {}
    skipped_notes = {}
    for name, signal_config in read_toml(_SIGNALS_FILE).items():
        option_name = signal_config.pop("needs", None)
        if option_name:
            path = getattr(budget, option_name)
            if path is None:
                skipped_notes[option_name] = f"The signals that need --{option_name} were not run."
                continue
            if not path.is_file():
                raise SoftscoreError(t"{Option(option_name)} is {path}, which is not a file.")
            signal_config[_FILE_KEYS_BY_OPTION[option_name]] = str(path)
        signals[name] = budget.apply_to_signal(load_recipe({"signals": [signal_config]}).signals[0])
    return signals, list(skipped_notes.values())


def _list_file_mtimes(signal: Signal) -> list[float]:
    """Return the modification time of each file that `signal` reads, for its cache key."""
    paths = [getattr(signal, key, None) for key in _FILE_KEYS_BY_OPTION.values()]
    return [Path(path).stat().st_mtime for path in paths if path]


def _describe_results(
    test_events: Ints, baselines: _Baselines, metrics_by_signal: dict[str, _SignalMetrics]
) -> list[str]:
    field_auc = compute_auc(test_events, baselines.log_odds_of_fields).value
    ngram_auc = compute_auc(test_events, baselines.log_odds_with_ngrams).value
    best_name = max(metrics_by_signal, key=lambda name: metrics_by_signal[name].out_of_fold_auc)
    significant_names = [
        name for name, metrics in metrics_by_signal.items() if metrics.gain_over_ngrams.low > 0
    ]
    return [
        f"The test AUC is {field_auc:.4f} with the fields alone, and {ngram_auc:.4f} with this "
        "column's n-grams as well.",
        f'The signal with the best out-of-fold AUC is "{best_name}". Alone, its test AUC is '
        f"{format_estimate(metrics_by_signal[best_name].test_auc)}.",
        "Signals that raise the AUC of the fields and n-grams, with a 95% interval above 0: "
        f"{'; '.join(significant_names) or 'none'}.",
    ]


def _describe_budget(signals: list[Signal]) -> list[str]:
    encoder_signals = [signal for signal in signals if isinstance(signal, TransformerSignal)]
    encoder_signals += [signal.teacher for signal in signals if isinstance(signal, StudentSignal)]
    encoders = {f"{signal.encoder}, revision {signal.revision}" for signal in encoder_signals}
    max_epochs = max(signal.epochs for signal in encoder_signals if signal.tune == "all")
    return [
        f"There is no hyperparameter search. Times are on {get_thread_count()} cores.",
        f"The maximum number of epochs for a fully fine-tuned encoder is {max_epochs}.",
        f"Encoders: {'; '.join(sorted(encoders))}.",
    ]
