"""PageRank in a weighted graph, and its approximation for an applicant."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from softscore.arrays import Floats, NamedArrays
from softscore.features.graph.neighbor_search import EdgeList

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_DAMPING = 0.85
_TOLERANCE = 1e-5
_MAX_ITERATIONS = 80
"""Damping alone brings the error under `_TOLERANCE` by then. Any later change is rounding noise."""


@dataclass(frozen=True)
class PageRank:
    """The PageRank of a graph's nodes.

    Attributes:
        ranks: The rank of each node, scaled to a mean of 1.
        strengths: The sum of each node's edge weights.
        teleport_rank: One element: the rank of a node that has no edges.
    """

    ranks: Floats
    strengths: Floats
    teleport_rank: Floats

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> Self:
        return cls(arrays["rank"], arrays["strength"], arrays["floor"])

    def to_arrays(self) -> NamedArrays:
        return {"rank": self.ranks, "strength": self.strengths, "floor": self.teleport_rank}

    def estimate_applicant_ranks(self, edges: EdgeList, edge_weights: Floats) -> Floats:
        """Return each applicant's rank, assuming that the nodes' ranks do not change.

        Args:
            edges: The edges from each applicant to the nodes of the graph.
            edge_weights: The weight of each of `edges`.
        """
        neighbor_strengths = self.strengths[edges.targets] + edge_weights
        inflows = _DAMPING * self.ranks[edges.targets] * edge_weights / neighbor_strengths
        return self.teleport_rank + edges.sum_by_node(inflows)


def compute_pagerank(adjacency: csr_array) -> PageRank:
    """Compute PageRank by power iteration on the symmetric matrix of edge weights."""
    strengths = adjacency.sum(axis=1)
    is_isolated = strengths == 0
    divisors = np.where(strengths > 0, strengths, 1)
    ranks = np.ones(len(strengths), dtype=np.float32)
    for _ in range(_MAX_ITERATIONS):
        teleport_rank = 1 - _DAMPING + _DAMPING * ranks[is_isolated].sum() / len(ranks)
        next_ranks = teleport_rank + _DAMPING * (adjacency @ (ranks / divisors))
        mean_change = np.abs(next_ranks - ranks).mean()
        ranks = next_ranks
        if mean_change < _TOLERANCE:
            break
    return PageRank(ranks, strengths, np.array([teleport_rank]))
