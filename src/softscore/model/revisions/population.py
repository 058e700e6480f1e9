"""A summary of the training population, from which a policy can be fitted without the loans.

It holds quantiles and averages, and no loan's row.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from softscore.arrays import Floats, Ints, NamedArrays
from softscore.metrics.logistic import to_log_odds, to_probability
from softscore.metrics.weighting import SampleWeight, compute_quantiles, take_weights
from softscore.model.reasons.baseline import ReasonBaseline, select_marginal_approvals
from softscore.money.pricing import LoanTerms

QUANTILE_LEVELS = np.linspace(0, 1, 2001)
_BASELINE_APPROVAL_RATES = np.linspace(0.05, 1, 20)
_BASELINE_PREFIX = "baseline "
_BAND_COUNTS = (50, 10, 20)
"""The number of quantile bands of the PD, the term and the interest rate."""


class WeightedLoans(NamedTuple):
    """Representative loans, with the arguments that `PolicyOptions.fit_policy` needs."""

    pd: Floats
    terms: LoanTerms | None = None
    sample_weight: SampleWeight = None


@dataclass(frozen=True)
class PopulationSummary:
    """The distribution of the training loans' out-of-fold PDs, under their sampling weights.

    Attributes:
        pd_quantiles: The PD at each of `QUANTILE_LEVELS`.
        return_cells: The mean PD, term and rate and the total weight of each group of loans that
            are alike in the first three. None if the loans had no rates.
        reason_baselines: The arrays of a `ReasonBaseline`, stacked: one for each of twenty
            approval rates, and then that of all the loans. It is empty if `is_estimated`.
    """

    pd_quantiles: Floats
    return_cells: Floats | None
    reason_baselines: NamedArrays

    @classmethod
    def fit(
        cls, loans: WeightedLoans, sample_rows: Ints, fit_baseline: Callable[[Ints], ReasonBaseline]
    ) -> PopulationSummary:
        """Summarise the training loans.

        Args:
            loans: All the training loans.
            sample_rows: The indices of the loans that have contributions.
            fit_baseline: Returns the baseline of some indices into `sample_rows`.
        """
        pd, terms, sample_weight = loans
        sample_pd = pd[sample_rows]
        row_weights = take_weights(sample_weight, sample_rows)
        row_sets = [
            select_marginal_approvals(sample_pd - cut_off, row_weights)
            for cut_off in compute_quantiles(pd, _BASELINE_APPROVAL_RATES, sample_weight)
        ]
        row_sets.append(np.arange(len(sample_rows)))
        baselines = [fit_baseline(rows).to_arrays() for rows in row_sets]
        return cls(
            pd_quantiles=compute_quantiles(pd, QUANTILE_LEVELS, sample_weight),
            return_cells=None if terms is None else _group_loans(pd, terms, sample_weight),
            reason_baselines={
                name: np.stack([arrays[name] for arrays in baselines]) for name in baselines[0]
            },
        )

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> PopulationSummary:
        reason_baselines = {
            name.removeprefix(_BASELINE_PREFIX): array
            for name, array in arrays.items()
            if name.startswith(_BASELINE_PREFIX)
        }
        return cls(arrays["pd_quantiles"], arrays.get("return_cells"), reason_baselines)

    def to_arrays(self) -> NamedArrays:
        arrays = {_BASELINE_PREFIX + name: array for name, array in self.reason_baselines.items()}
        arrays["pd_quantiles"] = self.pd_quantiles
        if self.return_cells is not None:
            arrays["return_cells"] = self.return_cells
        return arrays

    @property
    def is_estimated(self) -> bool:
        """Whether the quantiles were interpolated from the few that an older format stored."""
        return not self.reason_baselines

    @property
    def midpoint_pds(self) -> Floats:
        """The PD in the middle of each interval of `pd_quantiles`. They are equally likely."""
        return (self.pd_quantiles[1:] + self.pd_quantiles[:-1]) / 2

    def get_loans_with_terms(self) -> WeightedLoans | None:
        """Return a loan for each of `return_cells`, or None if there are none."""
        if self.return_cells is None:
            return None
        pd, months, rate, weight = self.return_cells.T
        return WeightedLoans(pd, LoanTerms(np.ones(len(pd)), months, rate), weight)

    def get_reason_baseline(self, approval_rate: float | None) -> ReasonBaseline:
        """Return the baseline for the nearest `approval_rate`, or that of all loans for None."""
        index = -1
        if approval_rate is not None:
            index = int(np.abs(_BASELINE_APPROVAL_RATES - approval_rate).argmin())
        return ReasonBaseline.from_arrays(
            {name: array[index] for name, array in self.reason_baselines.items()}
        )

    def shift_log_odds(self, shift: float) -> PopulationSummary:
        """Return the summary of the same loans with `shift` added to each log-odds."""
        return_cells = None
        if self.return_cells is not None:
            return_cells = self.return_cells.copy()
            return_cells[:, 0] = shift_pd(return_cells[:, 0], shift)
        return replace(
            self, pd_quantiles=shift_pd(self.pd_quantiles, shift), return_cells=return_cells
        )


def shift_pd(pd: Floats, log_odds_shift: float) -> Floats:
    """Return each of `pd` after `log_odds_shift` is added to its log-odds."""
    return to_probability(to_log_odds(pd.clip(1e-15, 1 - 1e-15)) + log_odds_shift)


def _group_loans(pd: Floats, terms: LoanTerms, sample_weight: SampleWeight) -> Floats | None:
    """Return `PopulationSummary.return_cells`."""
    weights = np.ones(len(pd)) if sample_weight is None else sample_weight
    has_terms = ~np.isnan(terms.months + terms.rate)
    if not has_terms.any():
        return None
    weights = weights[has_terms]
    columns = [column[has_terms] for column in (pd, terms.months, terms.rate)]
    cell_ids = np.zeros(len(weights), dtype=np.int64)
    for column, band_count in zip(columns, _BAND_COUNTS, strict=True):
        edges = compute_quantiles(column, np.arange(1, band_count) / band_count, weights)
        cell_ids = cell_ids * band_count + np.searchsorted(edges, column)
    _, cell_indices = np.unique(cell_ids, return_inverse=True)
    cell_weights = np.bincount(cell_indices, weights)
    means = [np.bincount(cell_indices, weights * column) / cell_weights for column in columns]
    return np.column_stack([*means, cell_weights / cell_weights.sum()])
