"""Louvain clusters, their default rates, and a significance test of those rates."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numba import njit

from softscore.arrays import Floats, Ints, Mask, NamedArrays
from softscore.features.graph.default_rates import shrink_to_prior
from softscore.metrics.confidence_intervals import Z_95
from softscore.metrics.weighting import SampleWeight, apply_weights, compute_mean

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MIN_CLUSTER_SIZE = 20
"""A cluster with fewer loans is never significant."""
_MODULARITY_TOLERANCE = 1e-4
"""The local moving phase stops after a sweep that gains no more modularity than this."""
_DEGREE_BAND_COUNT = 10


@dataclass(frozen=True)
class ClusterRates:
    """The clusters of a graph, with their default rates.

    Attributes:
        cluster_ids: The cluster of each node.
        rates: The shrunk default rate of each cluster.
        significant_rates: `rates` for the significant clusters, and the overall default rate for
            the others.
    """

    cluster_ids: Ints
    rates: Floats
    significant_rates: Floats

    @classmethod
    def fit(
        cls,
        adjacency: csr_array,
        events: Ints,
        prior_count: float,
        sample_weight: SampleWeight = None,
    ) -> Self:
        """Cluster a graph, and compute the default rate of each cluster.

        Args:
            adjacency: The symmetric matrix of edge weights.
            events: 1 for each node whose loan defaulted, else 0.
            prior_count: The pseudo-count with which each rate is shrunk to the overall rate.
            sample_weight: The sampling weight of each node. Significance is tested without it.
        """
        cluster_ids = find_louvain_clusters(adjacency)
        overall_rate = compute_mean(events, sample_weight)
        default_counts = np.bincount(cluster_ids, apply_weights(events, sample_weight)).astype(
            np.float64
        )
        cluster_sizes = np.bincount(cluster_ids, sample_weight).astype(np.float64)
        rates = shrink_to_prior(default_counts, cluster_sizes, overall_rate, prior_count)
        is_significant = select_significant_clusters(cluster_ids, events, np.diff(adjacency.indptr))
        significant_rates = np.where(is_significant, rates, overall_rate)
        return cls(cluster_ids.astype(np.int32), rates, significant_rates)

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> Self:
        return cls(arrays["cluster"], arrays["cluster_rate"], arrays["selected_rate"])

    def to_arrays(self) -> NamedArrays:
        return {
            "cluster": self.cluster_ids,
            "cluster_rate": self.rates,
            "selected_rate": self.significant_rates,
        }


def find_louvain_clusters(adjacency: csr_array) -> Ints:
    """Return each node's cluster id, by the Louvain method of Blondel et al.

    Args:
        adjacency: The symmetric matrix of edge weights.
    """
    from scipy import sparse

    cluster_ids = np.arange(adjacency.shape[0])
    while adjacency.nnz:
        raw_ids = _move_nodes(adjacency.indptr, adjacency.indices, adjacency.data)
        unique_ids, level_ids = np.unique(raw_ids, return_inverse=True)
        node_count = len(level_ids)
        if len(unique_ids) == node_count:
            break
        cluster_ids = level_ids[cluster_ids]
        # Each cluster becomes one node of the next level.
        offsets = np.arange(node_count + 1, dtype=adjacency.indptr.dtype)
        membership = sparse.csr_array(
            (np.ones(node_count, dtype=np.float32), level_ids.astype(offsets.dtype), offsets)
        )
        adjacency = (membership.T.tocsr() @ adjacency @ membership).tocsr()
    return cluster_ids


def compute_cluster_z_scores(cluster_ids: Ints, events: Ints, degrees: Ints) -> Floats:
    """Return the z-score of each cluster's default count under a permutation null model.

    The null model permutes the outcomes among nodes in the same degree decile. Its mean and
    variance have closed forms, so no permutation is sampled.

    Args:
        cluster_ids: The cluster of each node.
        events: 1 for each node whose loan defaulted, else 0.
        degrees: The number of edges of each node.
    """
    band_edges = np.quantile(degrees, np.arange(1, _DEGREE_BAND_COUNT) / _DEGREE_BAND_COUNT)
    _, band_ids = np.unique(np.searchsorted(band_edges, degrees), return_inverse=True)
    node_counts = np.zeros((cluster_ids.max() + 1, band_ids.max() + 1))
    np.add.at(node_counts, (cluster_ids, band_ids), 1)
    band_sizes = node_counts.sum(axis=0)
    band_rates = np.bincount(band_ids, events) / band_sizes
    # Each band adds a hypergeometric variance.
    effective_counts = node_counts * (band_sizes - node_counts) / (band_sizes - 1).clip(1)
    variances = effective_counts @ (band_rates * (1 - band_rates))
    excess_defaults = np.bincount(cluster_ids, events) - node_counts @ band_rates
    return excess_defaults / np.sqrt(variances.clip(1e-9))


def select_significant_clusters(cluster_ids: Ints, events: Ints, degrees: Ints) -> Mask:
    """Mark the clusters of at least `MIN_CLUSTER_SIZE` loans that are significant at 5%."""
    z_scores = compute_cluster_z_scores(cluster_ids, events, degrees)
    return (np.abs(z_scores) > Z_95) & (np.bincount(cluster_ids) >= MIN_CLUSTER_SIZE)


@njit(cache=True, nogil=True)
def _move_nodes(offsets: Ints, targets: Ints, weights: Floats) -> Ints:
    """Run the local moving phase on a CSR matrix, and return each node's cluster id.

    Each sweep moves every node to the adjacent cluster with the largest modularity gain. Indices
    are unsigned, so that Numba emits no check for negative indices.
    """
    node_count = len(offsets) - 1
    strengths = np.zeros(node_count)
    for node in range(node_count):
        for weight in weights[offsets[node] : offsets[node + 1]]:
            strengths[node] += weight
    cluster_ids = np.arange(node_count).astype(np.uint32)
    cluster_strengths = strengths.copy()
    total_strength = strengths.sum()
    weight_to_cluster = np.zeros(node_count)
    adjacent_clusters = np.empty(node_count + 1, dtype=np.uint32)
    sweep_gain = 1.0
    while sweep_gain > _MODULARITY_TOLERANCE:
        sweep_gain = 0.0
        for node in range(node_count):
            adjacent_count = 0
            for edge in range(np.uint64(offsets[node]), np.uint64(offsets[node + 1])):
                if targets[edge] != node:
                    cluster = cluster_ids[np.uint32(targets[edge])]
                    # A branch-free append: the count advances only for a new cluster.
                    adjacent_clusters[adjacent_count] = cluster
                    adjacent_count += weight_to_cluster[cluster] == 0
                    weight_to_cluster[cluster] += weights[edge]
            current_cluster = cluster_ids[node]
            strength_fraction = strengths[node] / total_strength
            cluster_strengths[current_cluster] -= strengths[node]
            current_score = (
                weight_to_cluster[current_cluster]
                - cluster_strengths[current_cluster] * strength_fraction
            )
            best_cluster = current_cluster
            best_gain = 0.0
            for cluster in adjacent_clusters[:adjacent_count]:
                score = weight_to_cluster[cluster] - cluster_strengths[cluster] * strength_fraction
                gain = score - current_score
                if gain > best_gain + 1e-12:
                    best_cluster = cluster
                    best_gain = gain
                weight_to_cluster[cluster] = 0
            cluster_ids[node] = best_cluster
            cluster_strengths[best_cluster] += strengths[node]
            sweep_gain += 2 * best_gain / total_strength
    return cluster_ids
