"""Measures how far the value behind a blank could move the log-odds from where the blank scores."""

from typing import NamedTuple

import numpy as np

from softscore.arrays import Floats
from softscore.data.tape.loans import MAX_SENTINELS, FieldSpec, Loans
from softscore.data.tape.schema import MISSING_LABEL, compute_ratio, mask_sentinels
from softscore.model.ensemble.stacked_model import StackedModel

_MAX_RESCORED_FIELDS = 40
_MAX_RESCORED_LOANS = 400
_MAX_RESCORED_CELLS = 12_000
_SAFETY_FACTOR = 1.25
"""Allows for interactions that the rescored loans do not show."""


class BlankEffects(NamedTuple):
    """The most that a value moves the log-odds. Each array has a row for each field.

    Attributes:
        increases: The increase from a blank.
        decreases: The decrease from a blank.
        sentinel_increases: The increase from each sentinel value, in `MAX_SENTINELS` columns.
    """

    increases: Floats
    decreases: Floats
    sentinel_increases: Floats


def measure_blank_effects(
    stacked_model: StackedModel, loans: Loans, contributions: Floats
) -> BlankEffects:
    """Return, by field, the most that a value raises and lowers the log-odds relative to a blank.

    The strongest fields are measured by rescoring a sample of loans with a blank and with extreme
    values. For a weaker one, the range of its contributions is the bound.

    Args:
        stacked_model: The fitted model.
        loans: A sample of the training loans.
        contributions: The model's contributions for `loans`.
    """
    field_count = len(loans.fields)
    field_contributions = contributions[:, :field_count].copy()
    index_by_key = {field.key: index for index, field in enumerate(loans.fields)}
    for ratio_index, field in enumerate(loans.fields):
        for key in field.ratio_operands:
            field_contributions[:, index_by_key[key]] += contributions[:, ratio_index]
            field_contributions[:, ratio_index] = 0
    increases = np.ptp(field_contributions, axis=0)
    decreases = increases.copy()
    sentinel_increases = np.tile(increases[:, None], MAX_SENTINELS)
    row_count = min(_MAX_RESCORED_LOANS, _MAX_RESCORED_CELLS // max(field_count, 1) + 20)
    sample = loans.values[:: len(loans) // row_count + 1]
    for index in np.argsort(-increases)[:_MAX_RESCORED_FIELDS].tolist():
        field = loans.fields[index]
        if field.kind == "ratio":
            continue
        blank = field.pooled_value if field.pools_missing else np.nan
        if MISSING_LABEL in field.pooled_levels:
            blank = field.levels.index(field.pooled_levels[MISSING_LABEL])
        extremes = _find_extremes(field, loans.values[:, index], field_contributions[:, index])
        values = np.tile(sample, (1 + len(extremes), 1))
        values[:, index] = np.repeat([blank, *extremes], len(sample))
        _update_ratios(loans.fields, values, index_by_key)
        log_odds = stacked_model.rescore_fields(
            Loans(loans.fields, values, {}), np.zeros((len(values), len(stacked_model.signals)))
        ).reshape(-1, len(sample))
        increases[index] = (log_odds - log_odds[0]).max()
        decreases[index] = (log_odds[0] - log_odds).max()
        for slot in np.flatnonzero(np.isin(field.sentinel_values, extremes)).tolist():
            sentinel_log_odds = log_odds[1 + np.searchsorted(extremes, field.sentinel_values[slot])]
            sentinel_increases[index, slot] = (log_odds - sentinel_log_odds).max()
    return BlankEffects(*(_SAFETY_FACTOR * x for x in (increases, decreases, sentinel_increases)))


def _find_extremes(field: FieldSpec, column: Floats, contributions: Floats) -> Floats:
    """Return the values with the highest and lowest contributions, and the range's two ends."""
    is_present = ~np.isnan(column)
    if not is_present.any():
        return np.empty(0)
    order = np.argsort(contributions[is_present])
    extremes = [*column[is_present][[order[0], order[-1]]], *field.sentinel_values]
    quantities = mask_sentinels(field, column)
    if field.kind != "category" and not np.isnan(quantities).all():
        extremes += [np.nanmin(quantities), np.nanmax(quantities)]
    return np.unique(extremes)


def _update_ratios(
    fields: tuple[FieldSpec, ...], values: Floats, index_by_key: dict[str, int]
) -> None:
    for ratio_index, field in enumerate(fields):
        if field.ratio_operands:
            indices = [index_by_key[key] for key in field.ratio_operands]
            numerator, denominator = (mask_sentinels(fields[i], values[:, i]) for i in indices)
            values[:, ratio_index] = compute_ratio(numerator.astype(np.float64), denominator)
