"""Each graph type and feature against SciPy and networkx."""

from dataclasses import dataclass

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist, pdist
from scipy.stats import spearmanr

from softscore.features.graph.centrality import compute_node_centralities, search_from_pivots
from softscore.features.graph.distances import BinnedLoans, fit_distance_metric
from softscore.features.graph.ensemble import bin_training_loans
from softscore.features.graph.feature_extractor import GraphFeatureExtractor, analyze_graph
from softscore.features.graph.louvain import (
    compute_cluster_z_scores,
    find_louvain_clusters,
    select_significant_clusters,
)
from softscore.features.graph.options import GRAPH_FEATURES, GraphOptions
from softscore.features.graph.similarity_graph import SimilarityGraph

NODE_COUNT = 400
"""The first loans of `gaussian_sample` are the nodes, and the other 60 are the applicants."""
THRESHOLD = {"graph": "threshold", "alpha": 3}
NEAREST = {"neighbours": 8}
TREE = {"graph": "tree"}


@dataclass(frozen=True)
class GraphCase:
    options: GraphOptions
    training_loans: BinnedLoans
    graph: SimilarityGraph
    networkx_graph: nx.Graph
    applicant_bins: np.ndarray

    def compute_applicant_features(self, **option_overrides):
        options = self.options.model_copy(update=option_overrides)
        extractor = GraphFeatureExtractor.fit(self.training_loans, options)
        features = extractor.compute_features(self.applicant_bins)
        return dict(zip(options.features, features.T, strict=True))

    def compute_edge_lengths(self):
        points = self.graph.node_coordinates.T.astype(float)
        sources, targets = np.array(self.networkx_graph.edges).T
        return np.linalg.norm(points[sources] - points[targets], axis=1)


def build_graph_case(sample, **graph_options):
    loans, events = sample
    options = GraphOptions(distance="euclidean", **graph_options)
    rows = np.arange(NODE_COUNT)
    binner, training_loans, _ = bin_training_loans(loans, rows, events[rows], options)
    training_loans = training_loans.take(np.random.default_rng(0).permutation(NODE_COUNT))
    metric = fit_distance_metric(training_loans, "euclidean")
    graph, edges = SimilarityGraph.fit(metric, training_loans.bins, options, all_edges=True)
    networkx_graph = nx.from_scipy_sparse_array(graph.build_adjacency_matrix(edges, False))
    applicant_bins = binner.assign_bins(loans, np.arange(NODE_COUNT, len(events)))
    return GraphCase(options, training_loans, graph, networkx_graph, applicant_bins)


def compute_networkx_centralities(graph, events):
    def to_array(values_by_node):
        return np.array([values_by_node[node] for node in range(len(graph))])

    states = dict(enumerate(map(float, events)))
    return {
        "closeness": to_array(nx.closeness_centrality(graph)),
        "harmonic": to_array(nx.harmonic_centrality(graph)) / (len(graph) - 1),
        "betweenness": to_array(nx.betweenness_centrality(graph)),
        "percolation": to_array(nx.percolation_centrality(graph, states=states)),
        "pagerank": to_array(nx.pagerank(graph, tol=1e-9, max_iter=999)) * len(graph),
    }


def compute_exact_applicant_features(case, neighbors, edge_weights):
    """Add one applicant to the graph as a real node, and return its features there."""
    applicant = NODE_COUNT
    graph = case.networkx_graph.copy()
    graph.add_node(applicant)
    for neighbor, weight in zip(neighbors.tolist(), edge_weights.tolist(), strict=True):
        graph.add_edge(applicant, neighbor, weight=weight)
    adjacency = nx.to_scipy_sparse_array(graph, dtype=np.float32)
    adjacency.indices = adjacency.indices.astype(np.int32)
    # With every node as a pivot, this equals networkx's slower result, as another test shows.
    paths = search_from_pivots(adjacency, np.r_[case.training_loans.events, 0], len(graph))
    _, _, betweenness, percolation = compute_node_centralities(paths)[applicant]
    return {
        "degree": graph.degree(applicant),
        "strength": graph.degree(applicant, "weight"),
        "closeness": nx.closeness_centrality(graph, applicant),
        "harmonic": nx.harmonic_centrality(graph, [applicant])[applicant] / NODE_COUNT,
        "betweenness": betweenness,
        "pagerank": nx.pagerank(graph, max_iter=999)[applicant] * len(graph),
        "percolation": percolation,
    }


def test_threshold_graph_links_closest_alpha_percent_of_pairs(gaussian_sample):
    case = build_graph_case(gaussian_sample, **THRESHOLD)
    distances = pdist(case.graph.node_coordinates.T)
    edge_lengths = case.compute_edge_lengths()
    assert len(edge_lengths) == pytest.approx(0.03 * len(distances), abs=5)
    assert edge_lengths.max() == pytest.approx(np.quantile(distances, 0.03), rel=1e-3)


def test_spanning_tree_has_minimum_length(gaussian_sample):
    case = build_graph_case(gaussian_sample, **TREE)
    points = case.graph.node_coordinates.T.astype(float)
    expected_length = minimum_spanning_tree(cdist(points, points)).sum()
    assert nx.is_tree(case.networkx_graph)
    assert case.compute_edge_lengths().sum() == pytest.approx(expected_length)


@pytest.mark.integration
def test_applicant_edges_match_rebuilt_spanning_tree(gaussian_sample):
    case = build_graph_case(gaussian_sample, **TREE)
    edges = case.graph.find_applicant_edges(case.applicant_bins)
    applicant_points = case.graph.metric.get_coordinates(case.applicant_bins)
    neighbor_lists = np.split(edges.targets, edges.offsets[1:-1])
    matches = []
    for applicant_point, neighbors in zip(applicant_points, neighbor_lists, strict=True):
        points = np.vstack([case.graph.node_coordinates.T, applicant_point]).astype(float)
        tree = minimum_spanning_tree(cdist(points, points))
        expected_neighbors = (tree + tree.T)[[NODE_COUNT]].indices
        matches.append(set(neighbors) == set(expected_neighbors))
    assert np.mean(matches) > 0.95
    assert edges.degrees.max() > 2


@pytest.mark.integration
@pytest.mark.parametrize("graph_options", [THRESHOLD, NEAREST, TREE], ids=str)
def test_centralities_match_networkx_when_every_node_is_a_pivot(gaussian_sample, graph_options):
    case = build_graph_case(gaussian_sample, pivots=NODE_COUNT, **graph_options)
    analysis = analyze_graph(case.graph.metric, case.training_loans, case.options)
    expected = compute_networkx_centralities(case.networkx_graph, case.training_loans.events)
    for name, expected_values in expected.items():
        tolerance = 2e-3 if name == "pagerank" else 1e-4
        assert analysis.node_features[name] == pytest.approx(expected_values, rel=tolerance)


@pytest.mark.integration
@pytest.mark.parametrize("graph_options", [THRESHOLD, NEAREST], ids=str)
def test_applicant_features_approximate_those_in_extended_graph(gaussian_sample, graph_options):
    case = build_graph_case(gaussian_sample, **graph_options)
    applicant_count = 16
    edges = case.graph.find_applicant_edges(case.applicant_bins)
    edge_weights = case.graph.compute_edge_weights(edges)
    exact_rows = []
    for applicant in range(applicant_count):
        edge_slice = slice(edges.offsets[applicant], edges.offsets[applicant + 1])
        exact_rows.append(
            compute_exact_applicant_features(
                case, edges.targets[edge_slice], edge_weights[edge_slice]
            )
        )
    expected = {name: np.array([row[name] for row in exact_rows]) for name in exact_rows[0]}
    with_all_pivots = case.compute_applicant_features(pivots=NODE_COUNT)
    with_sampled_pivots = case.compute_applicant_features()

    def compute_relative_error(features, name):
        return (
            np.abs(features[name][:applicant_count] - expected[name]).sum() / expected[name].sum()
        )

    for name in ("degree", "strength", "closeness", "harmonic"):
        assert with_all_pivots[name][:applicant_count] == pytest.approx(expected[name], rel=1e-5)
    for name, max_error in {"betweenness": 0.35, "pagerank": 0.08, "percolation": 0.35}.items():
        assert compute_relative_error(with_all_pivots, name) < max_error
    for name, max_error in {
        "closeness": 0.06,
        "harmonic": 0.08,
        "betweenness": 0.45,
        "pagerank": 0.08,
        "percolation": 0.45,
    }.items():
        assert compute_relative_error(with_sampled_pivots, name) < max_error
    betweenness = with_all_pivots["betweenness"][:applicant_count]
    assert spearmanr(betweenness, expected["betweenness"]).statistic > 0.85


def test_path_counts_do_not_overflow_in_long_banded_graph():
    band = sparse.diags_array([1.0] * 20, offsets=range(1, 21), shape=(9000, 9000), format="csr")
    paths = search_from_pivots(band + band.T, np.arange(9000) % 2, 2)
    centralities = compute_node_centralities(paths)
    assert np.isfinite(centralities).all()
    assert centralities[4000:5000, 2].mean() == pytest.approx(0.5 / 20, rel=0.1)


@pytest.mark.parametrize("graph_options", [THRESHOLD, NEAREST, TREE], ids=str)
def test_louvain_reaches_networkx_modularity(gaussian_sample, graph_options):
    graph = build_graph_case(gaussian_sample, **graph_options).networkx_graph
    cluster_ids = find_louvain_clusters(nx.to_scipy_sparse_array(graph))
    clusters = [set(np.flatnonzero(cluster_ids == cluster)) for cluster in np.unique(cluster_ids)]
    expected = nx.community.modularity(graph, nx.community.louvain_communities(graph, seed=0))
    assert nx.community.modularity(graph, clusters) > expected - 0.015


def test_cluster_z_scores_match_permutation_within_degrees():
    rng = np.random.default_rng(0)
    cluster_ids = np.repeat([0, 1, 2, 3], [150, 100, 45, 5])
    degrees = rng.integers(1, 4, 300)
    degrees[cluster_ids == 2] = 3
    default_rates = 0.2 * degrees - 0.1 + np.where(cluster_ids == 1, 0.35, 0)
    events = (rng.random(300) < default_rates).astype(int)
    events[cluster_ids == 3] = 1
    permuted_events = np.empty((4000, 300))
    for degree in (1, 2, 3):
        copies = np.tile(events[degrees == degree], (4000, 1))
        permuted_events[:, degrees == degree] = rng.permuted(copies, axis=1)
    null_counts = permuted_events @ np.eye(4)[cluster_ids]
    expected = (np.bincount(cluster_ids, events) - null_counts.mean(axis=0)) / null_counts.std(
        axis=0
    )

    z_scores = compute_cluster_z_scores(cluster_ids, events, degrees)
    assert z_scores == pytest.approx(expected, rel=0.05, abs=0.05)
    is_significant = select_significant_clusters(cluster_ids, events, degrees)
    assert is_significant[1]
    assert not is_significant[3]  # All its loans defaulted, but it has only five.


def test_rate_features_are_shrunk_and_weighted_by_edges(gaussian_sample):
    case = build_graph_case(gaussian_sample, **THRESHOLD)
    events = case.training_loans.events
    extractor = GraphFeatureExtractor.fit(case.training_loans, case.options)
    feature_matrix = extractor.compute_features(case.applicant_bins)
    features = dict(zip(GRAPH_FEATURES, feature_matrix.T, strict=True))
    edges = case.graph.find_applicant_edges(case.applicant_bins)
    weights = sparse.csr_array(
        (case.graph.compute_edge_weights(edges), edges.targets, edges.offsets),
        shape=(len(case.applicant_bins), NODE_COUNT),
    )
    strengths = weights.sum(axis=1)
    expected = (weights @ events + 3 * events.mean()) / (strengths + 3)
    assert features["neighbour_rate"] == pytest.approx(expected, abs=2e-3)

    membership = np.eye(NODE_COUNT)[extractor.clusters.cluster_ids]
    cluster_rates = (events @ membership + 3 * events.mean()) / (membership.sum(axis=0) + 3)
    has_edges = strengths > 0
    cluster_fractions = (weights @ membership)[has_edges] / strengths[has_edges, None]
    expected = cluster_fractions @ cluster_rates
    assert features["cluster_rate"][has_edges] == pytest.approx(expected, abs=1e-5)


def test_belonging_is_higher_in_graph_of_likely_outcome(gaussian_sample):
    loans, _ = gaussian_sample
    case = build_graph_case(gaussian_sample, neighbours=20)
    features = case.compute_applicant_features(features=("defaulted_belonging", "repaid_belonging"))
    differences = features["defaulted_belonging"] - features["repaid_belonging"]
    is_risky = loans.values[NODE_COUNT:, 0] > 0.5
    assert differences[is_risky].mean() > 0.2
    assert differences[~is_risky].mean() < -0.1
    assert features["repaid_belonging"][~is_risky].mean() == pytest.approx(0.55, abs=0.12)
