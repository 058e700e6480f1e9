"""An ensemble of similarity graphs, each on its own sample of the fields and training loans."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from softscore.arrays import Floats, Ints, Mask, NamedArrays, flatten_with_prefixes, group_by_prefix
from softscore.data.tape.binning import FIRST_SENTINEL_BIN, FieldBinner, sum_by_bin
from softscore.data.tape.loans import Loans
from softscore.features.graph.additive_surrogate import compute_neighbor_log_odds
from softscore.features.graph.distances import BinnedLoans
from softscore.features.graph.feature_extractor import GraphFeatureExtractor
from softscore.features.graph.options import GraphOptions
from softscore.metrics.weighting import SampleWeight, take_weights
from softscore.utils.parallel import map_parallel

_APPLICANTS_PER_TASK = 500
"""This bounds the number of edges that one thread holds in memory."""


@dataclass(frozen=True)
class GraphEnsemble:
    """The fitted graphs of a similarity signal.

    Attributes:
        options: The options with which it was fitted.
        binner: Maps field values to bins.
        neighbor_log_odds: For each field and bin, the log-odds of default among training loans
            with a similar value, minus the overall log-odds.
        extractors: One feature extractor for each graph.
        field_subsets: For each graph, the indices of the fields that it uses.
    """

    options: GraphOptions
    binner: FieldBinner
    neighbor_log_odds: Floats
    extractors: tuple[GraphFeatureExtractor, ...]
    field_subsets: tuple[Ints, ...]

    @classmethod
    def fit(
        cls,
        loans: Loans,
        rows: Ints,
        events: Ints,
        options: GraphOptions,
        seed: int,
        sample_weight: SampleWeight = None,
    ) -> Self:
        """Fit `options.networks` graphs.

        Args:
            loans: The fields of all loans.
            rows: The indices of the training loans. Their order does not affect the result.
            events: For each of `rows`, 1 if the loan defaulted, else 0.
            options: The options of the similarity signal.
            seed: The seed for sampling each graph's loans and fields.
            sample_weight: The sampling weight of each of `rows`.
        """
        binner, binned_loans, neighbor_log_odds = bin_training_loans(
            loans, rows, events, options, sample_weight
        )
        extractors = []
        field_subsets = []
        for sampled_rows, field_indices in _iter_samples(binned_loans, options, seed):
            sample = binned_loans.take(sampled_rows, field_indices)
            extractors.append(GraphFeatureExtractor.fit(sample, options))
            field_subsets.append(field_indices)
        return cls(options, binner, neighbor_log_odds, tuple(extractors), tuple(field_subsets))

    @classmethod
    def from_arrays(cls, options: GraphOptions, arrays: NamedArrays) -> Self:
        """Restore an ensemble from `arrays`, which may also hold its signal's other arrays."""
        groups = group_by_prefix(arrays)
        graph_groups = [groups[str(graph_index)] for graph_index in range(options.networks)]
        return cls(
            options=options,
            binner=FieldBinner.from_arrays(arrays),
            neighbor_log_odds=arrays["resemblance"],
            extractors=tuple(
                GraphFeatureExtractor.from_arrays(options, group) for group in graph_groups
            ),
            field_subsets=tuple(group["fields"] for group in graph_groups),
        )

    def to_arrays(self) -> NamedArrays:
        groups = {
            str(graph_index): extractor.to_arrays() | {"fields": self.field_subsets[graph_index]}
            for graph_index, extractor in enumerate(self.extractors)
        }
        arrays = self.binner.to_arrays() | flatten_with_prefixes(groups)
        return arrays | {"resemblance": self.neighbor_log_odds}

    @property
    def field_indices(self) -> Ints:
        """The sorted indices of the fields that at least one graph uses."""
        return np.unique(np.concatenate(self.field_subsets))

    def assign_bins(self, loans: Loans, rows: Ints) -> Ints:
        """Return the bins of the loans at `rows`, with shape (loan, field)."""
        return self.binner.assign_bins(loans, rows)

    def get_neighbor_log_odds(self, bins: Ints) -> Floats:
        """Look up `neighbor_log_odds` for `bins`. Both have shape (applicant, field)."""
        return self.neighbor_log_odds[np.arange(bins.shape[1]), bins]

    def compute_features(self, bins: Ints, normalize: bool = True) -> Floats:
        """Return the applicants' features, with shape (applicant, graph, feature).

        Args:
            bins: The binned applicants, with a column for every field.
            normalize: Whether to put the features of all graphs on a common scale.
        """
        features = np.empty((len(bins), len(self.extractors), len(self.options.features)))

        def fill_block(start: int) -> None:
            rows = slice(start, start + _APPLICANTS_PER_TASK)
            for graph_index, extractor in enumerate(self.extractors):
                block = extractor.compute_features(bins[rows, self.field_subsets[graph_index]])
                if normalize:
                    block = extractor.normalize_features(block)
                features[rows, graph_index] = block

        map_parallel(fill_block, range(0, len(bins), _APPLICANTS_PER_TASK))
        return features


def bin_training_loans(
    loans: Loans,
    rows: Ints,
    events: Ints,
    options: GraphOptions,
    sample_weight: SampleWeight = None,
) -> tuple[FieldBinner, BinnedLoans, Floats]:
    """Bin the training loans, sorted by their values so that the order of `rows` has no effect.

    Args:
        loans: The fields of all loans.
        rows: The indices of the training loans.
        events: For each of `rows`, 1 if the loan defaulted, else 0.
        options: Supplies `scale` and `emphasis`.
        sample_weight: The sampling weight of each of `rows`.

    Returns:
        The fitted binner, the sorted and binned loans, and `GraphEnsemble.neighbor_log_odds`.
    """
    tie_breakers = [events] if sample_weight is None else [sample_weight, events]
    canonical_order = np.lexsort((*tie_breakers, *loans.values[rows].T))
    sample_weight = take_weights(sample_weight, canonical_order)
    rows = rows[canonical_order]
    events = events[canonical_order]
    binner = FieldBinner.fit(loans, rows)
    bins = binner.assign_bins(loans, rows)
    bin_counts = sum_by_bin(bins, np.ones(len(rows)))
    if options.scale == "values":
        bin_values = _compute_bin_means(loans.values[rows], bins, bin_counts)
    else:
        bin_values = bin_counts.cumsum(axis=1) - bin_counts / 2  # The mid-rank of each bin.
    bin_values[:, FIRST_SENTINEL_BIN:] = np.nan
    is_category = [field.kind == "category" for field in loans.fields]
    neighbor_log_odds = compute_neighbor_log_odds(bins, events, is_category, sample_weight)
    # A field's predictive strength is the root mean square of its loans' neighbor log-odds.
    strengths = np.sqrt((bin_counts * neighbor_log_odds**2).sum(axis=1) / len(rows)) + 1e-3
    field_weights = (strengths / strengths.mean()) ** (2 * options.emphasis)
    binned_loans = BinnedLoans(
        bins, events, bin_values, np.array(is_category), field_weights, sample_weight
    )
    return binner, binned_loans, neighbor_log_odds


def iter_fold_ensembles(
    loans: Loans,
    rows: Ints,
    events: Ints,
    fold_ids: Ints,
    options: GraphOptions,
    seed: int,
    sample_weight: SampleWeight = None,
) -> Iterator[tuple[Mask, GraphEnsemble, Ints]]:
    """Fit an ensemble without each fold in turn, so that no loan's features see its own outcome.

    Args:
        loans: The fields of all loans.
        rows: The indices of the training loans.
        events: For each of `rows`, 1 if the loan defaulted, else 0.
        fold_ids: The fold of each of `rows`.
        options: The options of the similarity signal.
        seed: The seed for sampling each graph's loans and fields.
        sample_weight: The sampling weight of each of `rows`.

    Yields:
        The fold's mask over `rows`, the ensemble of the other folds, and the fold's bins under
        that ensemble.
    """
    for fold_id in np.unique(fold_ids):
        is_in_fold = fold_ids == fold_id
        ensemble = GraphEnsemble.fit(
            loans,
            rows[~is_in_fold],
            events[~is_in_fold],
            options,
            seed,
            take_weights(sample_weight, ~is_in_fold),
        )
        yield is_in_fold, ensemble, ensemble.assign_bins(loans, rows[is_in_fold])


def _compute_bin_means(values: Floats, bins: Ints, bin_counts: Floats) -> Floats:
    """Return the mean of `values` in each bin, with shape (field, bin)."""
    means = np.empty_like(bin_counts)
    for field_index, field_values in enumerate(np.nan_to_num(values).T):
        sums = np.bincount(bins[:, field_index], field_values, minlength=bin_counts.shape[1])
        means[field_index] = sums / bin_counts[field_index].clip(1)
    return means


def _iter_samples(
    loans: BinnedLoans, options: GraphOptions, seed: int
) -> Iterator[tuple[Ints, Ints]]:
    """Yield each graph's row indices, in random order, and its sorted field indices."""
    field_count = len(loans.field_weights)
    node_count = options.get_node_count(len(loans))
    for graph_index in range(options.networks):
        rng = np.random.default_rng([seed, graph_index])
        # Taking the smallest keys is weighted sampling without replacement.
        sampling_keys = rng.exponential(size=field_count) / loans.field_weights
        sampled_rows = rng.choice(len(loans), node_count, replace=options.bootstrap)
        yield sampled_rows, np.sort(np.argsort(sampling_keys)[: options.fields])
