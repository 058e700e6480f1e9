"""One fitted similarity graph, and the features of the applicants that are attached to it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from softscore.arrays import Floats, Ints, NamedArrays, flatten_with_prefixes, group_by_prefix
from softscore.features.graph.belonging import MIN_BELONGING_LOANS, BelongingGraph
from softscore.features.graph.centrality import (
    PivotPaths,
    compute_applicant_centralities,
    compute_node_centralities,
    search_from_pivots,
)
from softscore.features.graph.default_rates import compute_base_rate, shrink_to_prior
from softscore.features.graph.distances import BinnedLoans, DistanceMetric, fit_distance_metric
from softscore.features.graph.louvain import ClusterRates
from softscore.features.graph.neighbor_search import EdgeList
from softscore.features.graph.options import (
    BELONGING_OUTCOMES,
    CLUSTER_FEATURES,
    PATH_FEATURES,
    RATE_FEATURES,
    GraphOptions,
)
from softscore.features.graph.pagerank import PageRank, compute_pagerank
from softscore.features.graph.similarity_graph import SimilarityGraph
from softscore.metrics.logistic import to_log_odds
from softscore.metrics.weighting import SampleWeight

_FRACTION_BOUNDS = (0.005, 0.995)
"""A fraction is clipped to this range before it is converted to log-odds."""
_MEDIAN_BELONGING = 0.5


@dataclass(frozen=True)
class GraphAnalysis:
    """A graph with its global statistics. A statistic that no feature needs is None.

    Attributes:
        graph: The fitted graph.
        pivot_paths: The shortest paths from the pivots.
        pagerank: The PageRank of the nodes.
        clusters: The Louvain clusters and their default rates.
        node_features: The centralities of the training loans, by feature name.
    """

    graph: SimilarityGraph
    pivot_paths: PivotPaths | None
    pagerank: PageRank | None
    clusters: ClusterRates | None
    node_features: dict[str, Floats]


def analyze_graph(
    metric: DistanceMetric, loans: BinnedLoans, options: GraphOptions
) -> GraphAnalysis:
    """Build the graph of `loans`, and compute the statistics that `options.features` need."""
    needs_adjacency = options.has_any_feature(*PATH_FEATURES, *CLUSTER_FEATURES, "pagerank")
    graph, edges = SimilarityGraph.fit(metric, loans.bins, options, all_edges=needs_adjacency)
    node_features = {"degree": edges.degrees, "strength": graph.compute_strengths(edges)}
    if not needs_adjacency:
        return GraphAnalysis(graph, None, None, None, node_features)

    adjacency = graph.build_adjacency_matrix(edges, symmetric=options.graph != "nearest")
    del edges  # This lowers the peak memory of the steps below.
    pivot_paths = None
    if options.has_any_feature(*PATH_FEATURES):
        pivot_paths = search_from_pivots(adjacency, loans.events, options.pivots)
        node_features |= zip(PATH_FEATURES, compute_node_centralities(pivot_paths).T, strict=True)
    pagerank = None
    if options.has_any_feature("pagerank"):
        pagerank = compute_pagerank(adjacency)
        node_features["pagerank"] = pagerank.ranks
    clusters = None
    if options.has_any_feature(*CLUSTER_FEATURES):
        clusters = ClusterRates.fit(
            adjacency, loans.events, options.prior_loans, loans.sample_weight
        )
    return GraphAnalysis(graph, pivot_paths, pagerank, clusters, node_features)


@dataclass(frozen=True)
class GraphFeatureExtractor:
    """Computes `options.features` for applicants, from one graph of training loans.

    Attributes:
        options: The options with which it was fitted.
        graph: The graph of the training loans.
        events: 1 for each node whose loan defaulted, else 0.
        base_rate: The smoothed default rate of the nodes.
        typical_features: For each feature, the value that `normalize_features` maps to 0.
        pivot_paths: The shortest paths from the pivots, if a feature needs them.
        pagerank: The PageRank of the nodes, if a feature needs it.
        clusters: The clusters and their default rates, if a feature needs them.
        belonging_graphs: The graph of each belonging feature whose outcome has enough loans.
        sample_weight: The sampling weight of each node, or None for equal weights.
    """

    options: GraphOptions
    graph: SimilarityGraph
    events: Ints
    base_rate: float
    typical_features: Floats
    pivot_paths: PivotPaths | None
    pagerank: PageRank | None
    clusters: ClusterRates | None
    belonging_graphs: dict[str, BelongingGraph]
    sample_weight: SampleWeight = None

    @classmethod
    def fit(cls, loans: BinnedLoans, options: GraphOptions) -> Self:
        """Fit the distance and the graphs.

        Args:
            loans: The training loans. They must be in random order, because samples are taken from
                the first rows.
            options: The distance, the graph type and the features.
        """
        metric = fit_distance_metric(loans, options.distance)
        analysis = analyze_graph(metric, loans, options)
        belonging_graphs: dict[str, BelongingGraph] = {}
        for feature, event in BELONGING_OUTCOMES.items():
            if feature in options.features:
                outcome_bins = loans.bins[loans.events == event]
                if len(outcome_bins) >= MIN_BELONGING_LOANS:
                    belonging_graphs[feature] = BelongingGraph.fit(metric, outcome_bins, options)
        base_rate = compute_base_rate(loans.events, loans.sample_weight)
        typical_values: dict[str, Any] = {
            name: values.mean() for name, values in analysis.node_features.items()
        }
        typical_values |= dict.fromkeys(RATE_FEATURES, base_rate)
        typical_values |= dict.fromkeys(BELONGING_OUTCOMES, _MEDIAN_BELONGING)
        return cls(
            options=options,
            graph=analysis.graph,
            events=loans.events.astype(np.uint8),
            base_rate=base_rate,
            typical_features=np.array([typical_values[name] for name in options.features]),
            pivot_paths=analysis.pivot_paths,
            pagerank=analysis.pagerank,
            clusters=analysis.clusters,
            belonging_graphs=belonging_graphs,
            sample_weight=loans.sample_weight,
        )

    @classmethod
    def from_arrays(cls, options: GraphOptions, arrays: NamedArrays) -> Self:
        groups = group_by_prefix(arrays)
        return cls(
            options=options,
            graph=SimilarityGraph.from_arrays(groups["graph"]),
            events=arrays["bad"],
            base_rate=float(arrays["usual"][0]),
            typical_features=arrays["typical"],
            pivot_paths=PivotPaths.from_arrays(groups["paths"]) if "paths" in groups else None,
            pagerank=PageRank.from_arrays(groups["pagerank"]) if "pagerank" in groups else None,
            clusters=ClusterRates.from_arrays(groups["clusters"]) if "clusters" in groups else None,
            belonging_graphs={
                feature: BelongingGraph.from_arrays(groups[feature])
                for feature in BELONGING_OUTCOMES
                if feature in groups
            },
            sample_weight=arrays.get("sample_weight"),
        )

    def to_arrays(self) -> NamedArrays:
        components = {
            "graph": self.graph,
            "paths": self.pivot_paths,
            "pagerank": self.pagerank,
            "clusters": self.clusters,
        } | self.belonging_graphs
        groups = {
            prefix: component.to_arrays()
            for prefix, component in components.items()
            if component is not None
        }
        arrays = flatten_with_prefixes(groups)
        if self.sample_weight is not None:
            arrays["sample_weight"] = self.sample_weight
        return arrays | {
            "bad": self.events,
            "usual": np.array([self.base_rate]),
            "typical": self.typical_features,
        }

    def compute_features(self, bins: Ints) -> Floats:
        """Return a row for each applicant in `bins`, with a column for each configured feature."""
        edges = self.graph.find_applicant_edges(bins)
        edge_weights = self.graph.compute_edge_weights(edges)
        strengths = edges.sum_by_node(edge_weights)
        features: dict[str, Floats] = {"degree": edges.degrees, "strength": strengths}
        if "neighbour_rate" in self.options.features:
            features["neighbour_rate"] = self._compute_neighbor_rates(
                edges, edge_weights, strengths
            )
        if self.pivot_paths is not None:
            centralities = compute_applicant_centralities(self.pivot_paths, edges)
            features |= zip(PATH_FEATURES, centralities.T, strict=True)
        if self.pagerank is not None:
            features["pagerank"] = self.pagerank.estimate_applicant_ranks(edges, edge_weights)
        if self.clusters is not None:
            features |= self._average_cluster_rates(self.clusters, edges, edge_weights, strengths)
        for feature in BELONGING_OUTCOMES:
            if feature in self.belonging_graphs:
                features[feature] = self.belonging_graphs[feature].compute_belonging(bins)
            else:
                features[feature] = np.zeros(len(bins))
        return np.column_stack([features[name] for name in self.options.features])

    def normalize_features(self, features: Floats) -> Floats:
        """Rescale `features` so that 0 is typical of this graph, and graphs can be averaged.

        A fraction becomes a difference of log-odds, and any other feature a damped log-ratio.
        """
        log_odds = to_log_odds(features.clip(*_FRACTION_BOUNDS))
        typical_log_odds = to_log_odds(self.typical_features.clip(*_FRACTION_BOUNDS))
        log_ratios = np.log(0.1 + 0.9 * features / self.typical_features.clip(1e-30))
        return np.where(self._is_fraction, log_odds - typical_log_odds, log_ratios)

    @cached_property
    def _is_fraction(self) -> list[bool]:
        """Whether each feature lies between 0 and 1."""
        return [
            feature in RATE_FEATURES or feature in BELONGING_OUTCOMES
            for feature in self.options.features
        ]

    def _compute_neighbor_rates(
        self, edges: EdgeList, edge_weights: Floats, strengths: Floats
    ) -> Floats:
        """Return the default rate of each applicant's neighbors, by edge and sampling weight."""
        if self.sample_weight is not None:
            edge_weights = edge_weights * self.sample_weight[edges.targets]
            strengths = edges.sum_by_node(edge_weights)
        default_weights = edges.sum_by_node(edge_weights * self.events[edges.targets])
        return shrink_to_prior(default_weights, strengths, self.base_rate, self.options.prior_loans)

    def _average_cluster_rates(
        self, clusters: ClusterRates, edges: EdgeList, edge_weights: Floats, strengths: Floats
    ) -> dict[str, Floats]:
        """Average the rates of each applicant's neighbors' clusters, weighted by edge weight.

        An applicant with no edges gets the base rate.
        """
        neighbor_clusters = clusters.cluster_ids[edges.targets]

        def average_rates(rates: Floats) -> Floats:
            excess = edges.sum_by_node(edge_weights * (rates[neighbor_clusters] - self.base_rate))
            return self.base_rate + excess / strengths.clip(1e-30)

        return {
            "cluster_rate": average_rates(clusters.rates),
            "selected_rate": average_rates(clusters.significant_rates),
        }
