"""The network proposal's study: graph features added to logistic regression and boosted trees."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from softscore.arrays import Floats
from softscore.errors import SoftscoreError
from softscore.features.graph.memory_limits import check_graph_size
from softscore.features.graph.options import (
    BELONGING_OUTCOMES,
    GRAPH_FEATURES,
    DistanceName,
    TuningObjective,
)
from softscore.metrics.confidence_intervals import estimate_from_bootstrap
from softscore.metrics.ranking import AucDifference, compare_aucs, compute_auc
from softscore.model.recipe import load_recipe
from softscore.reporting.formatting import format_difference
from softscore.signals.similarity import SimilaritySignal
from softscore.studies.context import StudyContext
from softscore.studies.network_explanations import (
    describe_important_fields,
    tabulate_explanation_stability,
)
from softscore.studies.platform_experiment import LOGISTIC_MODEL, TREE_MODEL, PlatformExperiment
from softscore.studies.results import StudyResults, TableRows
from softscore.utils.progress import ProgressCallback

# These three are row labels in metrics.json.
_NO_GRAPH = "No network"
_SPANNING_TREE_METHOD = "Spanning tree (baseline)"
_BAGGED_METHOD = "Many networks: both"
_FEATURE_FAMILIES = {
    "Centralities": ("degree", "strength", "closeness", "harmonic", "betweenness", "pagerank"),
    "Percolation": ("percolation",),
    "Clusters": ("cluster_rate",),
    "Selected clusters": ("selected_rate",),
    "Neighbours' default rate": ("neighbour_rate",),
    "Separate networks": tuple(BELONGING_OUTCOMES),
}
_SIGNIFICANCE_LEVEL = 0.05
_BASIS_POINTS_PER_UNIT = 1e4
_BUDGET_NOTES = [
    "There is one seed and one split. The training loans' graph features are cross-fitted in 5 "
    "folds.",
    "Path centralities are estimated from 64 pivots. Alpha is tuned over 0.1, 0.2, 0.5, 1, 2 and "
    "5%.",
]

_LogOddsByModel = dict[str, Floats]
"""The test loans' log-odds under each base model."""
_TestsByMethod = dict[str, AucDifference]
"""For one base model, its AUC with each method's features minus its AUC without them."""


def run_study(contexts: dict[str, StudyContext]) -> StudyResults:
    """Run every method on each platform. `contexts` has the platforms' tapes, by name."""
    progress = next(iter(contexts.values())).progress
    progress.add_steps(len(contexts) * (len(_build_method_signals()) + 2))
    tables: dict[str, TableRows] = {"summary": {}, "recipe": {}, "stability": {}, "variables": {}}
    findings = []
    for name, context in contexts.items():
        platform = PlatformExperiment.from_context(context)
        fields = platform.unconstrained_loans.values
        if not fields.shape[1]:
            raise SoftscoreError("This study needs fields, and the tape has only text columns.")
        baseline = platform.predict_test_log_odds(fields[:, :0])
        log_odds_by_method = {
            method: platform.predict_test_log_odds(features)
            for method, features in _iter_method_features(name, platform, progress)
        }
        tests = _compare_with_baseline(platform, baseline, log_odds_by_method)
        baseline_aucs = {
            model: compute_auc(platform.test_events, log_odds).value
            for model, log_odds in baseline.items()
        }
        tables[f"methods: {name}"] = _tabulate_aucs(baseline_aucs, tests)
        if platform.has_cash_flows:
            tables[f"profit: {name}"] = _tabulate_returns(platform, baseline, log_odds_by_method)
        tables["summary"][name] = _summarize_platform(platform, baseline_aucs, tests)
        conclusions = [_describe_significant_gains(model, tests[model]) for model in tests]
        findings.append(f"{name}: {'; '.join(conclusions)}.")

        progress.start_step(f"{name}: the recipe and its explanations")
        tables["recipe"][name] = _compare_recipes(platform)
        for row_label, cells in tabulate_explanation_stability(platform).items():
            tables["stability"][f"{name}: {row_label}"] = cells
        progress.start_step(f"{name}: field importance")
        tables["variables"][name] = [describe_important_fields(platform)]
    return StudyResults(findings, list(_BUDGET_NOTES), tables)


def adjust_p_values(tests: _TestsByMethod) -> _TestsByMethod:
    """Apply Holm's correction, since one of many methods would look significant by chance."""
    adjusted_tests = dict(tests)
    adjusted_p_value = 0.0
    for rank, method in enumerate(sorted(tests, key=lambda method: tests[method].p_value)):
        scaled_p_value = min((len(tests) - rank) * tests[method].p_value, 1)
        adjusted_p_value = max(adjusted_p_value, scaled_p_value)
        adjusted_tests[method] = replace(tests[method], p_value=adjusted_p_value)
    return adjusted_tests


def _load_graph_signal(recipe_name: str) -> SimilaritySignal:
    signal = load_recipe(recipe_name).signals[-1]
    assert isinstance(signal, SimilaritySignal)
    return signal


def _build_method_signals() -> dict[str, SimilaritySignal]:
    """Return the signal of each graph method, by row label."""
    signals = {_SPANNING_TREE_METHOD: _load_graph_signal("network-tree")}
    for distance in get_args(DistanceName):
        signals[f"50 nearest: {distance}"] = SimilaritySignal(distance=distance)
    threshold = _load_graph_signal("network-threshold")
    for objective in get_args(TuningObjective):
        signals[f"Threshold: {objective}"] = threshold.model_copy(update={"objective": objective})
    bagged = _load_graph_signal("network-bagged")
    signals["Many networks: random fields"] = bagged.model_copy(update={"bootstrap": False})
    signals["Many networks: bootstrap"] = bagged.model_copy(update={"fields": None})
    signals[_BAGGED_METHOD] = bagged
    return signals


def _iter_method_features(
    platform_name: str, platform: PlatformExperiment, progress: ProgressCallback
) -> Iterator[tuple[str, Floats]]:
    """Yield each method's row label and features, with each family alone for the default graph."""
    for method, signal in _build_method_signals().items():
        progress.start_step(f"{platform_name}: {method}")
        check_graph_size(signal, len(platform.unconstrained_loans))
        features, alpha = platform.compute_graph_features(signal)
        row_label = f"{method}, {alpha:g}%" if alpha else method
        yield row_label, features
        if signal == SimilaritySignal():
            for family, feature_names in _FEATURE_FAMILIES.items():
                family_features = features[:, np.isin(GRAPH_FEATURES, feature_names)]
                yield f"{method}; {family.lower()} alone", family_features
    referral_features = platform.compute_referral_features()
    if referral_features is not None:
        yield "Referrals", referral_features


def _compare_with_baseline(
    platform: PlatformExperiment,
    baseline: _LogOddsByModel,
    log_odds_by_method: dict[str, _LogOddsByModel],
) -> dict[str, _TestsByMethod]:
    """Run DeLong's test for each base model and method, with Holm's correction in each model."""
    tests_by_model = {}
    for model, baseline_log_odds in baseline.items():
        tests = {
            method: compare_aucs(platform.test_events, log_odds[model], baseline_log_odds)
            for method, log_odds in log_odds_by_method.items()
        }
        tests_by_model[model] = adjust_p_values(tests)
    return tests_by_model


def _tabulate_aucs(
    baseline_aucs: dict[str, float], tests_by_model: dict[str, _TestsByMethod]
) -> TableRows:
    rows: TableRows = {
        _NO_GRAPH: [baseline_aucs[LOGISTIC_MODEL], None, None, baseline_aucs[TREE_MODEL]]
    }
    for model, tests in tests_by_model.items():
        for method, test in tests.items():
            cells = [baseline_aucs[model] + test.gain.value, test.gain, test.p_value]
            rows.setdefault(method, []).extend(cells)
    return rows


def _tabulate_returns(
    platform: PlatformExperiment,
    baseline: _LogOddsByModel,
    log_odds_by_method: dict[str, _LogOddsByModel],
) -> TableRows:
    rows: TableRows = {_NO_GRAPH: []}
    for model, baseline_log_odds in baseline.items():
        baseline_returns = platform.compute_portfolio_returns(baseline_log_odds)
        rows[_NO_GRAPH] += [baseline_returns[0], None]
        for method, log_odds in log_odds_by_method.items():
            returns = platform.compute_portfolio_returns(log_odds[model])
            gain = estimate_from_bootstrap(_BASIS_POINTS_PER_UNIT * (returns - baseline_returns))
            rows.setdefault(method, []).extend([returns[0], gain])
    return rows


def _summarize_platform(
    platform: PlatformExperiment,
    baseline_aucs: dict[str, float],
    tests_by_model: dict[str, _TestsByMethod],
) -> list[Any]:
    cells: list[Any] = [len(platform.train_rows), len(platform.test_rows)]
    for model, tests in tests_by_model.items():
        cells.append(baseline_aucs[model])
        cells.append(tests[_SPANNING_TREE_METHOD].gain.value)
        cells.append(tests[_BAGGED_METHOD].gain.value)
    return cells


def _describe_significant_gains(model: str, tests: _TestsByMethod) -> str:
    gains = {
        method: test.gain
        for method, test in tests.items()
        if test.p_value < _SIGNIFICANCE_LEVEL and test.gain.value > 0
    }
    if not gains:
        return f"no method significantly raises the AUC of {model}"
    best_method = max(gains, key=lambda method: gains[method].value)
    return (
        f"{len(gains)} of {len(tests)} methods significantly raise the AUC of {model}, led by "
        f'"{best_method}" with a difference of {format_difference(gains[best_method])}'
    )


def _compare_recipes(platform: PlatformExperiment) -> list[Any]:
    """Return the row that compares the built-in recipes `fields` and `network`."""
    loans = platform.dataset.loans
    test_loans = loans.take(platform.test_rows)
    field_model = platform.fit_stacked_model(load_recipe("fields").signals, loans)
    graph_model = platform.fit_stacked_model(load_recipe("network").signals, loans)
    field_log_odds = field_model.score(test_loans).fused.log_odds
    graph_log_odds = graph_model.score(test_loans).fused.log_odds
    test = compare_aucs(platform.test_events, graph_log_odds, field_log_odds)
    selected_names = [signal.name for signal in graph_model.signals if signal.stores_training_rows]
    return [
        compute_auc(platform.test_events, field_log_odds).value,
        compute_auc(platform.test_events, graph_log_odds).value,
        test.gain,
        test.p_value,
        "; ".join(selected_names) or "None",
    ]
