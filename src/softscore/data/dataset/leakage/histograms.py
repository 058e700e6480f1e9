"""Bins many columns at once, and counts the defaulted and the repaid loans of each bin."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from softscore.arrays import Floats, Ints
from softscore.data.dataset.leakage.sample import ScreenSample

type ColumnKind = Literal["category", "number", "comparison"]

QUANTILE_BIN_COUNT = 48
"""The bins of a number's quantities. The bin for missing values follows, and then sentinels'."""


def compute_midranks(values: Floats, weights: Floats) -> Floats:
    """Return each value's weighted quantile within its row of `values`. Ties share their mean.

    NaN ranks above every number.
    """
    values = np.where(np.isnan(values), np.inf, values)
    order = values.argsort(axis=1)
    sorted_values = np.take_along_axis(values, order, axis=1)
    starts_run = np.ones(values.shape, dtype=bool)
    starts_run[:, 1:] = sorted_values[:, 1:] != sorted_values[:, :-1]
    run_starts = np.flatnonzero(starts_run)
    run_weights = np.add.reduceat((weights / weights.sum())[order].ravel(), run_starts)
    # The weights of each row sum to 1, so subtracting the row's index restarts the total.
    run_ranks = run_weights.cumsum() - run_weights / 2 - run_starts // values.shape[1]
    sorted_ranks = np.repeat(run_ranks, np.diff(run_starts, append=values.size))
    ranks = np.empty(values.shape, dtype=np.float32)
    np.put_along_axis(ranks, order, sorted_ranks.reshape(values.shape), axis=1)
    return ranks


def assign_quantile_bins(quantities: Floats, sample: ScreenSample) -> Ints:
    """Return the bin of each of `quantities`, which has a row for each column.

    Both classes weigh the same in the quantiles, so a rare class is resolved as finely as the
    other. Bins are narrowest in the tails, and a frequent value has a bin to itself.
    """
    ranks = compute_midranks(quantities, sample.class_weight).clip(0, 1)
    bins = (np.arcsin(np.sqrt(ranks)) * (2 / np.pi * QUANTILE_BIN_COUNT)).astype(np.int16)
    return np.where(np.isnan(quantities), QUANTILE_BIN_COUNT, bins.clip(0, QUANTILE_BIN_COUNT - 1))


@dataclass(frozen=True)
class ClassHistograms:
    """The distribution of some columns in each class. Arrays are indexed by class, column and bin.

    Attributes:
        counts: The number of independent loans.
        half_shares: The share of the class's population, with a leading axis for the sample's half.
        kind: A comparison is the ratio or the difference of two numbers.
    """

    counts: Floats
    half_shares: Floats
    kind: ColumnKind

    @classmethod
    def from_bins(cls, bins: Ints, sample: ScreenSample, kind: ColumnKind) -> Self:
        """Count `bins`, which has a row for each column and a column for each loan of `sample`."""
        shape = (2, 2, len(bins), max(int(bins.max()), QUANTILE_BIN_COUNT) + 1)
        strata = (2 * sample.halves + sample.labels) * (shape[2] * shape[3])
        cells = (bins + strata + np.arange(shape[2])[:, None] * shape[3]).ravel()

        def sum_by_cell(weights: Floats) -> Floats:
            sums = np.bincount(cells, np.tile(weights, len(bins)), minlength=int(np.prod(shape)))
            return sums.reshape(shape).astype(np.float64)

        counts = sum_by_cell(sample.evidence_weight).sum(axis=0)
        return cls(counts, sum_by_cell(sample.class_weight), kind)

    @property
    def shares(self) -> Floats:
        """The share of the class's population in each bin."""
        shares: Floats = self.half_shares.sum(axis=0)
        return shares

    def estimate_risks(self, shares: Floats) -> Floats:
        """Return each bin's fraction of defaults at equal class sizes, shrunk by half a loan."""
        prior = 0.5 / self.counts.sum(axis=(0, 2))[:, None]
        risks: Floats = (shares[1] + prior) / (shares[0] + shares[1] + 2 * prior)
        return risks

    def compute_aucs(self) -> Floats:
        """Return the AUC that each column reaches alone.

        Each half of the sample is ranked by the other half's risk in each bin. For a number, its
        own order in either direction counts too, with missing values at either end.
        """
        half_aucs = []
        for fit_shares, test_shares in zip(self.half_shares, self.half_shares[::-1], strict=True):
            order = self.estimate_risks(fit_shares).argsort(axis=1, kind="stable")
            half_aucs.append(_compute_binned_aucs(np.take_along_axis(test_shares, order[None], 2)))
        aucs: Floats = np.mean(half_aucs, axis=0)
        if self.kind != "category":
            shares = self.shares
            for ordered_shares in (shares, np.roll(shares, -QUANTILE_BIN_COUNT, axis=2)):
                aucs = np.maximum(aucs, 0.5 + np.abs(_compute_binned_aucs(ordered_shares) - 0.5))
        return aucs


def _compute_binned_aucs(shares: Floats) -> Floats:
    """Return each column's AUC if risk rises with the bin. It is 0.5 if a class is absent."""
    good_shares, bad_shares = shares
    concordant = (bad_shares * (good_shares.cumsum(axis=1) - good_shares / 2)).sum(axis=1)
    pair_mass = good_shares.sum(axis=1) * bad_shares.sum(axis=1)
    return np.where(pair_mass > 0, concordant / np.maximum(pair_mass, 1e-300), 0.5)
