"""Counts applications by period, with or without sampling weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from softscore.arrays import Ints, Mask
from softscore.evaluation.drift.binned_features import BinnedFeature
from softscore.metrics.weighting import SampleWeight, compute_kish_size, take_weights

type Counts = NDArray[Any]
"""Integers without sampling weights, and floats with them."""


@dataclass(frozen=True)
class PeriodCounter:
    """Builds tables of weighted counts that have a row for each period.

    Attributes:
        period_indices: The period of each application.
        period_count: The number of rows of each table.
        sample_weight: The sampling weight of each application.
    """

    period_indices: Ints
    period_count: int
    sample_weight: SampleWeight = None

    def count_feature_bins(self, feature: BinnedFeature) -> Counts:
        """Return a table with a column for each bin of `feature`."""
        rows = np.arange(len(self.period_indices))
        return self._count_cells(rows, feature.bin_indices, len(feature.bin_labels))

    def count_flags(self, flags: Mask) -> Counts:
        """Return a table with one column, of the applications for which `flags` is True."""
        rows = np.flatnonzero(flags)
        return self._count_cells(rows, np.zeros_like(rows), 1)

    def count_documents(self, document_words: pl.DataFrame, words: pl.Series) -> Counts:
        """Return a table of the texts that contain each of `words`.

        Args:
            document_words: The result of `list_document_words`.
            words: The word of each column.
        """
        word_codes = document_words["word"].cast(pl.Enum(words), strict=False).to_physical()
        word_indices = word_codes.cast(pl.Int32).fill_null(-1).to_numpy()
        return self._count_cells(document_words["row"].to_numpy(), word_indices, len(words))

    def compute_effective_scale(self, periods: Ints) -> float:
        """Return the factor that scales the total weight of `periods` to Kish's effective size."""
        if self.sample_weight is None:
            return 1.0
        weights = self.sample_weight[np.isin(self.period_indices, periods)]
        return compute_kish_size(len(weights), weights) / float(weights.sum())

    def to_baseline_counts(self, counts: Counts) -> Counts:
        """Replace the last row of `counts` with the total, and scale each row to effective size."""
        counts[-1] = counts.sum(axis=0)
        if self.sample_weight is None:
            return counts
        return (counts * self._baseline_scales).astype(np.float32)

    @cached_property
    def _baseline_scales(self) -> Counts:
        periods = np.arange(self.period_count)
        return np.array(
            [[self.compute_effective_scale(row)] for row in (*periods[:-1, None], periods)]
        )

    def _count_cells(self, rows: Ints, column_indices: Ints, column_count: int) -> Counts:
        """Count each of `rows` in its period and column, skipping negative column indices."""
        is_counted = column_indices >= 0
        rows = rows[is_counted]
        cell_indices = self.period_indices[rows] * column_count + column_indices[is_counted]
        counts = np.bincount(
            cell_indices, take_weights(self.sample_weight, rows), self.period_count * column_count
        )
        dtype = np.int32 if self.sample_weight is None else np.float64
        return counts.reshape(self.period_count, column_count).astype(dtype)
