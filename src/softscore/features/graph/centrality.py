"""Shortest-path centralities, estimated from a sample of source nodes called pivots.

The length of a path is its number of edges. Half of the pivots are defaulted loans, because
percolation centrality counts only the paths that start at one.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from softscore.arrays import Floats, Ints, NamedArrays
from softscore.features.graph.centrality_kernels import (
    aggregate_centralities,
    extend_paths_to_applicants,
    run_brandes_search,
)
from softscore.features.graph.neighbor_search import EdgeList
from softscore.utils.parallel import get_thread_count, map_parallel

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class PivotPaths:
    """The shortest paths from each pivot. The first three arrays have shape (node, pivot).

    Attributes:
        hops: The length of the shortest path from the pivot to the node.
        log_path_counts: The logarithm of the number of those shortest paths.
        dependencies: Brandes's dependency of the pivot on the node.
        pivot_weights: Shape (2, pivot). Row 0 has the number of loans that each pivot represents,
            and row 1 the number of defaulted loans.
    """

    hops: Ints
    log_path_counts: Floats
    dependencies: Floats
    pivot_weights: Floats

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> Self:
        return cls(arrays["hops"], arrays["routes"], arrays["load"], arrays["stands"])

    def to_arrays(self) -> NamedArrays:
        return {
            "hops": self.hops,
            "routes": self.log_path_counts,
            "load": self.dependencies,
            "stands": self.pivot_weights,
        }


def search_from_pivots(adjacency: csr_array, events: Ints, pivot_count: int) -> PivotPaths:
    """Select pivots, and run a breadth-first search from each.

    Args:
        adjacency: The symmetric adjacency matrix, with 32-bit indices. The nodes must be in random
            order, because the first nodes of each outcome become the pivots.
        events: 1 for each node whose loan defaulted, else 0.
        pivot_count: The maximum number of pivots.
    """
    pivots = _select_pivots(events, pivot_count)
    hops = np.empty((len(events), len(pivots)), dtype=np.int16)
    log_path_counts = np.empty(hops.shape, dtype=np.float32)
    dependencies = np.empty(hops.shape, dtype=np.float32)
    offsets = adjacency.indptr.astype(np.uint32)
    targets = adjacency.indices.view(np.uint32)

    def search_columns(columns: Ints) -> None:
        run_brandes_search(offsets, targets, pivots, columns, hops, log_path_counts, dependencies)

    map_parallel(search_columns, np.array_split(np.arange(len(pivots)), get_thread_count()))
    pivot_events = events[pivots]
    loans_per_pivot = np.bincount(events)[pivot_events] / np.bincount(pivot_events)[pivot_events]
    pivot_weights = np.array([loans_per_pivot, loans_per_pivot * pivot_events])
    return PivotPaths(hops, log_path_counts, dependencies, pivot_weights)


def compute_node_centralities(paths: PivotPaths) -> Floats:
    """Return a row for each node, with a column for each of `options.PATH_FEATURES`."""
    return aggregate_centralities(paths.hops, paths.dependencies, paths.pivot_weights)


def compute_applicant_centralities(paths: PivotPaths, edges: EdgeList) -> Floats:
    """Return the centralities of each applicant, as if it alone were added to the graph.

    Args:
        paths: The shortest paths in the graph of training loans.
        edges: The edges from each applicant to the nodes of that graph.
    """
    hops, dependencies = extend_paths_to_applicants(
        edges.offsets, edges.targets, paths.hops, paths.log_path_counts, paths.dependencies
    )
    return aggregate_centralities(hops, dependencies, paths.pivot_weights)


def _select_pivots(events: Ints, pivot_count: int) -> Ints:
    """Take half of the pivots from each outcome, unless one outcome has too few loans."""
    defaulted_nodes = np.flatnonzero(events)
    repaid_nodes = np.flatnonzero(events == 0)
    default_quota = max(pivot_count // 2, pivot_count - len(repaid_nodes))
    default_count = min(len(defaulted_nodes), default_quota)
    return np.r_[defaulted_nodes[:default_count], repaid_nodes[: pivot_count - default_count]]
