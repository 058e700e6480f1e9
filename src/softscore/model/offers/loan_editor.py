"""Gives parsed applications another amount or term, with every column that follows from them."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from softscore.arrays import Floats, Ints
from softscore.data.tape.cash_flow_columns import CashFlowColumns
from softscore.data.tape.loans import FieldSpec, Loans
from softscore.data.tape.schema import Schema, compute_ratio, mask_sentinels
from softscore.errors import Option, SoftscoreError, format_values
from softscore.model.decisioning.rules import encode_value
from softscore.model.manifest import ModelManifest
from softscore.model.offers.quantities import decode_quantities, read_quantities
from softscore.model.offers.spec import LinkedColumn, OfferSpec
from softscore.money.annuity import MAX_APR, compute_instalment, find_root
from softscore.money.pricing import LoanTerms

SAME_TERM = -1
"""The term index of a loan whose term does not change."""
_MAX_IMPLIED_RATE = 3.0
_MAX_FRACTION = 2
_MIN_AMOUNT_FRACTION = 0.5
_MIN_PURCHASE_FRACTION = 0.7
"""Replaces `_MIN_AMOUNT_FRACTION` if the applicant must add the difference to a down payment."""
_PAYMENT_RELATIONS = ("instalment", "payment_ratio")


class LoanChanges(NamedTuple):
    """The new values of some loans. NaN and `SAME_TERM` keep a loan's own value.

    Attributes:
        numbers: The amount and the columns that are scaled, by key.
        term_indices: Each loan's index in `OfferSpec.terms`.
    """

    numbers: dict[str, Floats]
    term_indices: Ints


@dataclass(frozen=True)
class LoanEditor:
    """Changes the amount and the term in the inputs of one model.

    Attributes:
        spec: The offered loans and the linked columns.
        schema: The columns that the model and its policy read.
        cash: Names the columns of the loans' `LoanTerms`.
    """

    spec: OfferSpec
    schema: Schema
    cash: CashFlowColumns | None

    @classmethod
    def from_manifest(cls, manifest: ModelManifest) -> LoanEditor:
        """Return the editor of a model, or raise a `SoftscoreError` if it can make no offer."""
        if manifest.offer_spec is None:
            raise SoftscoreError(
                "This model's format doesn't record the amounts and terms that the lender offers, "
                "so it can't make counter-offers. Train it again."
            )
        editor = cls(manifest.offer_spec, manifest.input_schema, manifest.profile.cash)
        if editor.can_change_amount or editor.can_change_term:
            return editor
        headers = editor.schema.required_columns
        cause = "it reads neither a loan amount nor a term"
        if headers.keys() & {editor.spec.amount_key, editor.spec.term_key}:
            linked_headers = format_values(headers[link.key] for link in editor.links)
            cause = f"it can't compute {linked_headers} for another amount or term"
        raise SoftscoreError(
            f"This model can't make counter-offers, because {cause}.",
            hint=t"Score without {Option('counter_offers')}.",
        )

    @cached_property
    def links(self) -> list[LinkedColumn]:
        """The linked columns that are read."""
        return [link for link in self.spec.links if link.key in self.schema.required_columns]

    @cached_property
    def can_change_amount(self) -> bool:
        if any(link.amount_relation == "unknown" for link in self.links):
            return False
        scaled_keys = {link.key for link in self.links if link.amount_relation != "none"}
        is_read = self.spec.amount_key in self.schema.required_columns
        return is_read and self._are_numbers({self.spec.amount_key, *scaled_keys})

    @cached_property
    def can_change_term(self) -> bool:
        relations = {link.term_relation for link in self.links}
        if "payment_ratio" in relations and "instalment" not in relations:
            return False  # Only an instalment gives the rate that the payment depends on.
        payment_keys = {link.key for link in self.links if link.term_relation in _PAYMENT_RELATIONS}
        is_read = self.spec.term_key in self.schema.required_columns
        return is_read and "unknown" not in relations and self._are_numbers(payment_keys)

    @cached_property
    def down_payment_key(self) -> str | None:
        keys = (link.key for link in self.links if link.amount_relation == "down_payment")
        return next(keys, None)

    @property
    def min_amount_fraction(self) -> float:
        """The smallest offered amount, as a fraction of the requested one."""
        return _MIN_PURCHASE_FRACTION if self.down_payment_key else _MIN_AMOUNT_FRACTION

    @cached_property
    def cells_by_term(self) -> dict[str, tuple[float | str, ...]]:
        """For the term and each lookup column, by key: its cell for each of `spec.terms`."""
        if not (self.spec.term_key and self.can_change_term):
            return {}
        lookups = {link.key: link.values_by_term for link in self.links if link.values_by_term}
        term_cells = tuple(self._get_term_cell(offered.term) for offered in self.spec.terms)
        return {self.spec.term_key: term_cells, **lookups}

    def read_quantities(self, key: str | None, loans: Loans, terms: LoanTerms | None) -> Floats:
        """Return each loan's number in the column `key`, or NaN if the model doesn't read it."""
        is_read = key in self.schema.required_columns
        return read_quantities(key if is_read else None, loans, terms, self.cash)

    def compute_changes(
        self, loans: Loans, terms: LoanTerms | None, amounts: Floats, term_indices: Ints
    ) -> LoanChanges:
        """Compute the columns that follow from new amounts and terms.

        Args:
            loans: The applications as they were made.
            terms: Their terms, if the policy reads them.
            amounts: Each one's new amount, or NaN to keep it.
            term_indices: Each one's new term, as an index in `spec.terms` or `SAME_TERM`.
        """
        amount_key = self.spec.amount_key
        numbers = {amount_key: amounts} if amount_key and self.can_change_amount else {}
        own_amounts = self.read_quantities(amount_key, loans, terms)
        amount_factors = np.where(np.isnan(amounts), 1, amounts / own_amounts)
        payment_factors = self._compute_payment_factors(loans, terms, own_amounts, term_indices)
        for link in self.links:
            if link.amount_relation == "down_payment":
                own_values = self.read_quantities(link.key, loans, terms)
                numbers[link.key] = (own_values + own_amounts - amounts).round(2)
                continue
            factors = np.ones(len(loans))
            if link.amount_relation == "proportional":
                factors = factors * amount_factors
            if link.term_relation in _PAYMENT_RELATIONS:
                factors = factors * payment_factors
            if (factors != 1).any():
                scaled_values = self.read_quantities(link.key, loans, terms) * factors
                numbers[link.key] = np.where(
                    factors == 1, np.nan, _round_linked_values(scaled_values)
                )
        # Without an instalment that implies a rate, the new payment is unknown.
        return LoanChanges(numbers, np.where(np.isnan(payment_factors), SAME_TERM, term_indices))

    def apply_to_loans(self, loans: Loans, changes: LoanChanges) -> Loans:
        """Return a copy of `loans` with `changes`, and with its ratios computed again."""
        values = loans.values.copy()
        indices_by_key = {field.key: index for index, field in enumerate(loans.fields)}
        for field_index, field in enumerate(loans.fields):
            if field.key in changes.numbers:
                _overwrite_values(values[:, field_index], changes.numbers[field.key])
            elif field.key in self.cells_by_term:
                _overwrite_values(
                    values[:, field_index], self._encode_term_cells(field)[changes.term_indices]
                )
            elif field.kind == "ratio":
                numerator, denominator = (
                    mask_sentinels(loans.fields[index], values[:, index].astype(np.float64))
                    for index in map(indices_by_key.__getitem__, field.ratio_operands)
                )
                values[:, field_index] = compute_ratio(numerator, denominator)
        if loans.rule_inputs is None:
            return replace(loans, values=values)
        rule_inputs = self.apply_to_loans(loans.rule_inputs, changes)
        return replace(loans, values=values, rule_inputs=rule_inputs)

    def apply_to_terms(self, terms: LoanTerms | None, changes: LoanChanges) -> LoanTerms | None:
        """Return a copy of `terms` with `changes`. Each loan keeps its interest rate."""
        if terms is None:
            return None
        terms = replace(terms, amount=terms.amount.copy(), months=terms.months.copy())
        if self.spec.amount_key in changes.numbers:
            _overwrite_values(terms.amount, changes.numbers[self.spec.amount_key])
        _overwrite_values(terms.months, self.get_terms(changes.term_indices))
        return terms

    def get_terms(self, term_indices: Ints) -> Floats:
        """Return the term at each of `term_indices`, or NaN for `SAME_TERM`."""
        return np.array([*(offered.term for offered in self.spec.terms), np.nan])[term_indices]

    def _are_numbers(self, keys: Collection[str | None]) -> bool:
        fields = (*self.schema.fields, *self.schema.rule_fields)
        return all(field.kind == "number" for field in fields if field.key in keys)

    def _get_term_cell(self, term: float) -> float | str:
        """Return the category that stands for `term`, or `term` if the column is numeric."""
        for field in (*self.schema.fields, *self.schema.rule_fields):
            if field.key == self.spec.term_key and field.kind == "category":
                level_terms = decode_quantities(field, np.arange(len(field.levels), dtype=float))
                return dict(zip(level_terms.tolist(), field.levels, strict=True)).get(term, term)
        return term

    @cached_property
    def _encoded_cell_cache(self) -> dict[tuple[str, str], Floats]:
        return {}

    def _encode_term_cells(self, field: FieldSpec) -> Floats:
        """Return `cells_by_term` of `field` as `Loans.values` holds them, and NaN for no change."""
        cache_key = (field.key, field.kind)
        if cache_key not in self._encoded_cell_cache:
            cells = self.cells_by_term[field.key]
            encoded_cells = [encode_value(field, cell) for cell in cells]
            self._encoded_cell_cache[cache_key] = np.array([*encoded_cells, np.nan])
        return self._encoded_cell_cache[cache_key]

    def _compute_payment_factors(
        self, loans: Loans, terms: LoanTerms | None, own_amounts: Floats, term_indices: Ints
    ) -> Floats:
        """Return how the new term scales the level payment, at the rate that it implies."""
        keys = [link.key for link in self.links if link.term_relation == "instalment"]
        if not keys or (term_indices == SAME_TERM).all():
            return np.ones(len(loans))
        own_terms = self.read_quantities(self.spec.term_key, loans, terms)
        unit_payments = self.read_quantities(keys[0], loans, terms) / own_amounts
        rates = find_root(
            lambda rate: unit_payments - compute_instalment(rate, own_terms), 0.0, MAX_APR
        )
        factors = compute_instalment(rates, self.get_terms(term_indices))
        factors /= compute_instalment(rates, own_terms)
        # Otherwise the instalment is missing, or is not a monthly payment of this loan.
        is_plausible = (unit_payments * own_terms > 0.99) & (rates < _MAX_IMPLIED_RATE)
        factors = np.where(is_plausible, factors, np.nan)
        return np.where(term_indices == SAME_TERM, 1, factors)


def _round_linked_values(values: Floats) -> Floats:
    """Round to the precision that an offer states: two decimals, or four below a magnitude of 2."""
    return np.where(np.abs(values) < _MAX_FRACTION, values.round(4), values.round(2))


def _overwrite_values(column: Floats, new_values: Floats) -> None:
    np.copyto(column, new_values, "same_kind", where=~np.isnan(new_values))
