"""Chooses the blanks and sentinel values that are referred if a value could turn an approval.

A placeholder is either of these. An array of them has a row for each field, a first column for
the blank, and a further column for each of `MAX_SENTINELS` sentinel values.
"""

from typing import NamedTuple

import numpy as np

from softscore.arrays import Floats, Mask
from softscore.data.dataset.missing_values import MAX_RARE_BLANK_RATE
from softscore.data.tape.field_inference import MIN_MISSING_COUNT
from softscore.data.tape.loans import MAX_SENTINELS, Loans
from softscore.data.tape.schema import MISSING_LABEL
from softscore.model.decisioning.blank_effects import BlankEffects

_REFERRAL_BUDGET = 0.04
"""The estimated fraction of applicants that may be referred for placeholders that are common."""
_DENSITY_AT_CUT_OFF = 0.28
"""The standard normal density at the 80th percentile, where the default cut-off is."""
_MIN_NO_RECORD_FIELDS = 5
_MIN_NO_RECORD_FRACTION = 0.8
"""A loan has no bureau record if this fraction of the fields with sentinel values hold one."""
_MAX_NO_RECORD_RATE = 0.1
"""If more loans have no bureau record, they are a market of their own, and are not all referred."""


class BlankGuards(NamedTuple):
    """The guard of each placeholder.

    Attributes:
        is_guarded: Whether the placeholder is referred if `increases` could turn an approval.
        increases: The most that a value raises the log-odds. For a placeholder that is too common
            for that guard, how far an average value raises it.
        has_unguarded_blank: By field, whether a placeholder can still earn an approval.
    """

    is_guarded: Mask
    increases: Floats
    has_unguarded_blank: Mask


def find_blanks(loans: Loans) -> Mask:
    """Mark the missing values, including those that are scored as the median."""
    is_blank = np.isnan(loans.values)
    for index, field in enumerate(loans.fields):
        if field.pools_missing:
            is_blank[:, index] = loans.values[:, index] == field.pooled_value
        elif field.kind == "ratio":  # Its effect is counted in those of its operands.
            is_blank[:, index] = False
    return is_blank


def fit_blank_guards(
    loans: Loans, sample_loans: Loans, contributions: Floats, effects: BlankEffects
) -> BlankGuards:
    """Guard every rare placeholder, and as many common ones as `_REFERRAL_BUDGET` allows.

    Args:
        loans: All the training loans.
        sample_loans: A sample of `loans`.
        contributions: The model's contributions for `sample_loans`.
        effects: The result of `measure_blank_effects` for that sample.
    """
    counts = _count_placeholders(loans)
    rates = counts / len(loans)
    is_rare = (rates <= MAX_RARE_BLANK_RATE) | (counts < MIN_MISSING_COUNT)
    is_guarded = np.zeros(counts.shape, dtype=bool)
    has_unguarded_blank = np.zeros(len(counts), dtype=bool)
    for index, field in enumerate(loans.fields):
        is_rare[index, 0] |= field.missing_is_neutral
        is_common_never = field.missing_means_never and not is_rare[index, 0]
        # The frequency of a blank that is scored as an unordered level is unknown.
        is_unordered_pool = MISSING_LABEL in field.pooled_levels and not field.ordered_levels
        is_guarded[index, : 1 + len(field.sentinel_values)] = [
            not (is_common_never or is_unordered_pool),
            *(value not in field.never_sentinels for value in field.sentinel_values),
        ]
        has_unguarded_blank[index] = bool(
            is_unordered_pool
            or field.never_sentinels
            or (is_common_never and not field.companion_key)
        )
    increases = np.column_stack([effects.increases, effects.sentinel_increases])
    is_common = is_guarded & ~is_rare
    is_over_budget = is_common.copy()
    is_over_budget[is_common] = ~_choose_within_budget(
        rates[is_common], increases[is_common], float(contributions.sum(axis=1).std())
    )
    sample_blanks = find_blanks(sample_loans)
    for index, slot in np.argwhere(is_over_budget).tolist():
        mask = sample_blanks[:, index]
        if slot:
            mask = sample_loans.values[:, index] == loans.fields[index].sentinel_values[slot - 1]
        increases[index, slot] = _measure_benefit(contributions[:, index], mask)
    return BlankGuards(is_guarded, increases, has_unguarded_blank | is_over_budget.any(axis=1))


def _count_placeholders(loans: Loans) -> Floats:
    """Count the loans with each placeholder.

    Loans without a bureau record don't count towards sentinel values, unless they are very common.
    Otherwise a code that nearly always fills a whole row would seem common in one field alone.
    """
    counts = np.zeros((len(loans.fields), 1 + MAX_SENTINELS))
    counts[:, 0] = find_blanks(loans).sum(axis=0)
    sentinels = {
        index: field.sentinel_values
        for index, field in enumerate(loans.fields)
        if field.sentinel_values
    }
    sentinel_counts = np.zeros(len(loans))
    for index, values in sentinels.items():
        sentinel_counts += np.isin(loans.values[:, index], values)
    min_count = max(_MIN_NO_RECORD_FIELDS, _MIN_NO_RECORD_FRACTION * len(sentinels))
    has_no_record = sentinel_counts >= min_count
    is_counted = ~has_no_record | (has_no_record.mean() > _MAX_NO_RECORD_RATE)
    for index, values in sentinels.items():
        column = loans.values[is_counted, index]
        counts[index, 1 : 1 + len(values)] = [np.sum(column == value) for value in values]
    return counts


def _choose_within_budget(rates: Floats, increases: Floats, log_odds_std: float) -> Mask:
    """Mark the placeholders that cost the fewest referrals, within `_REFERRAL_BUDGET`."""
    referred_fractions = _DENSITY_AT_CUT_OFF * increases / max(log_odds_std, 1e-9)
    referral_rates = rates * referred_fractions.clip(max=1)
    order = np.argsort(referral_rates, kind="stable")
    is_chosen = np.empty(len(order), dtype=bool)
    is_chosen[order] = referral_rates[order].cumsum() <= _REFERRAL_BUDGET
    return is_chosen


def _measure_benefit(contributions: Floats, has_placeholder: Mask) -> float:
    """Return how far the loans with a placeholder score below the others on average, or 0."""
    if has_placeholder.all() or not has_placeholder.any():
        return 0.0
    return max(
        0.0, float(contributions[~has_placeholder].mean() - contributions[has_placeholder].mean())
    )
