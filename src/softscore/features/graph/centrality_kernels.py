"""Numba kernels for Brandes's algorithm. `centrality.PivotPaths` describes their arrays."""

import numpy as np
from numba import njit

from softscore.arrays import Floats, Ints

_UNREACHABLE = 32_000
"""The hop count of a node that no path reaches. It fits in an int16."""


@njit(cache=True, nogil=True)
def aggregate_centralities(hops: Ints, dependencies: Floats, pivot_weights: Floats) -> Floats:
    """Return the closeness, harmonic, betweenness and percolation centrality of each row.

    They are normalized as in networkx. Closeness has Wasserman and Faust's correction for a
    disconnected graph.
    """
    centralities = np.zeros((len(hops), 4))
    total_loans = pivot_weights[0].sum()
    total_defaults = pivot_weights[1].sum()
    for node in range(len(hops)):
        reachable_loans = 0.0
        total_length = 0.0
        harmonic = 0.0
        betweenness = 0.0
        percolation = 0.0
        other_loans = total_loans
        other_defaults = total_defaults
        for pivot in range(hops.shape[1]):
            hop_count = hops[node, pivot]
            loan_weight = pivot_weights[0, pivot]
            default_weight = pivot_weights[1, pivot]
            if hop_count == 0:  # The node is this pivot.
                other_loans -= loan_weight
                other_defaults -= default_weight
            elif hop_count < _UNREACHABLE:
                reachable_loans += loan_weight
                total_length += loan_weight * hop_count
                harmonic += loan_weight / hop_count
                betweenness += loan_weight * dependencies[node, pivot]
                percolation += default_weight * dependencies[node, pivot]
        if reachable_loans:
            destination_count = max(other_loans - 1, 1)
            centralities[node, 0] = reachable_loans / total_length * reachable_loans / other_loans
            centralities[node, 1] = harmonic / other_loans
            centralities[node, 2] = betweenness / other_loans / destination_count
            centralities[node, 3] = percolation / max(other_defaults, 1) / destination_count
    return centralities


@njit(cache=True, nogil=True, error_model="numpy")
def run_brandes_search(
    offsets: Ints,
    targets: Ints,
    pivots: Ints,
    columns: Ints,
    hops: Ints,
    log_path_counts: Floats,
    dependencies: Floats,
) -> None:
    """Search from some of the pivots, and fill their columns of the three output arrays.

    Path counts are rescaled at each level of the search, because they would overflow in a dense
    graph with a large diameter.

    Args:
        offsets: The CSR row offsets of the symmetric adjacency matrix.
        targets: Its CSR column indices.
        pivots: The node index of every pivot.
        columns: The indices into `pivots` that this call handles.
        hops: Output.
        log_path_counts: Output.
        dependencies: Output.
    """
    node_count = len(hops)
    queue = np.empty(node_count + 1, dtype=np.uint32)
    node_levels = np.empty(node_count, dtype=np.int16)
    path_counts = np.empty(node_count)
    dependency_per_path = np.empty(node_count)
    level_starts = np.zeros(node_count + 2, dtype=np.int64)
    level_scales = np.ones(node_count + 1)
    # Each queued node's neighbors on the next level, so that the backward pass skips the others.
    successors = np.empty(len(targets) // 2 + 1, np.uint32)
    successor_offsets = np.zeros(node_count + 1, np.uint32)
    for column in columns:
        node_levels[:] = _UNREACHABLE
        path_counts[:] = 0
        log_path_counts[:, column] = 0
        dependencies[:, column] = 0
        queue[0] = pivots[column]
        node_levels[pivots[column]] = 0
        path_counts[pivots[column]] = 1
        level = 0
        queue_length = 1
        successor_count = np.uint32(0)
        log_scale = 0.0

        # The forward pass counts shortest paths. Both appends are branch-free.
        while level_starts[level] < queue_length and level < _UNREACHABLE - 1:
            level_starts[level + 1] = queue_length
            frontier = queue[level_starts[level] : queue_length]
            level_scales[level] = path_counts[frontier].max()
            log_scale += np.log(level_scales[level])
            for position in range(level_starts[level], level_starts[level + 1]):
                node = queue[position]
                path_count = max(path_counts[node] / level_scales[level], 1e-300)
                path_counts[node] = path_count
                log_path_counts[node, column] = np.log(path_count) + log_scale
                for edge in range(offsets[node], offsets[node + 1]):
                    successors[successor_count] = targets[edge]
                    is_successor = node_levels[targets[edge]] > level
                    successor_count = np.uint32(successor_count + is_successor)
                for successor in successors[successor_offsets[position] : successor_count]:
                    queue[queue_length] = successor
                    queue_length += node_levels[successor] == _UNREACHABLE
                    node_levels[successor] = level + 1
                    path_counts[successor] += path_count
                successor_offsets[position + 1] = successor_count
            level += 1

        # The backward pass accumulates dependencies, from the farthest node to the pivot.
        dependency_per_path[:] = 0
        for position in range(level_starts[level] - 1, 0, -1):
            node = queue[position]
            successor_sum = 0.0
            start = successor_offsets[position]
            for successor in successors[start : successor_offsets[position + 1]]:
                successor_sum += dependency_per_path[successor]
            dependencies[node, column] = path_counts[node] * successor_sum
            level_scale = level_scales[node_levels[node]]
            dependency_per_path[node] = (1 / path_counts[node] + successor_sum) / level_scale
        hops[:, column] = node_levels


@njit(cache=True, nogil=True)
def extend_paths_to_applicants(
    offsets: Ints, targets: Ints, hops: Ints, log_path_counts: Floats, dependencies: Floats
) -> tuple[Ints, Floats]:
    """Return the hops and dependencies of applicants, both with shape (applicant, pivot).

    The hops are exact. The dependencies are approximate: an applicant takes its fraction of the
    shortest paths to each farther neighbor, and the same fraction of that neighbor's dependency.
    Its effect on the paths beyond its neighbors is ignored.

    Args:
        offsets: The CSR row offsets of the applicants' edges.
        targets: The node at the end of each edge.
        hops: The nodes' hop counts.
        log_path_counts: The nodes' log path counts.
        dependencies: The nodes' dependencies.
    """
    applicant_count = len(offsets) - 1
    pivot_count = hops.shape[1]
    applicant_hops = np.full((applicant_count, pivot_count), _UNREACHABLE, dtype=np.int16)
    applicant_dependencies = np.zeros((applicant_count, pivot_count), dtype=np.float32)
    # An applicant's path count is `path_counts * exp(log_scales)`, as in log-sum-exp.
    log_scales = np.empty(pivot_count, dtype=np.float32)
    path_counts = np.empty(pivot_count, dtype=np.float32)
    for applicant in range(applicant_count):
        neighbors = targets[offsets[applicant] : offsets[applicant + 1]]
        min_hops = applicant_hops[applicant]
        log_scales[:] = -np.inf
        path_counts[:] = 0
        for node in neighbors:
            for pivot in range(pivot_count):
                min_hops[pivot] = min(min_hops[pivot], hops[node, pivot] + 1)
        for node in neighbors:
            for pivot in range(pivot_count):
                is_predecessor = hops[node, pivot] < min_hops[pivot]
                candidate = log_path_counts[node, pivot] if is_predecessor else log_scales[pivot]
                log_scales[pivot] = max(log_scales[pivot], candidate)
        for node in neighbors:
            for pivot in range(pivot_count):
                if hops[node, pivot] < min_hops[pivot]:
                    path_counts[pivot] += np.exp(log_path_counts[node, pivot] - log_scales[pivot])
        for node in neighbors:
            for pivot in range(pivot_count):
                extra_hops = hops[node, pivot] - min_hops[pivot]
                if extra_hops > 0:
                    # The node's existing paths stay shortest only if it is one hop farther.
                    log_count = log_path_counts[node, pivot] - log_scales[pivot]
                    existing_count = np.exp(log_count) if extra_hops == 1 else 0
                    fraction = path_counts[pivot] / (path_counts[pivot] + existing_count)
                    node_dependency = dependencies[node, pivot]
                    applicant_dependencies[applicant, pivot] += fraction * (1 + node_dependency)
    return applicant_hops, applicant_dependencies
