"""The explanation analyses of the study `networks`: their stability, and the important fields."""

import numpy as np

from softscore.arrays import Floats, Ints
from softscore.data.tape.feature_space import FeatureSpace
from softscore.data.tape.loans import Loans
from softscore.evaluation.explainers.agreement import (
    center_attributions,
    compute_agreement,
    find_nearest_neighbors,
)
from softscore.evaluation.explainers.methods import ModelExplainer
from softscore.metrics.ranking import compute_auc
from softscore.model.reasons.feature_groups import FeatureGroups, find_feature_groups
from softscore.model.recipe import load_recipe
from softscore.signals.similarity import SimilaritySignal
from softscore.studies.platform_experiment import SEED, PlatformExperiment
from softscore.studies.results import TableRows

_EXACT_METHOD = "Exact"
_EXACT_PAIR_COUNT = 500
_SAMPLING_PAIR_COUNT = 40
"""KernelSHAP and LIME are slow, so they explain fewer pairs."""
_BASE_SUBSET_COUNT = 60
_MAX_SUBSET_COUNT = 200
_MAX_LOANS_PER_SUBSET = 5000
_LISTED_FIELD_COUNT = 5


def tabulate_explanation_stability(platform: PlatformExperiment) -> TableRows:
    """Compare each sampled test loan's explanation with its nearest neighbor's and a random one's.

    There is a row for each pair of a model and an explanation method.
    """
    test_loans = platform.unconstrained_loans.take(platform.test_rows)
    feature_groups = _fit_field_groups(platform, test_loans)
    sampled_rows = np.random.default_rng(SEED).permutation(len(test_loans))[:_EXACT_PAIR_COUNT]
    row_pairs = np.array([sampled_rows, find_nearest_neighbors(test_loans, sampled_rows)])
    graph_signals = tuple(
        signal for signal in load_recipe("network").signals if isinstance(signal, SimilaritySignal)
    )
    rows: TableRows = {}
    for model_name, signals, methods in (
        ("scorecard", load_recipe("scorecard").signals, [_EXACT_METHOD]),
        ("trees", load_recipe("fields").signals[1:], [_EXACT_METHOD]),
        ("network", graph_signals, [_EXACT_METHOD, "KernelSHAP", "LIME"]),
    ):
        stacked_model = platform.fit_stacked_model(signals, platform.unconstrained_loans)
        if not stacked_model.signals:  # Forward selection kept no signal to explain.
            continue
        explainer = ModelExplainer(stacked_model, feature_groups, test_loans, SEED)
        for method in methods:
            method_label = "our contributions" if method == _EXACT_METHOD else method
            rows[f"{model_name}, {method_label}"] = _measure_stability(explainer, method, row_pairs)
    return rows


def describe_important_fields(platform: PlatformExperiment) -> str:
    """List the fields that most raise a graph's test AUC, with the estimated effect of each.

    Many graphs are built, each on a random fifth of the fields. A ridge regression of their AUCs
    on indicators of their fields estimates the effects.
    """
    fields = platform.unconstrained_loans.fields
    if len(fields) < 2:
        return fields[0].name
    signal = SimilaritySignal(
        networks=min(_BASE_SUBSET_COUNT + len(fields), _MAX_SUBSET_COUNT),
        fields=max(len(fields) // 5, 1),
        features=("neighbour_rate",),
        most_loans=_MAX_LOANS_PER_SUBSET,
    )
    ensemble, test_features = platform.fit_graph_ensemble(signal)
    events = platform.test_events
    aucs = np.array([compute_auc(events, rates).value for rates in test_features[:, :, 0].T])
    has_field = np.array(
        [np.isin(np.arange(len(fields)), field_subset) for field_subset in ensemble.field_subsets]
    )
    design = has_field - has_field.mean(axis=0)
    effects: Floats = np.linalg.solve(design.T @ design + np.eye(len(fields)), design.T @ aucs)
    return ", ".join(
        f"{fields[field_index].name} ({effects[field_index]:+.3f})"
        for field_index in np.argsort(-effects)[:_LISTED_FIELD_COUNT]
        if effects[field_index] > 0
    )


def _fit_field_groups(platform: PlatformExperiment, loans: Loans) -> FeatureGroups:
    """Group the fields of `loans`, leaving out the schema's other inputs, such as the referrer."""
    dataset = platform.dataset
    feature_space = FeatureSpace.from_loans(dataset.loans)
    non_field_keys = feature_space.keys[feature_space.non_field_slice]
    schema = dataset.preprocessor.schema.drop_columns(non_field_keys)
    return FeatureGroups.fit(find_feature_groups(schema, loans, dataset.profile), loans)


def _measure_stability(explainer: ModelExplainer, method: str, row_pairs: Ints) -> list[object]:
    """Return the cells of one row of the table.

    Args:
        explainer: Explains one model on the test loans.
        method: A key of `explainer.methods`.
        row_pairs: Shape (2, pair): sampled loans, and the nearest neighbor of each.
    """
    is_exact = method == _EXACT_METHOD
    pair_count = _EXACT_PAIR_COUNT if is_exact else _SAMPLING_PAIR_COUNT
    rows = row_pairs[:, :pair_count].ravel()
    attributions = center_attributions(explainer.methods[method](rows))
    loan_attributions, neighbor_attributions = np.split(attributions, 2)
    with_neighbor = compute_agreement(loan_attributions, neighbor_attributions)
    with_random = compute_agreement(loan_attributions, np.roll(neighbor_attributions, 1, axis=0))
    cells: list[object] = [
        with_neighbor.cosine_similarity,
        with_random.cosine_similarity,
        with_neighbor.top_four_overlap.value,
    ]
    if not is_exact:
        exact_attributions = center_attributions(explainer.explain_exactly(rows))
        cells.append(compute_agreement(attributions, exact_attributions).cosine_similarity)
    return cells
