"""Numba kernels that compute distances and select neighbors by brute force.

Every distance is accumulated field by field in one fixed order, so it does not depend on the batch.
The kernels work on distances raised to `metric.power`, which are called powered distances here.
Inner loops are branch-free so that they vectorize. The kernels share one module because Numba
invalidates a cached function only when its own file changes.
"""

import numpy as np
from numba import njit

from softscore.arrays import Floats, Ints
from softscore.features.graph.distances import DistanceMetric

QUERY_BLOCK_SIZE = 8
"""The number of queries whose distances to all nodes are in memory at once."""
_TILE_SIZE = 4096
"""The number of nodes in a tile, whose coordinates stay in the CPU cache for a block of queries."""
_SIMD_WIDTH = 32
_INITIAL_EDGES_PER_QUERY = 16
_RADIUS_TOLERANCE = 3e-7
"""The relative tolerance that keeps pairs at exactly the radius despite float32 rounding."""


@njit(cache=True, nogil=True, error_model="numpy")
def fill_powered_distances(
    metric: DistanceMetric, node_coordinates: Floats, query_coordinates: Floats, output: Floats
) -> None:
    """Write the powered distance between each query and each node to `output`.

    Args:
        metric: The fitted distance.
        node_coordinates: Shape (field, node).
        query_coordinates: Shape (query, field).
        output: A float32 buffer with at least one row for each query, and a column for each node.
    """
    _, max_differences, missing_differences, gower_weights, table_indices, tables, power = metric
    is_squared = power[0] == 2
    is_gower = gower_weights.any()
    unit = np.float32(1)
    weight_sums = np.empty(_TILE_SIZE, dtype=np.float32)
    for tile_start in range(0, node_coordinates.shape[1], _TILE_SIZE):
        tile_end = tile_start + _TILE_SIZE
        for query in range(len(query_coordinates)):
            sums = output[query, tile_start:tile_end]
            sums[:] = 0
            for field in range(len(node_coordinates)):
                node_values = node_coordinates[field, tile_start:tile_end]
                query_value = query_coordinates[query, field]
                max_difference = max_differences[field]
                missing_difference = missing_differences[field]
                if table_indices[field] >= 0:
                    terms = tables[table_indices[field], int(query_value)] ** np.float32(power[0])
                    for node in range(len(sums)):
                        sums[node] += terms[np.uint32(node_values[node])]
                elif is_squared and max_difference == missing_difference:
                    # NaN fails the comparison, so one test covers the cap and missing values.
                    for node in range(len(sums)):
                        term = abs(node_values[node] - query_value)
                        term = term if term < max_difference else max_difference
                        sums[node] += term * term
                else:
                    for node in range(len(sums)):
                        term = abs(node_values[node] - query_value)
                        term = max_difference if term > max_difference else term
                        term = missing_difference if np.isnan(term) else term
                        sums[node] += term * (term if is_squared else unit)
            if is_gower:
                # Divide by the total weight of the fields that neither loan is missing.
                weight_sums[:] = 0
                for field in range(len(node_coordinates)):
                    node_values = node_coordinates[field, tile_start:tile_end]
                    weight = gower_weights[field]
                    if not np.isnan(query_coordinates[query, field]):
                        for node in range(len(sums)):
                            is_missing = np.isnan(node_values[node])
                            weight_sums[node] += np.float32(0) if is_missing else weight
                for node in range(len(sums)):
                    sums[node] = sums[node] / weight_sums[node] if weight_sums[node] else unit


@njit(cache=True, nogil=True)
def find_block_neighbors(
    metric: DistanceMetric,
    node_coordinates: Floats,
    query_coordinates: Floats,
    radius: float,
    neighbor_count: int,
    first_query_node: int,
) -> tuple[Ints, Ints, Floats]:
    """Find each query's `neighbor_count` nearest nodes or, if that is 0, all within `radius`.

    Args:
        metric: The fitted distance.
        node_coordinates: Shape (field, node).
        query_coordinates: Shape (query, field).
        radius: The maximum distance of a neighbor. It is ignored unless `neighbor_count` is 0.
        neighbor_count: The number of neighbors of each query, or 0.
        first_query_node: If the queries are consecutive nodes, the index of the first of them, so
            that none is its own neighbor. Otherwise -1.

    Returns:
        The number of neighbors of each query, and the concatenated indices and distances of those
        neighbors.
    """
    query_count = len(query_coordinates)
    node_count = node_coordinates.shape[1]
    is_squared = metric.power[0] == 2
    powered_radius = np.float32(radius ** metric.power[0] * (1 + _RADIUS_TOLERANCE))
    block_distances = np.empty((min(QUERY_BLOCK_SIZE, query_count), node_count), dtype=np.float32)
    neighbors = np.empty(node_count + 1, dtype=np.int32)
    degrees = np.zeros(query_count, dtype=np.int64)
    targets = np.empty(query_count * (neighbor_count or _INITIAL_EDGES_PER_QUERY), dtype=np.int32)
    distances = np.empty(len(targets), dtype=np.float32)
    edge_count = 0
    for query in range(query_count):
        if query % QUERY_BLOCK_SIZE == 0:
            block = query_coordinates[query : query + QUERY_BLOCK_SIZE]
            fill_powered_distances(metric, node_coordinates, block, block_distances)
        powered_distances = block_distances[query % QUERY_BLOCK_SIZE]
        if first_query_node >= 0:
            powered_distances[first_query_node + query] = np.inf
        if neighbor_count:
            degree = _select_nearest(powered_distances, neighbor_count, neighbors)
        else:
            degree = _select_within(powered_distances, powered_radius, neighbors)
        if edge_count + degree > len(targets):
            growth = max(degree, edge_count)
            targets = np.concatenate((targets[:edge_count], np.empty(growth, dtype=np.int32)))
            distances = np.concatenate((distances[:edge_count], np.empty(growth, dtype=np.float32)))
        for index in range(degree):
            distance = powered_distances[neighbors[index]]
            targets[edge_count + index] = neighbors[index]
            distances[edge_count + index] = np.sqrt(distance) if is_squared else distance
        degrees[query] = degree
        edge_count += degree
    return degrees, targets[:edge_count].copy(), distances[:edge_count].copy()


@njit(cache=True, nogil=True)
def _select_within(distances: Floats, max_distance: np.float32, output: Ints) -> int:
    """Write the indices of the `distances` up to `max_distance` to `output`; return their count."""
    count = 0
    for start in range(0, len(distances), _SIMD_WIDTH):
        chunk = distances[start : start + _SIMD_WIDTH]
        if len(chunk) == _SIMD_WIDTH:
            # Most chunks have no match, and one vector comparison skips them.
            has_match = False
            for index in range(_SIMD_WIDTH):
                has_match |= chunk[index] <= max_distance
            if not has_match:
                continue
        for index in range(len(chunk)):
            output[count] = start + index
            count += chunk[index] <= max_distance
    return count


@njit(cache=True, nogil=True)
def _select_nearest(distances: Floats, neighbor_count: int, output: Ints) -> int:
    """Write the indices of the `neighbor_count` smallest `distances` to `output`; return the count.

    The distances are divided into about twice `neighbor_count` groups. The k-th smallest group
    minimum is a tight upper bound on the k-th smallest distance, so only the few candidates within
    that bound are ranked. A tie goes to the lower index.
    """
    group_count = min(-(-2 * neighbor_count // _SIMD_WIDTH) * _SIMD_WIDTH, len(distances))
    minima = np.full(group_count, np.inf, dtype=np.float32)
    for start in range(0, len(distances), group_count):
        chunk = distances[start : start + group_count]
        for index in range(len(chunk)):
            minima[index] = chunk[index] if chunk[index] < minima[index] else minima[index]
    candidate_count = _select_within(distances, _find_kth_smallest(minima, neighbor_count), output)
    candidate_distances = distances[output[:candidate_count]]
    kth_distance = _find_kth_smallest(candidate_distances, neighbor_count)
    remaining_ties = neighbor_count - int((candidate_distances < kth_distance).sum())
    count = 0
    for index in range(candidate_count):
        output[count] = output[index]
        is_accepted_tie = candidate_distances[index] == kth_distance and remaining_ties > 0
        count += candidate_distances[index] < kth_distance or is_accepted_tie
        remaining_ties -= is_accepted_tie
    return count


@njit(cache=True, nogil=True)
def _find_kth_smallest(values: Floats, rank: int) -> np.float32:
    """Return the value of 1-based `rank` among non-negative float32 `values`.

    Non-negative floats sort like their bit patterns, so this is a binary search on the bits.
    """
    value_bits = values.view(np.int32)
    result_bits = np.zeros(1, dtype=np.int32)
    for bit in range(30, -1, -1):
        candidate_bits = np.int32(result_bits[0] | (1 << bit))
        smaller_count = np.int32(0)
        for index in range(len(value_bits)):
            smaller_count = np.int32(smaller_count + (value_bits[index] < candidate_bits))
        if smaller_count < rank:
            result_bits[0] = candidate_bits
    return result_bits.view(np.float32)[0]
