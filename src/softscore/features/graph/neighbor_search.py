"""Exact k-nearest-neighbor and radius search, without a full distance matrix in memory."""

from typing import NamedTuple

import numpy as np
from numba import njit

from softscore.arrays import Floats, Ints
from softscore.data.tape.credit_files import compute_offsets
from softscore.features.graph.distance_kernels import (
    QUERY_BLOCK_SIZE,
    fill_powered_distances,
    find_block_neighbors,
)
from softscore.features.graph.distances import DistanceMetric
from softscore.utils.parallel import map_parallel

_PAIRS_PER_TASK = 5_000_000


class EdgeList(NamedTuple):
    """Directed edges in CSR form: source `i` links to `targets[offsets[i]:offsets[i + 1]]`."""

    offsets: Ints
    targets: Ints
    distances: Floats

    @property
    def degrees(self) -> Floats:
        """The number of edges of each source."""
        return (self.offsets[1:] - self.offsets[:-1]).astype(np.float64)

    def sum_by_node(self, edge_values: Floats) -> Floats:
        """Return, for each source, the sum of `edge_values` over its edges."""
        return _sum_segments(self.offsets, edge_values)


def find_neighbors(
    metric: DistanceMetric,
    node_coordinates: Floats,
    query_coordinates: Floats,
    radius: float = 0.0,
    neighbor_count: int = 0,
    exclude_self: bool = False,
) -> EdgeList:
    """Link each query to its nearest nodes, or to all nodes within a radius.

    Args:
        metric: The fitted distance.
        node_coordinates: A C-contiguous array with shape (field, node).
        query_coordinates: Shape (query, field).
        radius: The maximum distance of a neighbor. It is ignored unless `neighbor_count` is 0.
        neighbor_count: The number of neighbors of each query. A tie goes to the lower node index.
        exclude_self: Whether query `i` is node `i`, and so must not be its own neighbor.
    """
    queries_per_task = max(_PAIRS_PER_TASK // node_coordinates.shape[1], QUERY_BLOCK_SIZE)

    def search_block(start: int) -> tuple[Ints, Ints, Floats]:
        # Numba would compile the kernel again for each other memory layout.
        block = np.ascontiguousarray(query_coordinates[start : start + queries_per_task])
        first_query_node = start if exclude_self else -1
        return find_block_neighbors(
            metric, node_coordinates, block, radius, neighbor_count, first_query_node
        )

    # An empty batch still runs one task, which returns arrays of the right types.
    blocks = map_parallel(search_block, range(0, max(len(query_coordinates), 1), queries_per_task))
    if len(blocks) == 1:
        degrees, targets, distances = blocks[0]
    else:
        degrees, targets, distances = map(np.concatenate, zip(*blocks, strict=True))
    return EdgeList(compute_offsets(degrees), targets, distances)


def compute_distances(
    metric: DistanceMetric, node_coordinates: Floats, query_coordinates: Floats
) -> Floats:
    """Return the dense matrix of distances, with shape (query, node).

    Args:
        metric: The fitted distance.
        node_coordinates: Shape (field, node).
        query_coordinates: Shape (query, field).
    """
    distances = np.empty((len(query_coordinates), node_coordinates.shape[1]), dtype=np.float32)
    fill_powered_distances(metric, node_coordinates, query_coordinates, distances)
    if metric.power[0] == 2:
        np.sqrt(distances, out=distances)
    return distances


@njit(cache=True, nogil=True)
def _sum_segments(offsets: Ints, values: Floats) -> Floats:
    sums = np.zeros(len(offsets) - 1)
    for segment in range(len(sums)):
        for value in values[offsets[segment] : offsets[segment + 1]]:
            sums[segment] += value
    return sums
