"""Gives a column the role of its header's concept, if its values allow that reading."""

import numpy as np

from softscore.data.inference.columns import Column, Finding
from softscore.data.inference.value_evidence import describe_ages, has_paint_colours
from softscore.data.lexicon import Concept, match_header, value_matches
from softscore.data.tape.profile import STATUS_NAMES

_MAX_DECISION_LEVELS = 12
_MAX_LEVELS = {"flag": 4, "count": 20, "category": 60}


def find_role_by_header(column: Column) -> Finding | None:
    """Return the role that the header of `column` gives it, or None for an input.

    A header with another, harmless reading counts only if the values fit its concept. Sample
    weights and periods are left to their own detectors.
    """
    match = column.match
    concept = match.concept
    if concept is None or concept.role in ("input", "weight", "period"):
        return None
    if _do_values_contradict(column, concept):
        return None
    if not match.is_tentative:
        return Finding(concept.role, match.evidence, is_certain=True)
    if concept.name == "age":
        evidence = describe_ages(column, is_expected=True)
        if evidence is None and column.type == "category":
            evidence = "its values may be age bands"
        return Finding("protected", f"{match.evidence}, and {evidence}") if evidence else None
    if concept.role == "after_decision":  # The leak screen can tell this from a credit history.
        return None
    if not _do_values_fit(column, concept):
        return None
    return Finding(concept.role, f"{match.evidence}, and its values fit")


def _do_values_contradict(column: Column, concept: Concept) -> bool:
    """Return whether `column` cannot hold `concept`, however plainly its header names it."""
    if concept.role == "complaint":
        return column.type != "text"
    if concept.role == "decision":
        return not 1 < len(column.label_codes[0]) <= _MAX_DECISION_LEVELS
    if concept.name in ("loan_id", "identifier"):  # A loan's number may be its rank for a borrower.
        level_count = len(column.label_codes[0])
        return 1 < level_count <= min(_MAX_LEVELS["category"], len(column.table) / 10)
    if concept.name == "loan_status" and len(column.match.words) == 1:
        # It may be the status of anything. If it does record the outcome, the leak screen finds it.
        return not any(
            value_matches(name, label) for label in column.label_counts for name in STATUS_NAMES
        )
    return False


def _do_values_fit(column: Column, concept: Concept) -> bool:
    """Return whether `column` has the type and the range of values that `concept` would have."""
    if concept.role == "identifier":
        return len(column.label_codes[0]) >= 0.5 * len(column.table)
    if concept.name == "birth_date":
        return column.type == "date" or describe_ages(column, is_expected=True) is not None
    if concept.role == "personal":
        return column.type in ("text", "identifier")
    if concept.role == "protected" and _has_ordinary_labels(column):
        return False
    if concept.name == "ethnicity" and has_paint_colours(column):
        return False
    if concept.name == "postcode" and column.type == "number":
        return not _has_fractions(column) and bool(np.median(column.present_values) >= 100)
    if concept.name in ("location", "postcode"):
        return column.type != "date" and not _has_fractions(column)
    if concept.name == "dependants" and column.type == "number":
        return not _has_fractions(column) and bool(np.median(column.present_values) <= 8)
    if concept.value_type in _MAX_LEVELS:
        max_levels = 4 if concept.name == "sex" else _MAX_LEVELS[concept.value_type]
        has_few_levels = len(column.label_codes[0]) <= max_levels
        return has_few_levels and not _has_fractions(column)
    if concept.value_type == "number" and column.type == "number":
        return concept.unit != "percent" or _could_be_rate(column)
    return concept.value_type in (None, column.type)


def _could_be_rate(column: Column) -> bool:
    """Return whether the values could be percentages, and are not single-digit codes."""
    values = column.present_values
    if not len(values):
        return True
    if _has_fractions(column):  # Short-term loans can have an APR of several hundred percent.
        return bool(np.median(values) < 1000)
    return bool(np.median(values) < 100 and values.max() > 9)


def _has_ordinary_labels(column: Column) -> bool:
    """Return whether the categories are harmless words, and so do not name a trait's groups.

    Yes and no don't count, because they would answer a question about a trait.
    """

    def is_ordinary(label: str) -> bool:
        match = match_header(label)
        return (
            len(label) > 3
            and match.status == "understood"
            and (match.concept is None or match.concept.role != "protected")
            and not (value_matches("yes", label) or value_matches("no", label))
        )

    return column.type == "category" and bool(column.find_labels(is_ordinary, 0.9))


def _has_fractions(column: Column) -> bool:
    return bool((column.present_values % 1).any())
