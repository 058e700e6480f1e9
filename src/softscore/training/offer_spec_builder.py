"""Learns from the training loans which amounts and terms the lender offers."""

from contextlib import suppress

import numpy as np

from softscore.arrays import Floats
from softscore.data.lexicon import has_header_tag, match_header
from softscore.data.readers.cell_parsing import CellParseError, parse_number
from softscore.data.tape.loans import FieldSpec, Loans
from softscore.model.offers.quantities import decode_quantities, iter_field_columns, read_quantities
from softscore.model.offers.spec import OfferedTerm, OfferSpec
from softscore.training.offer_links import find_linked_columns
from softscore.training.training_dataset import TrainingDataset

_MIN_QUANTITY_FRACTION = 0.5
"""A column is a flag or a label unless more than this fraction of its values are above 1."""
_MIN_TERM_FRACTION = 0.01
_MIN_TERM_LOAN_COUNT = 10
_MAX_TERM_COUNT = 12
_MAX_STANDARD_AMOUNT_COUNT = 30
"""A lender with at most this many distinct amounts is taken to offer only those."""
_RARE_FRACTION = 0.01
"""Amounts are offered from this quantile up, and in a step that all but this fraction have."""


def build_offer_spec(dataset: TrainingDataset) -> OfferSpec:
    """Find the amount and the term: in the profile's `[cash]` table, or else by their headers."""
    loans = dataset.loans
    cash = dataset.profile.cash
    loan_terms = dataset.auxiliary_columns.terms
    fields_by_key = {field.key: field for field, _ in reversed(list(iter_field_columns(loans)))}
    amount_key = cash.amount if cash else _find_column(loans, "loan_amount")
    term_key = cash.term_months if cash else _find_column(loans, "term")
    amount_field = fields_by_key.get(amount_key or "")
    if amount_field and (amount_field.kind != "number" or amount_field.is_banded):
        amount_key = None

    amounts = read_quantities(amount_key, loans, loan_terms, cash)
    terms = read_quantities(term_key, loans, loan_terms, cash)
    amounts = np.where(amounts > 0, amounts, np.nan)
    terms = np.where(terms > 0, terms, np.nan)
    offered_terms = _list_offered_terms(terms, amounts)
    term_unit = "months" if cash else _get_term_unit(fields_by_key.get(term_key or ""))
    spec = OfferSpec(
        amount_key=None if np.isnan(amounts).all() else amount_key,
        term_key=term_key if offered_terms else None,
        term_unit=term_unit,
        amounts=_list_round_amounts(amounts[~np.isnan(amounts)]),
        terms=offered_terms,
        links=(),
    )
    links = find_linked_columns(spec, loans, dataset.headers, amounts, terms)
    return spec.model_copy(update={"links": links})


def _find_column(loans: Loans, concept_name: str) -> str | None:
    """Return the key of the first field that holds quantities and whose header names the concept.

    A term in days is chosen last, because it is usually derived from one in months.
    """
    fields = [
        field
        for field, column in iter_field_columns(loans)
        if field.kind in ("number", "category")
        and match_header(field.name).has_concept(concept_name)
        and not has_header_tag("logarithm", field.name)
        and np.mean(decode_quantities(field, column) > 1) > _MIN_QUANTITY_FRACTION
    ]
    fields.sort(key=lambda field: _get_term_unit(field) == "days")
    return fields[0].key if fields else None


def _get_term_unit(field: FieldSpec | None) -> str | None:
    if field is None:
        return None
    unit = field.unit
    with suppress(CellParseError):
        unit = parse_number(field.levels[0]).unit if field.levels else unit
    if unit:
        return f"{unit}s"
    concept = match_header(field.name).concept
    return concept.unit if concept else None


def _list_offered_terms(terms: Floats, amounts: Floats) -> tuple[OfferedTerm, ...]:
    distinct_terms, counts = np.unique(terms[~np.isnan(terms)], return_counts=True)
    most_frequent = np.argsort(-counts, kind="stable")[:_MAX_TERM_COUNT]
    min_count = max(_MIN_TERM_LOAN_COUNT, _MIN_TERM_FRACTION * len(terms))
    offered_terms = []
    for term in np.sort(distinct_terms[most_frequent[counts[most_frequent] >= min_count]]):
        term_amounts = amounts[(terms == term) & ~np.isnan(amounts)]
        if not len(term_amounts):
            term_amounts = np.array([0, np.finfo(np.float32).max])
        min_amount = np.quantile(term_amounts, _RARE_FRACTION, method="lower")
        offered_terms.append(
            OfferedTerm(term=term, min_amount=min_amount, max_amount=term_amounts.max())
        )
    return tuple(offered_terms)


def _list_round_amounts(amounts: Floats) -> tuple[float, ...]:
    """Return the lender's standard amounts, or else those with two significant digits."""
    if not len(amounts):
        return ()
    min_amount = np.quantile(amounts, _RARE_FRACTION, method="lower")
    candidates = np.unique(amounts).round(2)
    if len(candidates) > _MAX_STANDARD_AMOUNT_COUNT:
        exponents = np.arange(int(np.log10(min_amount)) - 2, int(np.log10(amounts.max())) + 1)
        candidates = np.outer(10.0**exponents, np.arange(10, 100)).ravel().round(6)
        for step in np.outer(10.0 ** exponents[exponents >= 0], [1, 5]).ravel():
            if np.mean(amounts % step != 0) <= _RARE_FRACTION:
                candidates = candidates[candidates % step == 0]
    is_in_range = (candidates >= min_amount.round(2)) & (candidates <= amounts.max().round(2))
    return tuple(candidates[is_in_range].tolist())
