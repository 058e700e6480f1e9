"""Agreement of explanations: with each other, with expected directions and between neighbours."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np

from softscore.arrays import Floats, Ints
from softscore.data.tape.loans import Loans
from softscore.evaluation.base_report import BaseReport, json_key
from softscore.evaluation.feature_effects import get_numeric_values
from softscore.features.graph.distances import fit_distance_metric
from softscore.features.graph.ensemble import bin_training_loans
from softscore.features.graph.neighbor_search import find_neighbors
from softscore.features.graph.options import GraphOptions
from softscore.metrics.confidence_intervals import Estimate, estimate_mean
from softscore.model.reasons.feature_groups import FeatureGroups

_TOP_GROUP_COUNT = 4


class Agreement(BaseReport):
    """The mean agreement of two explanations of each loan."""

    cosine_similarity: Annotated[Estimate, json_key("similarity")]
    top_four_overlap: Annotated[Estimate, json_key("top_four")]
    """The fraction of the four most adverse feature groups that both explanations share."""


def compute_agreement(first: Floats, second: Floats) -> Agreement:
    """Compare two attribution matrices of the same shape, row by row."""
    top_count = min(_TOP_GROUP_COUNT, first.shape[1])
    first_top = np.argsort(-first, axis=1)[:, :top_count]
    second_top = np.argsort(-second, axis=1)[:, :top_count]
    shared_counts = (first_top[:, :, None] == second_top[:, None, :]).sum(axis=(1, 2))
    norm_products = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    cosines = (first * second).sum(axis=1) / np.maximum(norm_products, 1e-12)
    return Agreement(
        cosine_similarity=estimate_mean(cosines),
        top_four_overlap=estimate_mean(shared_counts / top_count),
    )


def center_attributions(attributions: Floats) -> Floats:
    """Subtract each column's mean, so that methods with different baselines are comparable."""
    return attributions - attributions.mean(axis=0)


def compute_direction_correlations(
    feature_groups: FeatureGroups,
    field_values: Floats,
    attributions: Floats,
    expected_directions: Mapping[str, int],
) -> dict[str, float | None]:
    """Return Spearman's correlation of each field with its attribution, positive if as expected.

    Args:
        feature_groups: The columns of `attributions`.
        field_values: The field values of the explained loans.
        attributions: One row for each of those loans.
        expected_directions: 1 or -1 for each numeric field to test, by key.

    Returns:
        None for a field whose values or attributions are constant.
    """
    from scipy.stats import spearmanr

    correlations: dict[str, float | None] = {}
    for index, group in enumerate(feature_groups.groups):
        if group.key not in expected_directions:
            continue
        values = get_numeric_values(feature_groups, index, field_values)
        is_present = ~np.isnan(values)
        samples = (values[is_present], attributions[is_present, index])
        if all(len(np.unique(sample)) > 1 for sample in samples):
            correlation = float(spearmanr(*samples).statistic)
            correlations[group.key] = expected_directions[group.key] * correlation
        else:
            correlations[group.key] = None
    return correlations


def find_nearest_neighbors(loans: Loans, rows: Ints) -> Ints:
    """Return the nearest other loan to each of `rows`, by Gower's distance over the fields.

    If there are no fields, each loan is paired with an arbitrary other loan.
    """
    # The search excludes node i for query i, so the queried loans must be the first nodes.
    order = np.concatenate([rows, np.setdiff1d(np.arange(len(loans)), rows)])
    if not loans.fields:
        return np.roll(order, -1)[: len(rows)]
    binning, binned_loans, _ = bin_training_loans(
        loans, order, np.zeros_like(order), GraphOptions()
    )
    metric = fit_distance_metric(binned_loans, "gower")
    coordinates = metric.get_coordinates(binning.assign_bins(loans, order))
    neighbors = find_neighbors(
        metric, coordinates.T.copy(), coordinates[: len(rows)], 0.0, 1, exclude_self=True
    )
    return order[neighbors.targets]
