"""The fusion paper's study: five text models, three sets of fields, and their 15 late fusions."""

from dataclasses import replace

import numpy as np

from softscore.arrays import Floats
from softscore.metrics.confidence_intervals import Estimate
from softscore.metrics.ranking import compare_aucs
from softscore.reporting.formatting import format_difference, format_estimate
from softscore.signals.neural_base import NeuralTextSignal
from softscore.signals.transformer import TransformerSignal
from softscore.studies.context import DESCRIPTION_KEY, StudyContext, check_study_sample
from softscore.studies.feature_engineering import FICO_KEY, build_paper_fields
from softscore.studies.fusion_protocol import (
    FusionSplit,
    HoldoutMetrics,
    TunedTextModel,
    tune_text_model,
)
from softscore.studies.results import StudyResults, TableRows

_RECIPES_BY_MODEL = {
    "Average embedding": "fusion-average",
    "CNN": "fusion-cnn",
    "BiGRU": "fusion-bigru",
    "CNN-RNN": "fusion-cnn-rnn",
    "DistilBERT": "fusion-distilbert",
}
_ALL_FIELDS = "All fields"
_MIN_WORD_COUNT = 40
_CURRENCY_WORDS = {"$": " dollar ", "\u20ac": " euro ", "\u00a3": " pound "}

_Fusions = dict[str, tuple[HoldoutMetrics, Estimate]]
"""By row label: a fusion's metrics, and its AUC minus that of the same fit without the text."""


def run_study(context: StudyContext) -> StudyResults:
    dataset = _replace_currency_symbols(context).build_unredacted_dataset(keep_punctuation=False)
    word_counts = dataset.loans.texts[DESCRIPTION_KEY].str.count_matches(" ").to_numpy() + 1
    rows = np.flatnonzero(word_counts >= _MIN_WORD_COUNT)
    loans = dataset.loans.take(rows)
    target = dataset.target.take(rows)
    check_study_sample(target.event, f"a description of {_MIN_WORD_COUNT} words")
    split = FusionSplit.from_target(target, dataset.group_ids[rows])
    fields = build_paper_fields(context, rows, split.train_rows)
    field_sets = {
        "FICO only": [fields[FICO_KEY]],
        "No FICO": [column for name, column in fields.items() if name != FICO_KEY],
        _ALL_FIELDS: list(fields.values()),
    }
    signals = {
        model_name: context.load_description_signal(recipe_name, loans)
        for model_name, recipe_name in _RECIPES_BY_MODEL.items()
    }
    context.progress.add_steps(len(signals))
    text_models = {}
    for model_name, signal in signals.items():
        context.progress.start_step(model_name)
        text_models[model_name] = tune_text_model(signal, loans, split, context.budget)

    single_models = _evaluate_single_models(split, field_sets, text_models)
    fusions = _evaluate_fusions(split, field_sets, text_models)
    best_model_name = max(text_models, key=lambda name: text_models[name].validation_auc)
    return StudyResults(
        findings=[
            _describe_sample(split, len(fields)),
            *_describe_best_model(best_model_name, single_models, fusions),
        ],
        budget_notes=_describe_budget(signals),
        tables={
            "alone": {name: list(metrics) for name, metrics in single_models.items()},
            "fusions": {name: [*metrics, gain] for name, (metrics, gain) in fusions.items()},
            "stages": _tabulate_stages(text_models),
        },
    )


def _replace_currency_symbols(context: StudyContext) -> StudyContext:
    """Spell out currency symbols in the descriptions, which would be deleted as punctuation."""
    tape = context.cohort.tape
    key = context.find_column_key(DESCRIPTION_KEY)
    descriptions = tape.table.get_strings(key).str.replace_many(_CURRENCY_WORDS)
    raw_table = replace(tape.table, columns=tape.table.columns | {key: descriptions})
    return replace(context, cohort=replace(context.cohort, tape=replace(tape, table=raw_table)))


def _evaluate_single_models(
    split: FusionSplit, field_sets: dict[str, list[Floats]], text_models: dict[str, TunedTextModel]
) -> dict[str, HoldoutMetrics]:
    """Evaluate each set of fields alone, and each text model alone."""
    metrics = {}
    for field_set_name, columns in field_sets.items():
        probabilities = split.fit_predict_logistic(columns, split.train_rows)
        metrics[field_set_name] = split.evaluate_probabilities(probabilities)
    for model_name, text_model in text_models.items():
        metrics[model_name] = split.evaluate_probabilities(text_model.probabilities)
    return metrics


def _evaluate_fusions(
    split: FusionSplit, field_sets: dict[str, list[Floats]], text_models: dict[str, TunedTextModel]
) -> _Fusions:
    """Fit each pair on the validation sample, where the text models' outputs are out of sample."""
    test_rows = split.test_rows
    test_events = split.target.event[test_rows]
    fusions: _Fusions = {}
    for field_set_name, columns in field_sets.items():
        baseline = split.fit_predict_logistic(columns, split.validation_rows)
        for model_name, text_model in text_models.items():
            fused_columns = [*columns, text_model.probabilities]
            fused = split.fit_predict_logistic(fused_columns, split.validation_rows)
            gain = compare_aucs(test_events, fused[test_rows], baseline[test_rows]).gain
            fusions[f"{model_name} + {field_set_name}"] = (
                split.evaluate_probabilities(fused),
                gain,
            )
    return fusions


def _tabulate_stages(text_models: dict[str, TunedTextModel]) -> TableRows:
    rows: TableRows = {}
    for model_name, model in text_models.items():
        params = ", ".join(f"{name} {value:.3g}" for name, value in model.best_params.items())
        rows[model_name] = [model.trial_count, params, *model.imbalance_aucs, model.validation_auc]
    return rows


def _describe_sample(split: FusionSplit, field_count: int) -> str:
    events = split.target.event
    return (
        f"{len(events):,} loans have a description of {_MIN_WORD_COUNT} words or more, and "
        f"{events.mean():.2%} of them defaulted. The paper has 44,902 and 14.51%. The training, "
        f"validation and test samples have {len(split.train_rows):,}, "
        f"{len(split.validation_rows):,} and {len(split.test_rows):,} loans, "
        f"with {field_count} fields."
    )


def _describe_best_model(
    model_name: str, single_models: dict[str, HoldoutMetrics], fusions: _Fusions
) -> list[str]:
    fusion_metrics, text_gain = fusions[f"{model_name} + {_ALL_FIELDS}"]
    return [
        f"The best text model on the validation sample is {model_name}. Its test AUC is "
        f"{format_estimate(single_models[model_name].auc)}. The paper's best is 0.615.",
        f"Fused with all the fields, its AUC is {format_estimate(fusion_metrics.auc)}. The fields "
        f"alone, fitted on twice as many loans, have {single_models[_ALL_FIELDS].auc.value:.3f}. "
        "The paper reports 0.713 and 0.684.",
        "The AUC difference between that fusion and the same fit without the text is "
        f"{format_difference(text_gain)}.",
    ]


def _describe_budget(signals: dict[str, NeuralTextSignal]) -> list[str]:
    encoder_signal = signals["DistilBERT"]
    assert isinstance(encoder_signal, TransformerSignal)
    return [
        "The table of stages gives the number of trials in stage A. The paper has 60 for "
        "DistilBERT.",
        f"The maximum number of epochs is {signals['CNN'].epochs} for the small networks and "
        f"{encoder_signal.epochs} for the encoder, which is {encoder_signal.encoder}, "
        f"revision {encoder_signal.revision}.",
    ]
