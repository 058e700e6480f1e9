"""Infers the outcome column, and the applications that were declined and so have no outcome."""

import numpy as np

from softscore.arrays import Mask
from softscore.data.inference.columns import Column
from softscore.data.lexicon import has_header_tag, value_matches
from softscore.data.readers.raw_table import RawTable

_MAX_OUTCOME_VALUES = 12
_MAX_CHANCE_PROBABILITY = 1e-6


def find_outcome_candidates(table: RawTable) -> list[Column]:
    """Return the columns of few values whose header or values suggest an outcome."""
    candidates = []
    for key in table.columns:
        if not 1 < table.columns[key].n_unique() <= _MAX_OUTCOME_VALUES:
            continue
        column = Column(table, key)
        is_named = column.has_concept("loan_status") or has_header_tag("bad_outcome", column.header)
        has_statuses = all(
            any(value_matches(status, label) for label in column.label_counts)
            for status in ("bad", "good")
        )
        if (is_named or has_statuses) and not column.is_known_input:
            candidates.append(column)
    return candidates


def find_declined_values(column: Column, outcome: Column) -> tuple[str, ...]:
    """Return the values that mark a declined application in `column`, the lender's decision.

    Such a value either says so, or has a placeholder for its outcome.
    """
    labels, codes = column.label_codes
    if len(labels) > _MAX_OUTCOME_VALUES:
        return ()
    declined_labels = [
        label
        for code, label in enumerate(labels)
        if value_matches("void", label)
        or (not value_matches("approved", label) and _has_placeholder(codes == code, outcome))
    ]
    return tuple(declined_labels) if len(declined_labels) < len(labels) else ()


def is_empty_when_declined(column: Column, outcome: Column) -> bool:
    """Return whether the rows that lack `column`, which every funded loan has, were declined."""
    return _has_placeholder(column.label_codes[1] < 0, outcome)


def _has_placeholder(mask: Mask, outcome: Column) -> bool:
    """Return whether more rows of `mask` have one and the same outcome than chance allows."""
    outcome_codes = outcome.label_codes[1]
    masked_codes = outcome_codes[mask & (outcome_codes >= 0)]
    if not len(masked_codes) or np.ptp(masked_codes):
        return False
    fraction = np.mean(outcome_codes[outcome_codes >= 0] == masked_codes[0])
    return bool(fraction ** len(masked_codes) < _MAX_CHANCE_PROBABILITY)
