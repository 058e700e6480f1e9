"""Chooses the decision date, and gives each other date a role by its distance from it."""

from collections.abc import Iterable

import numpy as np

from softscore.data.inference.columns import Column, Finding
from softscore.data.inference.questions import Questions
from softscore.data.readers.date_decoding import DateFormat
from softscore.data.readers.raw_table import RawTable
from softscore.data.tape.date_inference import infer_date_format
from softscore.data.tape.schema import DAYS_PER_YEAR

_MAX_COMPARED_DATES = 30
_ADULT_AGE_DAYS = 16 * DAYS_PER_YEAR
_MAX_ORIGINATION_SPAN_DAYS = 20 * DAYS_PER_YEAR


def infer_date_formats(
    table: RawTable, keys: Iterable[str], questions: Questions
) -> dict[str, DateFormat]:
    """Return the format of each of the date columns `keys` that holds plain numbers.

    A column whose format is ambiguous is added to `questions` instead.
    """
    date_formats = {}
    for key in keys:
        with questions.collect(key):
            if date_format := infer_date_format(table, key):
                date_formats[key] = date_format
    return date_formats


def choose_decision_date(columns: Iterable[Column]) -> tuple[Column, str] | None:
    """Return the earliest of the date `columns` that is nearly complete, with the evidence.

    A header that names a decision date is preferred. A column without one must span less than 20
    years, and every other date must consistently precede or follow it. Otherwise it is taken to be
    part of a credit history.
    """
    usable_columns = [
        column
        for column in columns
        if len(column.present_values) > 0.95 * len(column.table)
        # A constant date is more often that of the extract, unless its header says otherwise.
        and (np.ptp(column.present_values) or column.match.has_concept("decision_date"))
    ]
    named_columns = [column for column in usable_columns if column.has_concept("decision_date")]
    unnamed_columns = [
        column
        for column in usable_columns
        if not column.is_known_input
        and np.ptp(np.quantile(column.present_values, [0.01, 0.99])) < _MAX_ORIGINATION_SPAN_DAYS
        and not any(
            _do_dates_interleave(column, other) for other in usable_columns[:_MAX_COMPARED_DATES]
        )
    ]
    candidates = named_columns or unnamed_columns
    if not candidates:
        return None
    column = min(candidates, key=lambda column: (np.median(column.present_values), column.key))
    if named_columns:
        return column, column.match.evidence
    return column, "it is the earliest complete date that spans under 20 years"


def _do_dates_interleave(column: Column, other: Column) -> bool:
    """Return whether `other` is often well before `column`, and also often well after it."""
    differences = other.values - column.values
    return bool(min(np.mean(differences > 31), np.mean(differences < -31)) > 0.05)


def find_date_role(column: Column, decision_date: Column | None) -> Finding | None:
    """Return why the date `column` is no input, or None if its age can be one."""
    if decision_date is None:
        return Finding("unusable_date", "the tape has no decision date")
    age_days = decision_date.values - column.values
    age_days = age_days[~np.isnan(age_days)]
    if not len(age_days):
        return None
    late_fraction = np.mean(age_days < -31)
    if late_fraction > 0.05:
        evidence = f"{late_fraction:.0%} of its dates are over a month after {decision_date.header}"
        return Finding("after_decision", evidence)
    if np.quantile(age_days, 0.01) > _ADULT_AGE_DAYS:
        evidence = "nearly all of its dates are over 16 years before the decision, as births are"
        return Finding("protected", evidence)
    if np.quantile(age_days, 0.9) <= 31:
        return Finding("repeated_date", f"it is within a month of {decision_date.header}")
    return None
