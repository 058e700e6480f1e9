"""The nodes of a similarity graph, and the rule that links a loan to them."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from softscore.arrays import Floats, Ints, NamedArrays
from softscore.features.graph.distances import DistanceMetric
from softscore.features.graph.memory_limits import check_tied_distances
from softscore.features.graph.neighbor_search import EdgeList, compute_distances, find_neighbors
from softscore.features.graph.options import GraphOptions
from softscore.features.graph.spanning_tree import CANDIDATE_COUNT, PrimOrder, build_spanning_tree

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_EDGE_SAMPLE_NODES = 500
"""The mean edge length is estimated from the edges of this many nodes."""
_RADIUS_SAMPLE_NODES = 2000
_RADIUS_BLOCK_ROWS = 250


@dataclass(frozen=True)
class SimilarityGraph:
    """Training loans and an edge rule. The edges between them are not stored: scoring needs none.

    Attributes:
        metric: The fitted distance.
        bins: The binned training loans, with shape (node, field).
        radius: The maximum edge length in a threshold graph, else 0.
        neighbor_count: The number of nearest neighbors to search for, or 0 in a threshold graph.
        mean_edge_length: The mean length of the edges between loans that are not identical.
        prim_order: The order of the nodes if the graph is a spanning tree, else None.
    """

    metric: DistanceMetric
    bins: Ints
    radius: float
    neighbor_count: int
    mean_edge_length: float
    prim_order: PrimOrder | None

    @classmethod
    def fit(
        cls, metric: DistanceMetric, bins: Ints, options: GraphOptions, all_edges: bool
    ) -> tuple[Self, EdgeList]:
        """Fit the edge rule, and return the graph with the edges between its nodes.

        Args:
            metric: The fitted distance.
            bins: The binned training loans. They must be in random order, because samples are
                taken from the first rows.
            options: The graph type, with its `alpha` or `neighbours`.
            all_edges: Whether to find the edges of every node. If false, the result may have only
                those of the first `_EDGE_SAMPLE_NODES` nodes.
        """
        node_coordinates = _get_node_coordinates(metric, bins)
        radius = 0.0
        neighbor_count = 0
        prim_order = None
        if options.graph == "tree":
            edges, prim_order = build_spanning_tree(metric, node_coordinates)
            neighbor_count = min(CANDIDATE_COUNT, len(bins))
        else:
            if options.graph == "threshold":
                radius = _estimate_radius(metric, node_coordinates, options.get_effective_alpha())
            else:
                neighbor_count = min(options.neighbours, len(bins) - 1)
            queries = metric.get_coordinates(bins if all_edges else bins[:_EDGE_SAMPLE_NODES])
            edges = find_neighbors(
                metric, node_coordinates, queries, radius, neighbor_count, exclude_self=True
            )
        mean_edge_length = _estimate_mean_edge_length(edges)
        return cls(metric, bins, radius, neighbor_count, mean_edge_length, prim_order), edges

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> Self:
        radius, neighbor_count, mean_edge_length = arrays["rule"].tolist()
        return cls(
            metric=DistanceMetric.from_arrays(arrays),
            bins=arrays["bins"],
            radius=radius,
            neighbor_count=int(neighbor_count),
            mean_edge_length=mean_edge_length,
            prim_order=PrimOrder.from_arrays(arrays) if "turn" in arrays else None,
        )

    def to_arrays(self) -> NamedArrays:
        arrays = self.metric.to_arrays()
        arrays["bins"] = self.bins
        if self.prim_order is not None:
            arrays |= self.prim_order.to_arrays()
        arrays["rule"] = np.array([self.radius, self.neighbor_count, self.mean_edge_length])
        return arrays

    def __len__(self) -> int:
        return len(self.bins)

    @cached_property
    def node_coordinates(self) -> Floats:
        """The coordinates of the training loans, with shape (field, node)."""
        return _get_node_coordinates(self.metric, self.bins)

    def find_applicant_edges(self, bins: Ints) -> EdgeList:
        """Return the edges of each row of `bins`, as if it alone were added to the graph."""
        queries = self.metric.get_coordinates(bins)
        edges = find_neighbors(
            self.metric, self.node_coordinates, queries, self.radius, self.neighbor_count
        )
        if self.prim_order is None:
            return edges
        return self.prim_order.select_tree_edges(edges)

    def compute_edge_weights(self, edges: EdgeList) -> Floats:
        """Return `1 / (1 + (length / mean_edge_length) ** 2)` for each of `edges`."""
        weights = np.square(edges.distances / np.float32(self.mean_edge_length))
        weights += 1
        return np.reciprocal(weights, out=weights)

    def compute_strengths(self, edges: EdgeList) -> Floats:
        """Return the sum of the edge weights of each source in `edges`."""
        return edges.sum_by_node(self.compute_edge_weights(edges))

    def build_adjacency_matrix(self, edges: EdgeList, symmetric: bool) -> csr_array:
        """Return the symmetric sparse matrix of edge weights.

        Args:
            edges: The edges of every node.
            symmetric: Whether `edges` already lists each edge from both ends. If it does not, two
                nodes are linked if either is a neighbor of the other.
        """
        from scipy import sparse

        adjacency = sparse.csr_array(
            (self.compute_edge_weights(edges), edges.targets, edges.offsets.astype(np.int32)),
            shape=(len(self), len(self)),
        )
        return adjacency if symmetric else adjacency.maximum(adjacency.T.tocsr())


def _get_node_coordinates(metric: DistanceMetric, bins: Ints) -> Floats:
    return np.ascontiguousarray(metric.get_coordinates(bins).T)


def _estimate_mean_edge_length(edges: EdgeList) -> float:
    """Return the mean positive length among the first nodes' edges, or 1 if there is none."""
    sample_edge_count = edges.offsets[: _EDGE_SAMPLE_NODES + 1][-1]
    lengths = edges.distances[:sample_edge_count]
    return float(lengths[lengths > 0].mean()) if lengths.any() else 1.0


def _estimate_radius(metric: DistanceMetric, node_coordinates: Floats, alpha: float) -> float:
    """Return the distance within which `alpha` percent of the pairs of the first nodes lie."""
    sample = np.ascontiguousarray(node_coordinates[:, :_RADIUS_SAMPLE_NODES])
    sample_size = sample.shape[1]
    pair_count = sample_size * (sample_size - 1) // 2
    rank = max(round(alpha / 100 * pair_count), 1)
    smallest_distances = np.empty(0, np.float32)
    radius = np.inf
    for start in range(0, sample_size - 1, _RADIUS_BLOCK_ROWS):
        queries = sample[:, start : start + _RADIUS_BLOCK_ROWS].T.copy()
        distances = compute_distances(metric, sample[:, start:].copy(), queries)
        is_above_diagonal = np.arange(len(distances))[:, None] < np.arange(distances.shape[1])
        candidates = distances[is_above_diagonal & (distances <= radius)]
        smallest_distances = np.r_[smallest_distances, candidates]
        if len(smallest_distances) >= rank:
            radius = float(np.partition(smallest_distances, rank - 1)[rank - 1])
            smallest_distances = smallest_distances[smallest_distances <= radius]
    check_tied_distances(len(smallest_distances) / max(pair_count, 1), node_coordinates.shape[1])
    return radius if pair_count else 0.0
