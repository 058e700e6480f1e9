"""Gives a column the role of an excluded column that it repeats, nests or is derived from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from softscore.arrays import Floats, Ints
from softscore.data.inference.association import (
    bin_values,
    compute_determination,
    compute_rank_scores,
    correlate_columns,
)
from softscore.data.inference.columns import Column, ExcludedRole, Finding
from softscore.data.tape.schema import compute_ratio

_MIN_CORRELATION = 0.98
_MIN_DETERMINATION = 0.93
_MIN_PROTECTED_DETERMINATION = 0.75
"""This is lower, because a band of ages follows only roughly from a year of birth."""
_MAX_TERM_LEVELS = 20
_MAX_OPERAND_CORRELATION = 0.9
MAX_SOURCES_PER_ROLE = 16
"""This many columns of each role are compared with every input, so the time stays linear."""
_SHARED_ROLES: tuple[ExcludedRole, ...] = ("protected", "price", "after_decision")


@dataclass
class ColumnSample:
    """Some rows of a tape, on which its columns are compared.

    Attributes:
        rows: The row indices, with at most one for each borrower.
        amount: The column of loan amounts, if there is one.
        income: The column of incomes, if there is one.
    """

    rows: Ints
    amount: Column | None
    income: Column | None
    _codes: dict[str, Ints] = field(default_factory=dict)

    def stack_values(self, columns: Sequence[Column]) -> Floats:
        """Return a matrix of the numbers or dates of `columns`."""
        values = np.empty((len(self.rows), len(columns)))
        for index, column in enumerate(columns):
            values[:, index] = column.values[self.rows]
        return values

    def get_codes(self, column: Column) -> Ints:
        """Return the index of each row's category or bin, or -1 if it is missing."""
        if column.key not in self._codes:
            if column.type in ("number", "date"):
                self._codes[column.key] = bin_values(column.values[self.rows])
            else:
                self._codes[column.key] = column.label_codes[1][self.rows]
        return self._codes[column.key]


def find_related_columns(
    inputs: Sequence[Column], sources: Mapping[ExcludedRole, list[Column]], sample: ColumnSample
) -> dict[str, Finding]:
    """Return a finding, by key, for each of `inputs` that follows from one of `sources`.

    Args:
        inputs: The columns that have no other role so far.
        sources: The excluded columns, by role.
        sample: The rows to compare.
    """
    findings: dict[str, Finding] = {}
    for role in _SHARED_ROLES:
        role_sources = sources.get(role, [])[:MAX_SOURCES_PER_ROLE]
        # A price or a payment follows from the application's fields, and not the reverse.
        candidates = [
            column
            for column in inputs
            if column.type != "text"
            and (role == "protected" or not (column.is_known_input or column is sample.amount))
        ]
        if role_sources and candidates:
            for column, evidence in _find_relations(candidates, role_sources, role, sample):
                findings.setdefault(column.key, Finding(role, evidence))
    return findings


def find_repeats(
    candidates: Sequence[Column], sources: Sequence[Column], sample: ColumnSample
) -> Iterator[tuple[Column, str]]:
    """Yield each of `candidates` that orders the loans as a source does, with the evidence."""
    correlations = correlate_columns(
        compute_rank_scores(sample.stack_values(candidates)),
        compute_rank_scores(sample.stack_values(sources)),
    )
    for index in np.flatnonzero(correlations.max(axis=1) >= _MIN_CORRELATION):
        source = sources[int(correlations[index].argmax())]
        evidence = f"it has a rank correlation of {correlations[index].max():.2f}"
        yield candidates[int(index)], f"{evidence} with {source.header}"


def _find_relations(
    candidates: list[Column], sources: list[Column], role: ExcludedRole, sample: ColumnSample
) -> Iterator[tuple[Column, str]]:
    yield from find_repeats(candidates, sources, sample)
    for candidate in candidates:
        for source in sources:
            evidence = _describe_nesting(candidate, source, role, sample)
            if evidence:
                yield candidate, evidence
                break
    for operand in (sample.amount, sample.income):
        if operand is not None:
            yield from _find_derivations(candidates, sources, operand, sample)


def _describe_nesting(
    candidate: Column, source: Column, role: ExcludedRole, sample: ColumnSample
) -> str | None:
    """Return the evidence that one column subdivides the other, as a sub-grade does a grade."""
    candidate_codes = sample.get_codes(candidate)
    source_codes = sample.get_codes(source)
    is_unnamed_trait = role == "protected" and not candidate.is_known_input
    min_determination = _MIN_PROTECTED_DETERMINATION if is_unnamed_trait else _MIN_DETERMINATION
    if candidate_codes.max() <= source_codes.max():
        determination = compute_determination(source_codes, candidate_codes)
        if determination >= min_determination:
            return f"its values follow from those of {source.header}"
    # A lender may grade by a score that is itself an honest input.
    is_score = (
        role == "price"
        and candidate.type == "number"
        and (candidate_codes.max() > 40 or (candidate.present_values > 100).any())
    )
    if candidate_codes.max() >= source_codes.max() and not is_score:
        determination = compute_determination(candidate_codes, source_codes)
        if determination >= min_determination:
            return f"its values determine those of {source.header}"
    return None


def _find_derivations(
    candidates: list[Column], sources: list[Column], operand: Column, sample: ColumnSample
) -> Iterator[tuple[Column, str]]:
    """Yield each candidate that is a source times, over, plus or minus `operand`."""
    # The term follows from the amount and the instalment, but it is their cause.
    candidates = [
        item
        for item in candidates
        if item.type == "number" and item is not operand and item.level_count > _MAX_TERM_LEVELS
    ]
    values = sample.stack_values(candidates)
    operand_values = sample.stack_values([operand])
    source_ranks = compute_rank_scores(sample.stack_values(sources))
    # If a source nearly repeats the operand, any column of small numbers would seem derived.
    operand_correlations = correlate_columns(compute_rank_scores(operand_values), source_ranks)
    is_distinct = operand_correlations[0] < _MAX_OPERAND_CORRELATION
    inverses = (
        compute_ratio(values, operand_values),
        values * operand_values,
        values - operand_values,
        values + operand_values,
    )
    for inverse in inverses if candidates else ():
        # Rounding would otherwise give different ranks to results that are equal.
        ranks = compute_rank_scores(inverse.astype(np.float32))
        correlations = correlate_columns(ranks, source_ranks) * is_distinct
        for index in np.flatnonzero(correlations.max(axis=1) >= _MIN_CORRELATION):
            source = sources[correlations[index].argmax()]
            yield candidates[index], f"it is computed from {source.header} and {operand.header}"
