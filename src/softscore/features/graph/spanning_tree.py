"""The minimum spanning tree of the loans, and the edges that an applicant would have in it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit

from softscore.arrays import Floats, Ints, Mask, NamedArrays
from softscore.data.tape.credit_files import compute_offsets
from softscore.features.graph.distances import DistanceMetric
from softscore.features.graph.neighbor_search import EdgeList, compute_distances

CANDIDATE_COUNT = 32
"""An applicant's tree edges are selected from this many nearest neighbors."""


@dataclass(frozen=True)
class PrimOrder:
    """The order in which Prim's algorithm added the nodes, which is enough to insert another.

    Attributes:
        node_steps: For each node, the step at which it was added.
        step_lengths: For each step, the length of the edge that it added.
    """

    node_steps: Ints
    step_lengths: Floats

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> Self:
        return cls(arrays["turn"], arrays["steps"])

    def to_arrays(self) -> NamedArrays:
        return {"turn": self.node_steps, "steps": self.step_lengths}

    def select_tree_edges(self, candidates: EdgeList) -> EdgeList:
        """Keep those of each applicant's `candidates` that a tree rebuilt with it would have."""
        is_tree_edge = _mark_tree_edges(*candidates, self.node_steps, self.step_lengths)
        offsets = compute_offsets(is_tree_edge.astype(np.int64))[candidates.offsets]
        return EdgeList(
            offsets, candidates.targets[is_tree_edge], candidates.distances[is_tree_edge]
        )


def build_spanning_tree(
    metric: DistanceMetric, node_coordinates: Floats
) -> tuple[EdgeList, PrimOrder]:
    """Run Prim's algorithm from node 0, with one row of distances in memory at a time.

    Args:
        metric: The fitted distance.
        node_coordinates: Shape (field, node).

    Returns:
        The tree's edges, each listed from both of its ends, and the order of the nodes.
    """
    node_count = node_coordinates.shape[1]
    parents = np.zeros(node_count, dtype=np.int32)
    parent_distances = np.full(node_count, np.inf, dtype=np.float32)
    is_outside_tree = np.ones(node_count, dtype=bool)
    node_steps = np.zeros(node_count, dtype=np.int32)
    step_lengths = np.zeros(node_count, dtype=np.float32)
    node = 0
    for step in range(1, node_count):
        query = node_coordinates[None, :, node].copy()
        distances = compute_distances(metric, node_coordinates, query)[0]
        node = _run_prim_step(distances, node, is_outside_tree, parent_distances, parents)
        node_steps[node] = step
        step_lengths[step] = parent_distances[node]

    children = np.arange(1, node_count)
    sources = np.r_[children, parents[1:]]
    targets = np.r_[parents[1:], children].astype(np.int32)
    lengths = np.tile(parent_distances[1:], 2)
    order = np.argsort(sources, kind="stable")
    offsets = compute_offsets(np.bincount(sources, minlength=node_count))
    return EdgeList(offsets, targets[order], lengths[order]), PrimOrder(node_steps, step_lengths)


@njit(cache=True, nogil=True)
def _run_prim_step(
    distances: Floats,
    added_node: int,
    is_outside_tree: Mask,
    parent_distances: Floats,
    parents: Ints,
) -> int:
    """Add a node to the tree, update the last three arrays in place, and return the next node.

    Args:
        distances: The distance from `added_node` to every node.
        added_node: The node that joins the tree.
        is_outside_tree: Whether each node has yet to join.
        parent_distances: Each node's distance to its nearest tree node.
        parents: Each node's nearest tree node.
    """
    is_outside_tree[added_node] = False
    nearest_node = 0
    min_distance = np.inf
    for node in range(len(distances)):
        if is_outside_tree[node] & (distances[node] < parent_distances[node]):
            parent_distances[node] = distances[node]
            parents[node] = added_node
        if is_outside_tree[node] & (parent_distances[node] < min_distance):
            nearest_node = node
            min_distance = parent_distances[node]
    return nearest_node


@njit(cache=True, nogil=True)
def _mark_tree_edges(
    offsets: Ints, targets: Ints, distances: Floats, node_steps: Ints, step_lengths: Floats
) -> Mask:
    """Mark the candidate edges that are not the longest edge of any cycle.

    Two candidate edges of an applicant form a cycle with the tree path between their targets. The
    longest edge on that path is the longest one that Prim's algorithm added between the targets.
    """
    is_tree_edge = np.ones(len(targets), dtype=np.bool_)
    for applicant in range(len(offsets) - 1):
        start = offsets[applicant]
        edges = start + np.argsort(node_steps[targets[start : offsets[applicant + 1]]])
        next_steps = node_steps[targets[edges]] + 1
        segment_maxima = [
            step_lengths[next_steps[index] : next_steps[index + 1]].max()
            for index in range(len(edges) - 1)
        ]
        for first in range(len(edges) - 1):
            path_maximum = 0.0
            for second in range(first + 1, len(edges)):
                path_maximum = max(path_maximum, float(segment_maxima[second - 1]))
                is_first_longer = distances[edges[first]] > distances[edges[second]]
                longer_edge = edges[first] if is_first_longer else edges[second]
                is_tree_edge[longer_edge] &= path_maximum > distances[longer_edge]
    return is_tree_edge
