"""Finds the values of a column that determine the outcome.

Honest risk is graded: next to a tail with few defaults lies a range with a few more. A leak has a
region that holds almost only one class, and ends at a sharp edge. A region is a prefix of the bins
in some order: ascending or descending for a tail, or by risk for any set of values.

Purity is measured by the likelihood ratio, the region's share of the class that it marks over its
share of the other class. Unlike a default rate, it treats both classes alike, and does not depend
on how they were sampled.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, xlogy

from softscore.arrays import Floats, Ints, Mask
from softscore.data.dataset.leakage.findings import GRADE_SEVERITY, LeakGrade
from softscore.data.dataset.leakage.histograms import QUANTILE_BIN_COUNT, ClassHistograms

MIN_LIKELIHOOD_RATIO = 20
_PURE_LIKELIHOOD_RATIO = 100
_LARGE_COVERAGE = 0.25
_MIN_PURE_COVERAGE = 0.15
_MIN_BORDERLINE_COVERAGE = 0.05
_MIN_STRENGTH = 12
"""Coverage times likelihood ratio: a larger region may be less pure. Half of this is borderline."""
_NULL_ODDS_RATIO = 2.0
"""A region must be significantly purer than this, against all the other loans."""
_MIN_EDGE_RATIO = 8
_MAX_STATE_LEVELS = 3
_MAX_ADJACENT_LIKELIHOOD_RATIO = 5
_CERTAIN_EXPECTED_COUNT = 50
"""The loans of the other class that a certain leak's region would hold at the base rate."""
_GRADES: tuple[LeakGrade | None, ...] = (None, *GRADE_SEVERITY)


@dataclass(frozen=True)
class _EdgeTest:
    """The comparison of a region with the band of bins that follows it.

    Attributes:
        band_size: The band's least size, as a multiple of the region's.
        null_odds_ratio: About the largest step that graded risk makes between the two.
        min_evidence: The log-likelihood ratio against that step that the edge needs.
    """

    band_size: float
    null_odds_ratio: float
    min_evidence: float


_STATE_EDGE = _EdgeTest(band_size=1, null_odds_ratio=3, min_evidence=5)
_RANGE_EDGE = _EdgeTest(band_size=0.5, null_odds_ratio=5, min_evidence=5)
"""Stricter, because a smooth score has many tails, of which some are pure by chance."""
_CERTAIN_RANGE_EDGE = _EdgeTest(band_size=0.2, null_odds_ratio=5, min_evidence=10)


@dataclass(frozen=True)
class Region:
    """A set of one column's bins that holds almost only one class.

    Attributes:
        bins: The bins.
        label: The class that it marks: 1 for defaulted loans and 0 for repaid ones.
        coverage: Its share of that class.
        other_coverage: Its share of the other class.
        grade: What it shows alone, or None if it is too small or has no sharp edge.
    """

    bins: Ints
    label: int
    coverage: float
    other_coverage: float
    grade: LeakGrade | None

    @property
    def priority(self) -> tuple[int, float]:
        """A sort key that rises with the grade, and then with size and purity."""
        return _GRADES.index(self.grade), self.coverage - 10 * self.other_coverage

    def compute_default_rate(self, base_rate: float) -> float:
        """Return the region's default rate in a population whose own rate is `base_rate`."""
        good_share, bad_share = (self.other_coverage, self.coverage)[:: 1 if self.label else -1]
        return bad_share * base_rate / (bad_share * base_rate + good_share * (1 - base_rate))


def find_regions(
    histograms: ClassHistograms, min_loan_count: int, min_evidence: float
) -> dict[int, Region]:
    """Return the strongest significant region of each column that has one, by column index.

    Args:
        histograms: The columns.
        min_loan_count: The fewest independent loans in a region.
        min_evidence: The log-likelihood ratio that a region needs, after subtracting the logarithm
            of the number of regions like it in its column.
    """
    regions: dict[int, Region] = {}
    for order, search_cost, labels in _list_bin_orders(histograms):
        prefixes = _Prefixes.accumulate(histograms, order)
        for label in labels:
            candidates = prefixes.find_significant(
                label, min_loan_count, min_evidence + search_cost
            )
            for column, region in _grade_prefixes(histograms, prefixes, label, *candidates):
                if column not in regions or region.priority > regions[column].priority:
                    regions[column] = region
    return regions


def compute_evidence(inside: Floats, outside: Floats, null_odds_ratio: float) -> Floats:
    """Return the log-likelihood ratio against the odds inside being at most a multiple of outside.

    Args:
        inside: The counts of the marked class and of the other class, on the first axis.
        outside: The same counts for the loans to compare with.
        null_odds_ratio: The multiple. It must exceed 1.
    """
    inside_total = inside.sum(axis=0)
    marked_total = inside[0] + outside[0]
    total = inside_total + outside.sum(axis=0)
    # The table with these margins and the null odds ratio solves a quadratic equation.
    excess = null_odds_ratio - 1
    linear = total + excess * (inside_total + marked_total)
    constant = null_odds_ratio * inside_total * marked_total
    expected = (linear - np.sqrt(np.maximum(linear**2 - 4 * excess * constant, 0))) / (2 * excess)
    shift = inside[0] - expected
    cells = ((inside[0], -shift), (inside[1], shift), (outside[0], shift), (outside[1], -shift))
    evidence = sum(
        xlogy(count, np.maximum(count, 1e-9) / np.maximum(count + change, 1e-9))
        for count, change in cells
    )
    return np.where(shift > 0, evidence, 0.0)


@dataclass(frozen=True)
class _Prefixes:
    """The cumulative `counts` and `shares` of a `ClassHistograms`, with its bins in `order`."""

    order: Ints
    counts: Floats
    shares: Floats

    @classmethod
    def accumulate(cls, histograms: ClassHistograms, order: Ints) -> _Prefixes:
        counts = np.take_along_axis(histograms.counts, order[None], axis=2).cumsum(axis=2)
        shares = np.take_along_axis(histograms.shares, order[None], axis=2).cumsum(axis=2)
        return cls(order, counts, shares)

    def find_significant(
        self, label: int, min_loan_count: int, min_evidence: Floats
    ) -> tuple[Ints, Ints]:
        """Return the column and the last position of each pure, significant prefix."""
        counts = self.counts[[label, 1 - label]]
        is_pure = self.shares[label] >= MIN_LIKELIHOOD_RATIO * self.shares[1 - label]
        columns, ends = np.nonzero(is_pure & (counts[0] >= min_loan_count))
        inside = counts[:, columns, ends]
        evidence = compute_evidence(inside, counts[:, columns, -1] - inside, _NULL_ODDS_RATIO)
        is_significant = evidence >= min_evidence[columns, ends]
        return columns[is_significant], ends[is_significant]

    def has_sharp_edge(self, label: int, columns: Ints, ends: Ints, test: _EdgeTest) -> Mask:
        """Return whether the bins after each prefix are much less pure than it is."""
        counts = self.counts[[label, 1 - label]]
        shares = self.shares[[label, 1 - label]]
        masses = shares.sum(axis=0)[columns]
        end_masses = (1 + test.band_size) * masses[np.arange(len(ends)), ends]
        band_ends = (masses < end_masses[:, None]).sum(axis=1).clip(max=masses.shape[1] - 1)
        inside = shares[:, columns, ends]
        band = shares[:, columns, band_ends] - inside
        inside_counts = counts[:, columns, ends]
        band_counts = counts[:, columns, band_ends] - inside_counts
        evidence = compute_evidence(inside_counts, band_counts, test.null_odds_ratio)
        is_sharp: Mask = (
            (evidence >= test.min_evidence)
            & (band[0] <= _MAX_ADJACENT_LIKELIHOOD_RATIO * band[1])
            & (inside[0] * band[1] >= _MIN_EDGE_RATIO * inside[1] * band[0])
        )
        return is_sharp


def _list_bin_orders(histograms: ClassHistograms) -> Iterator[tuple[Ints, Floats, tuple[int, ...]]]:
    """Yield each order of the bins, its prefixes' search cost, and the classes they may mark."""
    is_used = histograms.counts.sum(axis=0) > 0
    used_counts = is_used.sum(axis=1, keepdims=True)
    if histograms.kind != "category":
        ascending = np.arange(is_used.shape[1])
        quantity_bins, special_bins = np.split(ascending, [QUANTILE_BIN_COUNT])
        descending = np.r_[quantity_bins[::-1], special_bins]
        tail_cost = np.broadcast_to(np.log(used_counts), is_used.shape)
        for order in (ascending, descending):
            yield np.broadcast_to(order, is_used.shape), tail_cost, (0, 1)
    by_risk = histograms.estimate_risks(histograms.shares).argsort(axis=1, kind="stable")
    for label, order in enumerate((by_risk, by_risk[:, ::-1])):
        sizes = np.take_along_axis(is_used, order, axis=1).cumsum(axis=1)
        subset_cost = gammaln(used_counts + 1) - gammaln(sizes + 1)
        yield order, subset_cost - gammaln(used_counts - sizes + 1), (label,)


def _grade_prefixes(
    histograms: ClassHistograms, prefixes: _Prefixes, label: int, columns: Ints, ends: Ints
) -> Iterator[tuple[int, Region]]:
    """Grade the prefixes that end at `ends`, and yield the strongest of each of `columns`."""
    coverage = prefixes.shares[label, columns, ends]
    other_coverage = prefixes.shares[1 - label, columns, ends]
    is_pure = coverage >= _PURE_LIKELIHOOD_RATIO * other_coverage
    is_discrete = _is_discrete_state(histograms, prefixes.order, columns, ends)
    is_deterministic = is_pure & (is_discrete | (coverage >= _MIN_PURE_COVERAGE))
    expected_count = coverage * prefixes.counts[1 - label, columns, -1]
    strength = coverage**2 / np.maximum(other_coverage, 1e-12)
    has_state_edge, has_range_edge, has_certain_range_edge = (
        prefixes.has_sharp_edge(label, columns, ends, test)
        for test in (_STATE_EDGE, _RANGE_EDGE, _CERTAIN_RANGE_EDGE)
    )
    is_clear = (is_discrete | has_certain_range_edge) & (expected_count >= _CERTAIN_EXPECTED_COUNT)
    # A guaranteed product, or some lenders among many, can honestly have no defaults.
    if label == 0:
        has_many_levels = (histograms.kind == "category") & (ends >= _MAX_STATE_LEVELS)
        is_clear &= coverage >= np.where(has_many_levels, 2 * _LARGE_COVERAGE, _LARGE_COVERAGE)
    conditions = [
        is_deterministic & is_clear,
        is_deterministic | ((coverage >= _LARGE_COVERAGE) & (strength >= _MIN_STRENGTH)),
        (coverage >= _MIN_BORDERLINE_COVERAGE) & (strength >= _MIN_STRENGTH / 2),
    ]
    is_sharp = np.where(is_discrete, has_state_edge, has_range_edge)
    grades = np.select(conditions, [3, 2, 1]) * is_sharp  # Indices into `_GRADES`.
    ranking = np.lexsort((10 * other_coverage - coverage, -grades, columns))
    _, first_indices = np.unique(columns[ranking], return_index=True)
    for index in ranking[first_indices]:
        column = int(columns[index])
        bins = prefixes.order[column, : ends[index] + 1]
        shares = (float(coverage[index]), float(other_coverage[index]))
        yield column, Region(bins, label, *shares, _GRADES[grades[index]])


def _is_discrete_state(histograms: ClassHistograms, order: Ints, columns: Ints, ends: Ints) -> Mask:
    """Return whether each prefix is a state, and not merely the extreme of a quantity.

    The states are categories, missing values, sentinels, and nearly all the filled cells of a
    column that is otherwise missing or constant.
    """
    if histograms.kind == "category":
        return np.ones(len(columns), dtype=bool)
    counts = histograms.counts.sum(axis=0)[columns]
    quantity_counts = np.where(np.arange(counts.shape[1]) < QUANTILE_BIN_COUNT, counts, 0)
    is_inside = order[columns].argsort(axis=1) <= ends[:, None]
    is_constant = quantity_counts >= quantity_counts.sum(axis=1, keepdims=True) / 2
    filled_counts = np.where(is_constant & ~is_inside, 0, quantity_counts)
    has_filled_cells = (filled_counts * is_inside).sum(axis=1) >= 0.8 * filled_counts.sum(axis=1)
    has_quantities = (quantity_counts * is_inside).any(axis=1)
    # A comparison is undefined because of one operand, which was tested alone.
    is_state: Mask = np.where(has_quantities, has_filled_cells, histograms.kind == "number")
    return is_state
