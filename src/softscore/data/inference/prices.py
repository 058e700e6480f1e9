"""Detects the lender's own grade, and the rates and instalments that follow from its price."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from softscore.arrays import Floats, Ints
from softscore.data.inference.association import (
    MIN_SHARED_ROWS,
    compute_rank_scores,
    correlate_columns,
)
from softscore.data.inference.columns import Column, Finding
from softscore.data.inference.relations import ColumnSample
from softscore.data.tape.schema import compute_ratio

_GRADE_LABEL = re.compile(r"(?:a{1,3}|b{1,3}|c{1,3}|[d-h]|hr)[ -]?[1-9+-]?")
_MIN_UNNAMED_GRADES = 6
_MAX_TERM_LEVELS = 12
_MAX_TERM_CANDIDATES = 5
_MAX_RESIDUAL_FRACTION = 0.35
_MAX_RESIDUAL_FRACTION_OF_RATE = 0.05
_MAX_RESIDUAL_FRACTION_OF_GRADED_RATE = 0.15
_MAX_GRADE_LEVELS = 50
_MAX_COST_RATIO = 4
_MIN_IMPLIED_RATE_CORRELATION = 0.95


def has_grade_labels(column: Column) -> bool:
    """Return whether `column` has at least three letter grades, such as A to G or A1 to G5."""
    return column.type == "category" and len(column.find_labels(_GRADE_LABEL.fullmatch, 0.99)) >= 3


def find_unnamed_grade(column: Column) -> Finding | None:
    """Recognise letter grades under a header that says nothing about them."""
    if column.match.status == "understood" or not has_grade_labels(column):
        return None
    labels = sorted(column.label_counts)
    if len(labels) < _MIN_UNNAMED_GRADES:
        return None
    return Finding("price", f"its values are grades, {labels[0].upper()} to {labels[-1].upper()}")


def find_priced_columns(
    inputs: Sequence[Column], price: Column, sample: ColumnSample
) -> Iterator[tuple[Column, str]]:
    """Yield each of `inputs` that a grade or a rate nearly determines, with the evidence.

    A rate and a grade follow from each other. An instalment follows from either, given the amount
    and the term.

    Args:
        inputs: The columns that have no other role so far.
        price: A price column. Nothing is yielded unless it is a grade or an interest rate.
        sample: The rows to compare.
    """
    is_grade = has_grade_labels(price) or (price.has_concept("grade") and price.type != "text")
    is_rate = not is_grade and _could_be_rate(price) and price.level_count > _MAX_TERM_LEVELS
    if not (is_grade or is_rate):
        return
    price_codes = sample.get_codes(price)
    max_fraction = _MAX_RESIDUAL_FRACTION_OF_RATE if is_rate else _MAX_RESIDUAL_FRACTION
    no_strata = np.zeros(len(sample.rows), dtype=np.int64)
    terms = _list_terms([column for column in inputs if column.type == "number"], sample)
    term_codes = [no_strata, *map(sample.get_codes, terms)]
    for column in inputs:
        if column.is_known_input or column is sample.amount or column.type in ("text", "date"):
            continue
        codes = sample.get_codes(column)
        if (
            is_rate
            and 2 <= codes.max() < _MAX_GRADE_LEVELS
            and not any(column is term for term in terms)
        ):
            rates = price.values[sample.rows]
            if _is_determined(rates, codes, no_strata, _MAX_RESIDUAL_FRACTION_OF_GRADED_RATE):
                yield column, f"it nearly determines {price.header}, as a grade would"
        if column.type != "number" or np.bincount(codes + 1).max() >= 0.2 * len(codes):
            continue
        values = column.values[sample.rows]
        if is_grade and _could_be_rate(column):
            if _is_determined(values, price_codes, no_strata, max_fraction):
                yield column, f"{price.header} nearly determines it, as it would an interest rate"
        elif sample.amount is not None and _grows_with_amount(column, sample):
            ratio = compute_ratio(values, sample.amount.values[sample.rows])
            if any(_is_determined(ratio, price_codes, terms, max_fraction) for terms in term_codes):
                yield column, f"{price.header} and {sample.amount.header} nearly determine it"


def find_repayment_terms(
    numbers: Sequence[Column], sample: ColumnSample
) -> Iterator[tuple[Column, str]]:
    """Yield an instalment and its interest rate that no header names, with the evidence.

    Over the term, instalments add up to a little more than the amount, and never to less.

    Args:
        numbers: The numeric columns that have no other role so far.
        sample: The rows to compare.
    """
    if sample.amount is None:
        return
    amounts = sample.amount.values[sample.rows]
    candidates = [item for item in numbers if not item.is_known_input and item is not sample.amount]
    for term in _list_terms(numbers, sample):
        months = term.values[sample.rows]
        for column in candidates:
            cost_ratios = compute_ratio(column.values[sample.rows] * months, amounts)
            known_ratios = cost_ratios[~np.isnan(cost_ratios)]
            is_plausible = (known_ratios > 1) & (known_ratios < _MAX_COST_RATIO)
            if len(known_ratios) < MIN_SHARED_ROWS or is_plausible.mean() < 0.98:
                continue
            if not _grows_with_amount(column, sample):
                continue
            yield column, f"over {term.header}, it repays {sample.amount.header} with interest"
            rates = [item for item in candidates if _could_be_rate(item)]
            implied_rates = compute_ratio(cost_ratios - 1, months + 1)[:, None]
            correlations = correlate_columns(
                compute_rank_scores(sample.stack_values(rates)), compute_rank_scores(implied_rates)
            )
            for index in np.flatnonzero(correlations >= _MIN_IMPLIED_RATE_CORRELATION):
                yield rates[index], f"it follows the interest rate that {column.header} implies"
            return


def _could_be_rate(column: Column) -> bool:
    values = column.present_values
    return column.type == "number" and len(values) > 0 and 0 < values[len(values) // 2] < 100


def _grows_with_amount(column: Column, sample: ColumnSample) -> bool:
    assert sample.amount is not None
    ranks = compute_rank_scores(sample.stack_values([column, sample.amount]))
    return bool(correlate_columns(ranks[:, :1], ranks[:, 1:])[0, 0] >= 0.6)


def _list_terms(numbers: Sequence[Column], sample: ColumnSample) -> list[Column]:
    """Return the columns that may be the term: it has few values, all above 1."""
    terms = [column for column in numbers if column.has_concept("term")] or [
        column
        for column in numbers
        if 0 < sample.get_codes(column).max() < _MAX_TERM_LEVELS and column.present_values[0] > 1
    ]
    return terms[:_MAX_TERM_CANDIDATES]


def _is_determined(values: Floats, price_codes: Ints, strata: Ints, max_fraction: float) -> bool:
    """Return whether `price_codes` leave at most `max_fraction` of the variance within `strata`."""
    is_present = ~np.isnan(values) & (price_codes >= 0) & (strata >= 0)
    if is_present.sum() < max(len(values) / 4, 200):
        return False
    strata = strata[is_present]
    joint_codes = strata * (price_codes.max() + 1) + price_codes[is_present]
    if len(np.unique(joint_codes)) > len(joint_codes) / 3:
        return False
    total_variance = _compute_trimmed_variance(values[is_present], strata)
    residual_variance = _compute_trimmed_variance(values[is_present], joint_codes)
    return residual_variance < max_fraction * total_variance - 1e-18


def _compute_trimmed_variance(values: Floats, group_ids: Ints) -> float:
    """Return the mean squared deviation from each group's mean, without the largest 10%."""
    values = values.clip(*np.quantile(values, [0.01, 0.99]))
    group_means = np.bincount(group_ids, values) / np.bincount(group_ids).clip(1)
    squared_deviations = np.sort((values - group_means[group_ids]) ** 2)
    return float(squared_deviations[: len(values) * 9 // 10].mean())
