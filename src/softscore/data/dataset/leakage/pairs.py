"""Tests each number against the amount, and against the columns that it most resembles.

Principal repaid says little until it is divided by the amount, and months on book until it is
compared with the term. Each column has a fixed number of comparisons, so the cost is linear.
"""

from collections.abc import Iterator

import numpy as np

from softscore.arrays import Floats, Ints
from softscore.data.dataset.leakage.column_tests import ColumnResult
from softscore.data.dataset.leakage.context import ScreenContext, find_input_concept
from softscore.data.dataset.leakage.findings import LeakFinding

type _Pair = tuple[int, int]

_MAX_AMOUNTS = 2
_MAX_PARTNERS = 300
_MIN_PARTNER_CORRELATION = 0.3
_MIN_AUC_GAIN = 0.05
_AUC_ALLOWANCE = 0.1


def find_pair_leaks(context: ScreenContext) -> list[LeakFinding]:
    """Return a finding for each comparison that leaks, under the column that is its cause."""
    indices = np.flatnonzero(context.is_plain_number)
    partner_pairs = _find_partners(context, indices)
    amount_pairs = [
        (index, amount_index)
        for amount_index in context.amount_indices[:_MAX_AMOUNTS]
        for index in indices.tolist()
        if index != amount_index and not context.has_few_values[index]
    ]
    is_non_negative = (context.matrix.quantities < 0).mean(axis=1) < 0.05
    ratio_pairs = [
        pair for pair in amount_pairs + partner_pairs if is_non_negative[list(pair)].all()
    ]
    findings = [
        *_find_leaks(context, ratio_pairs, is_ratio=True),
        *_find_leaks(context, partner_pairs, is_ratio=False),
    ]
    # A comparison with a column that is itself a leak says nothing about the other column.
    leak_keys = {finding.key for finding in findings}
    return [finding for finding in findings if finding.reference_key not in leak_keys]


def _find_leaks(
    context: ScreenContext, pairs: list[_Pair], is_ratio: bool
) -> Iterator[LeakFinding]:
    ordered_pairs = dict.fromkeys(_order_pair(context, pair) for pair in pairs)
    suspect_pairs = [pair for pair in ordered_pairs if context.is_candidate[pair[0]]]
    results = _test_pairs(context, np.array(suspect_pairs), is_ratio)
    for (index, reference_index), result in zip(suspect_pairs, results, strict=True):
        # Two honest predictors together are a little stronger than either.
        has_gain = result.auc >= context.aucs[[index, reference_index]].max() + _MIN_AUC_GAIN
        if result.grade and result.is_leak and (result.has_leaking_region or has_gain):
            operation = "ratio to" if is_ratio else "difference from"
            evidence = f"its {operation} {context.format_header(reference_index)} {result.evidence}"
            reference_key = context.get_key(reference_index)
            yield LeakFinding(context.get_key(index), result.grade, evidence, reference_key)


def _order_pair(context: ScreenContext, pair: _Pair) -> _Pair:
    """Put first the field that is likelier to have changed after the decision.

    A verified field has not. Otherwise it is the more predictive one, with an allowance for each
    sign of a contractual value: being an amount, a familiar header, and few values, as a term has.
    """

    def compute_suspicion(index: int) -> tuple[bool, float]:
        signs = (
            index in context.amount_indices[:_MAX_AMOUNTS],
            find_input_concept(context.matrix.fields[index].name) is not None,
            bool(context.has_few_values[index] and (context.matrix.quantities[index] > 0).all()),
        )
        return bool(context.is_candidate[index]), context.aucs[index] - _AUC_ALLOWANCE * sum(signs)

    suspect_index, reference_index = sorted(pair, key=compute_suspicion, reverse=True)
    return suspect_index, reference_index


def _test_pairs(context: ScreenContext, pairs: Ints, is_ratio: bool) -> list[ColumnResult]:
    def combine_pairs(batch: Ints) -> Floats:
        quantities = context.matrix.quantities[pairs[batch, 0]]
        references = context.matrix.quantities[pairs[batch, 1]]
        if not is_ratio:
            return quantities - references
        with np.errstate(over="ignore"):
            return quantities / np.where(references > 0, references, np.nan)

    return context.tester.test_derived(len(pairs), combine_pairs)


def _find_partners(context: ScreenContext, indices: Ints) -> list[_Pair]:
    """Pair each of `indices` with the field that it follows most closely within each class."""
    if len(indices) < 2:
        return []
    pool = np.argsort(~np.isin(indices, context.amount_indices), kind="stable")[:_MAX_PARTNERS]
    pairs: list[_Pair] = []
    for scores in context.rank_scores:
        correlations = scores[indices] @ scores[indices[pool]].T
        correlations[pool, np.arange(len(pool))] = 0
        min_by_chance = np.sqrt(2 * context.tester.min_evidence / scores.shape[1])
        has_partner = correlations.max(axis=1) >= max(_MIN_PARTNER_CORRELATION, min_by_chance)
        partners = indices[pool[correlations.argmax(axis=1)]]
        pairs += zip(indices[has_partner].tolist(), partners[has_partner].tolist(), strict=True)
    return pairs
