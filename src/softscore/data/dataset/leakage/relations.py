"""Finds the columns that are related to a leak, but do not reveal the outcome clearly themselves.

Every finding here is doubtful: an honest field also moves with a leak that depends on it, as the
amount does with the principal repaid. Amounts and the references of leaks are exempt.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softscore.arrays import Floats, Ints, Mask
from softscore.data.dataset.leakage.column_tests import BORDERLINE_AUC
from softscore.data.dataset.leakage.context import (
    MAX_CORRELATED_LOANS,
    ScreenContext,
    normalize_rows,
)
from softscore.data.dataset.leakage.findings import LeakFinding
from softscore.data.dataset.leakage.identities import find_sum_terms

_MAX_LEAKS = 30
"""Relations are sought with this many leaks at most, so that the cost stays linear."""
_MAX_AUC_GAP = 0.1
_MIN_SOURCE_CORRELATION = 0.97
_MIN_REPEAT_CORRELATION = 0.85
_MIN_EVENT_CORRELATION = 0.5
_MIN_EVENT_MARGIN = 0.2
_MIN_POCKET_CORRELATION = 0.1
_MIN_EARLIER_CORRELATION = 0.2

type _Evidence = Iterator[tuple[int, str]]


def find_related_leaks(
    context: ScreenContext, findings: Mapping[str, LeakFinding]
) -> Iterator[LeakFinding]:
    """Yield each candidate that repeats, is a term of, or follows a leak among `findings`."""
    keys = [field.key for field in context.matrix.fields]
    is_leak = np.array([key in findings and findings[key].is_excluded for key in keys], dtype=bool)
    is_certain = np.array([key in findings and findings[key].grade == "certain" for key in keys])
    certain_indices = np.flatnonzero(is_certain & context.matrix.is_ordered)[:_MAX_LEAKS]
    if not len(certain_indices):
        return
    reference_keys = {finding.reference_key for finding in findings.values()}
    is_reference = np.array([key in reference_keys for key in keys])
    search = _RelationSearch(context, certain_indices, is_leak, is_reference)
    for find_evidence in (
        search.find_terms,
        search.find_repeats,
        search.find_pockets,
        search.find_events,
    ):
        for index, evidence in list(find_evidence()):
            if search.is_open[index]:
                is_leak[index] = True
                yield LeakFinding(keys[index], "doubtful", evidence)


def find_later_measurements(context: ScreenContext) -> Iterator[LeakFinding]:
    """Yield each strong number that has the values of a much weaker one, which it also follows.

    A bureau score that was refreshed after the decision is as smooth as an honest one. What
    identifies it is the original score on the same tape.
    """
    is_strong = context.is_plain_number & context.is_candidate & (context.aucs >= BORDERLINE_AUC)
    good_scores = context.rank_scores[0]
    good_loans = context.tester.sample.labels == 0
    quantities = context.matrix.quantities
    for index in np.flatnonzero(is_strong)[:_MAX_LEAKS].tolist():
        correlations = good_scores @ good_scores[index]
        is_weaker = context.aucs <= context.aucs[index] - _MAX_AUC_GAP
        is_similar = is_weaker & (correlations >= _MIN_EARLIER_CORRELATION)
        for other_index in np.flatnonzero(is_similar).tolist():
            if _has_same_scale(quantities[index, good_loans], quantities[other_index, good_loans]):
                evidence = (
                    f"it looks like a later value of {context.format_header(other_index)}, with an "
                    f"AUC of {context.aucs[index]:.2f} against {context.aucs[other_index]:.2f}"
                )
                yield LeakFinding(context.get_key(index), "doubtful", evidence)
                break


def _has_same_scale(later: Floats, earlier: Floats) -> bool:
    """Return whether `later` takes most values of `earlier`, with a similar median and spread."""
    earlier = earlier[~np.isnan(earlier)]
    quartiles = np.array([np.nanquantile(values, [0.25, 0.5, 0.75]) for values in (later, earlier)])
    spreads = quartiles[:, 2] - quartiles[:, 0]
    return bool(
        0 < spreads.max() <= 2.5 * spreads.min()
        and np.ptp(quartiles[:, 1]) <= spreads.max() / 2
        and np.isin(earlier, later).mean() >= 0.8
    )


@dataclass(frozen=True)
class _RelationSearch:
    """The searches, each of which yields a field's index and its evidence.

    Attributes:
        context: The fields.
        certain_indices: The numbers that are certain leaks.
        is_leak: True for each field that is excluded so far. The caller updates it.
        is_reference: True for each field in comparison with which another one leaks.
    """

    context: ScreenContext
    certain_indices: Ints
    is_leak: Mask
    is_reference: Mask

    @cached_property
    def is_source(self) -> Mask:
        """True for the amounts, and for each field that a leak equals while a loan is repaid."""
        context = self.context
        good_scores = context.rank_scores[0]
        is_copied = good_scores @ good_scores[self.certain_indices].T >= _MIN_SOURCE_CORRELATION
        is_weaker = context.aucs[:, None] < context.aucs[self.certain_indices] - _MAX_AUC_GAP
        is_source: Mask = self.is_reference | (is_copied & is_weaker).any(axis=1)
        is_source[context.amount_indices[:2]] = True
        return is_source & ~self.is_leak

    @property
    def is_open(self) -> Mask:
        """True for each number that may still be reported."""
        context = self.context
        return context.is_candidate & context.matrix.is_ordered & ~self.is_source & ~self.is_leak

    def find_terms(self) -> _Evidence:
        """Find the terms of each sum that has a certain leak as its total."""
        context = self.context
        sample = context.tester.sample
        loans = np.concatenate(
            [sample.select_class(label, MAX_CORRELATED_LOANS // 2) for label in (0, 1)]
        )
        columns = np.nan_to_num(context.matrix.quantities[:, loans]).astype(np.float64)
        columns[~context.matrix.is_ordered] = 0
        for leak_index in self.certain_indices:
            total = columns[leak_index].copy()
            columns[leak_index] = 0
            for index in find_sum_terms(total, columns):
                yield (
                    index,
                    f"it is a term of a sum with the leak {context.format_header(leak_index)}",
                )
            columns[leak_index] = total

    def find_repeats(self) -> _Evidence:
        """Find the fields that rank the loans of each class as a leak does, and predict as well."""
        context = self.context
        leak_indices = np.flatnonzero(self.is_leak)[:_MAX_LEAKS]

        def correlate(indices: Ints) -> Floats:
            by_class = [np.abs(scores @ scores[indices].T) for scores in context.rank_scores]
            correlations: Floats = np.minimum(*by_class)
            return correlations

        source_indices = np.flatnonzero(self.is_source)[:_MAX_LEAKS]
        source_correlations = correlate(source_indices).max(axis=1, initial=0)
        is_alike = np.abs(context.aucs[:, None] - context.aucs[leak_indices]) <= _MAX_AUC_GAP
        correlations = correlate(leak_indices) * is_alike
        # A field is at most half as far from the leak that it repeats as from any source.
        minimums = np.maximum(_MIN_REPEAT_CORRELATION, (1 + source_correlations) / 2)
        for index in np.flatnonzero(correlations.max(axis=1) >= minimums).tolist():
            header = context.format_header(leak_indices[correlations[index].argmax()])
            yield index, f"it repeats the leak {header}"

    def find_pockets(self) -> _Evidence:
        """Find the fields that isolate a few defaults, and also move with a certain leak."""
        context = self.context
        correlations = self._partial_correlations
        loan_count = context.rank_scores[1].shape[1]
        min_evidence = context.tester.min_evidence + np.log(len(self.certain_indices))
        minimum = max(_MIN_POCKET_CORRELATION, np.sqrt(2 * min_evidence / loan_count))
        for index in np.flatnonzero(correlations.max(axis=1) >= minimum).tolist():
            result = context.results[index]
            if result.pocket_evidence:
                header = context.format_header(self.certain_indices[correlations[index].argmax()])
                yield index, f"it {result.pocket_evidence}, and moves with the leak {header}"

    def find_events(self) -> _Evidence:
        """Find mostly empty fields, such as collection fees, that follow only a leak."""
        context = self.context
        correlations = self._partial_correlations
        bad_scores = context.rank_scores[1]
        labels = context.tester.sample.labels
        is_close = correlations.max(axis=1) >= _MIN_EVENT_CORRELATION
        for index in np.flatnonzero(is_close & self.is_open)[:_MAX_LEAKS].tolist():
            is_filled = np.nan_to_num(context.matrix.quantities[index]) != 0
            is_other = ~self.is_leak & (np.arange(len(bad_scores)) != index)
            other_correlation = np.abs(bad_scores[is_other] @ bad_scores[index]).max(initial=0)
            if (
                is_filled[labels == 1].mean() >= 2 * is_filled[labels == 0].mean()
                and correlations[index].max() >= other_correlation + _MIN_EVENT_MARGIN
            ):
                header = context.format_header(self.certain_indices[correlations[index].argmax()])
                yield (
                    index,
                    f"it is filled mostly for defaults, and follows the leak {header}",
                )

    @cached_property
    def _partial_correlations(self) -> Floats:
        """Each field's absolute correlation with each certain leak among the defaulted loans.

        The sources are held constant, since most leaks grow with the amount.
        """
        scores = self.context.rank_scores[1]
        basis, _ = np.linalg.qr(scores[np.flatnonzero(self.is_source)[:_MAX_LEAKS]].T)
        residuals = normalize_rows(scores - scores @ basis @ basis.T)
        return np.abs(residuals @ residuals[self.certain_indices].T)
