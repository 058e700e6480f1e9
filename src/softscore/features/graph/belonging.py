"""The belonging features: how strongly an applicant is linked to the loans of one outcome."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from softscore.arrays import Floats, Ints, NamedArrays
from softscore.features.graph.distances import DistanceMetric
from softscore.features.graph.options import GraphOptions
from softscore.features.graph.similarity_graph import SimilarityGraph

MIN_BELONGING_LOANS = 2
"""An outcome with fewer loans gets no graph."""
_QUANTILE_COUNT = 100


@dataclass(frozen=True)
class BelongingGraph:
    """A graph of only the defaulted loans, or of only the repaid loans.

    Attributes:
        graph: The graph.
        strength_quantiles: The percentiles of its nodes' strengths.
    """

    graph: SimilarityGraph
    strength_quantiles: Floats

    @classmethod
    def fit(cls, metric: DistanceMetric, bins: Ints, options: GraphOptions) -> Self:
        """Build the graph of `bins`, which holds the loans of one outcome in random order."""
        graph, edges = SimilarityGraph.fit(metric, bins, options, all_edges=False)
        probabilities = (np.arange(_QUANTILE_COUNT) + 0.5) / _QUANTILE_COUNT
        return cls(graph, np.quantile(graph.compute_strengths(edges), probabilities))

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> Self:
        return cls(SimilarityGraph.from_arrays(arrays), arrays["marks"])

    def to_arrays(self) -> NamedArrays:
        return self.graph.to_arrays() | {"marks": self.strength_quantiles}

    def compute_belonging(self, bins: Ints) -> Floats:
        """Return the fraction of nodes with less strength than each applicant. Ties count half."""
        strengths = self.graph.compute_strengths(self.graph.find_applicant_edges(bins))
        lower_ranks = self.strength_quantiles.searchsorted(strengths, "left")
        upper_ranks = self.strength_quantiles.searchsorted(strengths, "right")
        return (lower_ranks + upper_ranks) / (2 * _QUANTILE_COUNT)
