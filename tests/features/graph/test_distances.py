"""Each distance against its textbook definition, and the neighbor search against a full sort."""

from itertools import combinations
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from softscore.features.graph.cooccurrence import compute_cooccurrence_distances
from softscore.features.graph.distances import fit_distance_metric
from softscore.features.graph.ensemble import bin_training_loans
from softscore.features.graph.neighbor_search import compute_distances, find_neighbors
from softscore.features.graph.options import DistanceName, GraphOptions

# The columns of `mixed_sample`.
NUMERIC_COLUMNS = [0, 1, 2]
CATEGORY_COLUMNS = [3, 4, 5]
MISSING_LEVEL = 9


def fit_metric_and_coordinates(loans, events, distance, **options):
    """Return the metric, and the loans' coordinates both as nodes and as queries."""
    rows = np.arange(len(events))
    binner, binned_loans, _ = bin_training_loans(loans, rows, events, GraphOptions(**options))
    metric = fit_distance_metric(binned_loans, distance)
    coordinates = metric.get_coordinates(binner.assign_bins(loans, rows))
    return metric, coordinates.T.copy(), coordinates


def compute_distance_matrix(sample, distance):
    return compute_distances(*fit_metric_and_coordinates(*sample, distance, scale="values"))


def compute_field_differences(values, numeric_scales):
    """Return shape (loan, loan, field): a scaled difference for a number, 0 or 1 for a category."""
    differences = np.abs(values[:, None] - values)
    numeric_terms = differences[..., NUMERIC_COLUMNS] / numeric_scales
    return np.dstack([numeric_terms, np.sign(differences[..., CATEGORY_COLUMNS])])


def compute_numeric_ranges(values):
    numbers = values[:, NUMERIC_COLUMNS]
    return np.nanmax(numbers, axis=0) - np.nanmin(numbers, axis=0)


def compute_heom_terms(values):
    return np.nan_to_num(compute_field_differences(values, compute_numeric_ranges(values)), nan=1)


def discretize_values(values):
    """Cut each number into four equal intervals, and give missing values `MISSING_LEVEL`."""
    numbers = values[:, NUMERIC_COLUMNS]
    fractions = (numbers - np.nanmin(numbers, axis=0)) / compute_numeric_ranges(values)
    intervals = np.floor(fractions * 4).clip(0, 3)
    return np.nan_to_num(np.hstack([intervals, values[:, CATEGORY_COLUMNS]]), nan=MISSING_LEVEL)


def compute_level_distances_by_subsets(levels, column_index, context_indices):
    """Apply Ahmad and Dey's definition, which maximizes over subsets of another field's levels."""
    column = levels[:, column_index]
    distances = {}
    for first, second in combinations(set(column) - {MISSING_LEVEL}, 2):
        maxima = []
        for other_index in set(context_indices) - {column_index}:
            other_column = levels[:, other_index]
            differences = [
                np.isin(other_column[column == first], subset).mean()
                - np.isin(other_column[column == second], subset).mean()
                for size in range(7)
                for subset in combinations(np.unique(other_column), size)
            ]
            maxima.append(max(differences))
        distances[first, second] = np.mean(maxima)
    return distances


def set_learned_category_terms(terms, levels, column_index, context_indices):
    distances = compute_level_distances_by_subsets(levels, column_index, context_indices)
    for (first, second), distance in distances.items():
        is_pair = np.outer(levels[:, column_index] == first, levels[:, column_index] == second)
        terms[..., column_index][is_pair | is_pair.T] = distance


def test_euclidean_matches_scipy_on_standardized_and_one_hot_columns(mixed_sample):
    loans, _ = mixed_sample
    values = loans.values.astype(float)
    numbers = values[:, NUMERIC_COLUMNS]
    z_scores = (numbers - np.nanmean(numbers, axis=0)) / np.nanstd(numbers, axis=0)
    levels = np.nan_to_num(values[:, CATEGORY_COLUMNS], nan=4).astype(int)
    design = np.hstack([np.nan_to_num(z_scores), *np.eye(5)[levels.T]])
    expected = cdist(design, design)
    assert compute_distance_matrix(mixed_sample, "euclidean") == pytest.approx(expected, abs=1e-5)


def test_gower_averages_fields_present_in_both_loans(mixed_sample):
    loans, _ = mixed_sample
    terms = compute_field_differences(loans.values, compute_numeric_ranges(loans.values))
    expected = np.nanmean(terms, axis=2)
    assert compute_distance_matrix(mixed_sample, "gower") == pytest.approx(expected, abs=1e-6)


def test_heom_gives_missing_values_maximum_distance(mixed_sample):
    loans, _ = mixed_sample
    expected = np.linalg.norm(compute_heom_terms(loans.values), axis=2)
    assert compute_distance_matrix(mixed_sample, "heom") == pytest.approx(expected, abs=1e-6)


def test_hvdm_compares_categories_by_default_rate(mixed_sample):
    loans, events = mixed_sample
    values = loans.values
    terms = compute_field_differences(values, 4 * np.nanstd(values[:, NUMERIC_COLUMNS], axis=0))
    for column_index in CATEGORY_COLUMNS:
        column = values[:, column_index]
        default_rates = np.array(
            [np.nan if np.isnan(level) else events[column == level].mean() for level in column]
        )
        repaid_rates = 1 - default_rates
        terms[..., column_index] = np.hypot(
            default_rates[:, None] - default_rates, repaid_rates[:, None] - repaid_rates
        )
    expected = np.linalg.norm(np.nan_to_num(terms, nan=1), axis=2)
    assert compute_distance_matrix(mixed_sample, "hvdm") == pytest.approx(expected, abs=1e-6)


def test_cooccurrence_matches_worked_example_of_r_package_kmed():
    table = np.array([[1, 2, 2], [1, 2, 1], [2, 1, 2], [2, 1, 2], [1, 1, 1], [2, 2, 2], [2, 1, 2]])
    expected = (1 + 0.8 + 0.6 + 0.5 - 2) / 2
    assert compute_cooccurrence_distances(table - 1, 2)[0, 1] == pytest.approx(expected)


def test_ahmad_dey_matches_definition(mixed_sample):
    loans, _ = mixed_sample
    values = loans.values.astype(float)
    terms = compute_heom_terms(values)
    levels = discretize_values(values)
    all_columns = NUMERIC_COLUMNS + CATEGORY_COLUMNS
    for column_index in NUMERIC_COLUMNS:
        distances = compute_level_distances_by_subsets(levels, column_index, all_columns)
        terms[..., column_index] *= np.mean(list(distances.values()))
    for column_index in CATEGORY_COLUMNS:
        set_learned_category_terms(terms, levels, column_index, all_columns)
    expected = np.linalg.norm(terms, 2, axis=2)
    assert compute_distance_matrix(mixed_sample, "ahmad-dey") == pytest.approx(expected, abs=1e-5)


def test_harikumar_surya_matches_definition(mixed_sample):
    loans, _ = mixed_sample
    values = loans.values.astype(float)
    terms = compute_heom_terms(values)
    for column_index in (3, 5):  # Column 4 is binary, so it keeps the Hamming distance.
        set_learned_category_terms(terms, discretize_values(values), column_index, CATEGORY_COLUMNS)
    distances = compute_distance_matrix(mixed_sample, "harikumar-surya")
    assert distances == pytest.approx(np.linalg.norm(terms, 1, axis=2), abs=1e-5)


@pytest.mark.parametrize("distance", get_args(DistanceName))
def test_distances_are_finite_and_symmetric_with_constant_and_empty_fields(make_loans, distance):
    values = np.column_stack([np.ones(30), np.full(30, np.nan), np.arange(30) % 3])
    loans = make_loans(values, (2,))
    events = np.arange(30) % 2
    distances = compute_distances(*fit_metric_and_coordinates(loans, events, distance, emphasis=1))
    assert np.isfinite(distances).all()
    assert (distances == distances.T).all()


@given(
    loan_count=st.integers(3, 300),
    field_count=st.integers(1, 9),
    value_count=st.integers(2, 50),
    neighbor_fraction=st.floats(0, 1),
    seed=st.integers(0, 99),
)
def test_find_neighbors_matches_stable_sort_despite_ties(
    make_loans, loan_count, field_count, value_count, neighbor_fraction, seed
):
    values = np.random.default_rng(seed).integers(value_count, size=(loan_count, field_count))
    events = np.arange(loan_count) % 2
    metric, nodes, queries = fit_metric_and_coordinates(make_loans(values), events, "gower")
    distances = compute_distances(metric, nodes, queries)
    np.fill_diagonal(distances, np.inf)
    neighbor_count = 1 + int(neighbor_fraction * (loan_count - 2))

    edges = find_neighbors(metric, nodes, queries, neighbor_count=neighbor_count, exclude_self=True)
    expected = np.sort(np.argsort(distances, kind="stable")[:, :neighbor_count])
    assert (edges.targets.reshape(loan_count, neighbor_count) == expected).all()

    radius = float(np.sort(distances[0])[neighbor_count - 1])
    edges = find_neighbors(metric, nodes, queries, radius=radius, exclude_self=True)
    _, expected = np.nonzero(distances <= np.float32(radius * (1 + 3e-7)))
    assert (edges.targets == expected).all()
    assert edges.degrees[0] >= neighbor_count


def test_find_neighbors_is_exact_across_tiles_and_threads(make_loans):
    loans = make_loans(np.random.default_rng(0).normal(size=(9000, 5)))
    metric, nodes, coordinates = fit_metric_and_coordinates(loans, np.arange(9000) % 2, "euclidean")
    queries = coordinates[:1500]
    edges = find_neighbors(metric, nodes, queries, neighbor_count=5, exclude_self=True)
    expected = np.sort(np.partition(cdist(queries, coordinates), 6)[:, :6])[:, 1:]
    assert np.sort(edges.distances.reshape(-1, 5)) == pytest.approx(expected, abs=1e-5)
