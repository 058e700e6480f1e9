"""LendNova's study: six versions of a story encoder, against two baselines and a bureau score."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from softscore.arrays import Floats, Ints
from softscore.data.dataset.splitting import assign_folds
from softscore.data.tape.credit_files import CreditFiles
from softscore.evaluation.performance import compute_auc_if_estimable
from softscore.features.bureau.tokenizer_extension import extend_tokenizer, render_encoder_inputs
from softscore.features.neural.checkpoints import Checkpoint
from softscore.features.text.token_encoding import SubwordTokenizer
from softscore.metrics.psi import compute_psi_terms
from softscore.metrics.ranking import compare_aucs, compute_auc
from softscore.model.recipe import load_recipe
from softscore.reporting.formatting import format_difference, format_estimate
from softscore.signals.story_encoder import StoryEncoderSignal
from softscore.studies.context import StudyContext, check_study_sample
from softscore.studies.credit_story_models import (
    SEED,
    CreditStorySplit,
    build_encoder_signal,
    fit_predict_aggregates,
    fit_predict_version,
    split_home_credit_segment,
)
from softscore.studies.results import StudyResults, TableRows
from softscore.training.experiment import Experiment
from softscore.training.training_dataset import TrainingDataset
from softscore.utils.progress import ProgressCallback


class _Version(NamedTuple):
    """How one of the paper's versions differs from its last."""

    signal_overrides: dict[str, Any]
    min_default_rate: float = 0


class _TokenCounts(NamedTuple):
    """One tokenizer's results, in the order of the table's columns."""

    added_token_count: int
    tokens_per_entry: float
    saved_fraction: float


_MODEL_PER_SEGMENT = {"hidden": 0, "imbalance": "none", "temporal": False}
_FINAL_VERSION = "6. Temporal vector"
_VERSIONS = {
    "1. A classifier for each segment, and a vote": _Version(
        _MODEL_PER_SEGMENT | {"vocabulary": False, "terse": False}
    ),
    "2. Credit vocabulary": _Version(_MODEL_PER_SEGMENT | {"terse": False}),
    "3. Defaults oversampled to 30%": _Version(_MODEL_PER_SEGMENT | {"terse": False}, 0.3),
    "4. Terse tokens, and 10% defaults": _Version(_MODEL_PER_SEGMENT, 0.1),
    "5. Embeddings joined in an MLP": _Version({"temporal": False}),
    _FINAL_VERSION: _Version({}),
}
_FAST_SIGNAL = "The fast signal"
_AGGREGATES = "Aggregates in boosted trees"
_EXTENDED_TOKENIZER = "With the vocabulary"
_TERSE_TOKENIZER = "And terse"
_FOLD_COUNT = 5


@dataclass(frozen=True)
class _Baselines:
    """The two models that need no encoder.

    Attributes:
        experiment: The recipe `bureau-only`, on the layout's own segments.
        dataset: The same loans in the study's segments, for the aggregates.
    """

    experiment: Experiment
    dataset: TrainingDataset

    def fit_predict(self, train_rows: Ints) -> dict[str, Floats]:
        """Fit both models on `train_rows`, and return every loan's log-odds by row label."""
        stacked_model = self.experiment.fit_ensemble(train_rows, "").stacked_model
        fast_log_odds = stacked_model.score(self.experiment.dataset.loans).fused.log_odds
        aggregate_log_odds = fit_predict_aggregates(
            self.dataset.loans.records, train_rows, self.dataset.labels
        )
        return {_AGGREGATES: aggregate_log_odds, _FAST_SIGNAL: fast_log_odds}

    def predict_out_of_fold(self) -> dict[str, Floats]:
        fold_ids = assign_folds(self.dataset.labels, self.dataset.group_ids, _FOLD_COUNT, SEED)
        out_of_fold: dict[str, Floats] = {
            name: np.zeros(len(fold_ids)) for name in (_AGGREGATES, _FAST_SIGNAL)
        }
        for fold_id in range(_FOLD_COUNT):
            is_test = fold_ids == fold_id
            for name, log_odds in self.fit_predict(np.flatnonzero(~is_test)).items():
                out_of_fold[name][is_test] = log_odds[is_test]
        return out_of_fold


def run_study(context: StudyContext) -> StudyResults:
    recipe = load_recipe("bureau-only")
    experiment = Experiment(recipe, context.build_dataset(recipe), ProgressCallback())
    dataset = split_home_credit_segment(context).build_dataset(recipe)
    events = dataset.labels
    check_study_sample(events, "an outcome")
    split = CreditStorySplit.from_dataset(dataset)
    signal = build_encoder_signal(context.budget)

    context.progress.add_steps(len(_VERSIONS) + 2)
    risk_scores = {}
    for name, version in _VERSIONS.items():
        context.progress.start_step(f"Version {name}")
        version_signal = signal.model_copy(update=version.signal_overrides)
        risk_scores[name] = fit_predict_version(
            version_signal, version.min_default_rate, dataset, split
        )
    context.progress.start_step("Fitting the fast signal and the aggregates")
    baselines = _Baselines(experiment, dataset)
    risk_scores |= baselines.fit_predict(split.train_rows)
    context.progress.start_step("Cross-validating the fast signal and the aggregates")
    out_of_fold_scores = baselines.predict_out_of_fold()

    no_benchmark = np.full(len(events), np.nan)
    benchmark = next(iter(dataset.auxiliary_columns.benchmarks.values()), no_benchmark)
    token_counts = _count_tokens(signal, dataset.loans.records)
    all_rows = np.arange(len(events))
    return StudyResults(
        findings=_describe_findings(events, split, risk_scores, out_of_fold_scores, token_counts),
        budget_notes=_describe_budget(signal, dataset.loans.records),
        tables={
            "versions": _tabulate_aucs(events, risk_scores, benchmark, split.test_rows),
            "crossed": _tabulate_aucs(events, out_of_fold_scores, benchmark, all_rows),
            "tokens": {name: list(counts) for name, counts in token_counts.items()},
            **_tabulate_stability(events, risk_scores[_FINAL_VERSION], split),
        },
    )


def _tabulate_aucs(
    events: Ints, scores_by_model: dict[str, Floats], benchmark: Floats, rows: Ints
) -> TableRows:
    """Give each model's AUC on `rows`, and compare it with `benchmark` where that is not NaN."""
    benchmark_rows = rows[~np.isnan(benchmark[rows])]
    benchmark_auc = compute_auc_if_estimable(events[benchmark_rows], benchmark[benchmark_rows])
    table: TableRows = {}
    for name, scores in scores_by_model.items():
        table[name] = [compute_auc_if_estimable(events[rows], scores[rows])]
        model_auc = compute_auc_if_estimable(events[benchmark_rows], scores[benchmark_rows])
        if model_auc and benchmark_auc:
            relative_shortfall = 1 - model_auc.value / benchmark_auc.value
            table[name] += [model_auc.value, benchmark_auc.value, relative_shortfall]
    return table


def _tabulate_stability(
    events: Ints, scores: Floats, split: CreditStorySplit
) -> dict[str, TableRows]:
    """Return the tables `splits` and `deciles`, which compare each sample with the training one."""
    decile_edges = np.quantile(scores[split.train_rows], np.arange(1, 10) / 10)
    deciles = np.digitize(scores, decile_edges)

    def count_by_decile(rows: Ints) -> Floats:
        return np.bincount(deciles[rows], minlength=10).astype(np.float64)

    train_counts = count_by_decile(split.train_rows)
    sample_table: TableRows = {}
    decile_table: TableRows = {str(decile): [] for decile in range(1, 11)}
    for sample_name, rows in split.rows_by_sample.items():
        counts = count_by_decile(rows)
        sample_table[sample_name] = [
            len(rows),
            events[rows].mean(),
            compute_auc_if_estimable(events[rows], scores[rows]),
            compute_psi_terms(train_counts, counts).sum(),
        ]
        for cells, fraction in zip(decile_table.values(), counts / counts.sum(), strict=True):
            cells.append(fraction)
    return {"splits": sample_table, "deciles": decile_table}


def _count_tokens(signal: StoryEncoderSignal, credit_files: CreditFiles) -> dict[str, _TokenCounts]:
    """Measure how much the credit vocabulary, and then terse stories, shorten each entry."""
    checkpoint = Checkpoint.resolve(signal.encoder, signal.revision)
    base_tokenizer = checkpoint.load_subword_tokenizer(signal.max_tokens)
    segments = [records.segment for records in credit_files.values()]

    def compute_mean_length(tokenizer: SubwordTokenizer, terse: bool) -> float:
        texts = []
        for records in credit_files.values():
            texts += render_encoder_inputs(records.segment, records.values, terse)
        return float(tokenizer.encode(texts).lengths.mean())

    base_length = compute_mean_length(base_tokenizer, terse=False)
    counts = {"The encoder's own": _TokenCounts(0, base_length, 0.0)}
    for name, terse in ((_EXTENDED_TOKENIZER, False), (_TERSE_TOKENIZER, True)):
        tokenizer, added_tokens = extend_tokenizer(base_tokenizer, segments, terse)
        mean_length = compute_mean_length(tokenizer, terse)
        counts[name] = _TokenCounts(len(added_tokens), mean_length, 1 - mean_length / base_length)
    return counts


def _describe_findings(
    events: Ints,
    split: CreditStorySplit,
    risk_scores: dict[str, Floats],
    out_of_fold_scores: dict[str, Floats],
    token_counts: dict[str, _TokenCounts],
) -> list[str]:
    sample_sizes = [f"{name}: {len(rows):,} loans" for name, rows in split.rows_by_sample.items()]
    test_events = events[split.test_rows]
    final_scores = risk_scores[_FINAL_VERSION][split.test_rows]
    fast_scores = risk_scores[_FAST_SIGNAL][split.test_rows]
    final_auc = compute_auc(test_events, final_scores)
    fast_gain = compare_aucs(test_events, fast_scores, final_scores).gain
    return [
        f"{'; '.join(sample_sizes)}.",
        f"On the test sample, version 6 has an AUC of {format_estimate(final_auc)}. The fast "
        f"signal's AUC minus that of version 6 is {format_difference(fast_gain)}.",
        "Cross-validated on all the loans, the AUC is "
        f"{compute_auc(events, out_of_fold_scores[_FAST_SIGNAL]).value:.3f} for the fast signal "
        f"and {compute_auc(events, out_of_fold_scores[_AGGREGATES]).value:.3f} for the aggregates.",
        f"The credit vocabulary saves {token_counts[_EXTENDED_TOKENIZER].saved_fraction:.0%} of "
        f"the tokens, or {token_counts[_TERSE_TOKENIZER].saved_fraction:.0%} with terse stories.",
    ]


def _describe_budget(signal: StoryEncoderSignal, credit_files: CreditFiles) -> list[str]:
    return [
        f"The encoder is {signal.encoder}, revision {signal.revision}.",
        f"The maximum number of epochs is {signal.epochs}, and the learning rate is "
        f"{signal.learning_rate:g}.",
        "There is one seed and no hyperparameter search. Each network keeps its best epoch on the "
        "validation sample.",
        f"Segments: {', '.join(credit_files)}.",
    ]
