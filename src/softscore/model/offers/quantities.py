"""Reads the amount, the term or another numeric column from parsed loans."""

from collections.abc import Iterator

import numpy as np

from softscore.arrays import Floats
from softscore.data.readers.cell_parsing import CellParseError, parse_number
from softscore.data.tape.cash_flow_columns import CashFlowColumns
from softscore.data.tape.loans import FieldSpec, Loans
from softscore.data.tape.schema import mask_sentinels
from softscore.money.pricing import LoanTerms


def iter_field_columns(loans: Loans) -> Iterator[tuple[FieldSpec, Floats]]:
    """Yield each input with its column of values, and then each column that a rule tests."""
    yield from zip(loans.fields, loans.values.T, strict=True)
    if loans.rule_inputs is not None:
        yield from iter_field_columns(loans.rule_inputs)


def read_quantities(
    key: str | None, loans: Loans, terms: LoanTerms | None, cash: CashFlowColumns | None
) -> Floats:
    """Return each loan's number in a column, or NaN where it has none.

    Args:
        key: The column, which may be an input, a column of a rule, or the amount or the term of
            `cash`. For any other, and for None, the result is all NaN.
        loans: The parsed loans.
        terms: The terms of the same loans, if they were parsed.
        cash: Names the columns of `terms`.
    """
    for field, column in iter_field_columns(loans):
        if field.key == key:
            return decode_quantities(field, column)
    if terms is not None and cash is not None and key in (cash.amount, cash.term_months):
        return terms.amount if key == cash.amount else terms.months
    return np.full(len(loans), np.nan)


def decode_quantities(field: FieldSpec, column: Floats) -> Floats:
    """Convert a column of `Loans.values` to numbers. A category such as "36 months" gives 36."""
    if field.kind != "category":
        return mask_sentinels(field, column).astype(np.float64)
    # An unseen or missing level selects the final NaN.
    level_numbers = np.array([*map(_parse_level, field.levels), np.nan])
    return level_numbers[np.nan_to_num(column, nan=-1).astype(np.int64)]


def _parse_level(level: str) -> float:
    try:
        return parse_number(level).value
    except CellParseError:
        return np.nan
