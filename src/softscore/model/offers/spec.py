"""The loans that a lender offers, as its training tape shows them. This is part of the manifest."""

from typing import Literal

from softscore.utils.config import ConfigModel


class OfferedTerm(ConfigModel):
    """A term in the tape's own unit, and the range of the amounts that were lent over it."""

    term: float
    min_amount: float
    max_amount: float


class LinkedColumn(ConfigModel):
    """A column that repeats the amount or the term, or that follows from them.

    A relation is "unknown" if the column depends on the quantity in a way that can't be computed.
    A model that reads such a column offers no change of that quantity.

    Attributes:
        key: The column.
        amount_relation: How it changes with the amount. A "down_payment" rises by as much as the
            amount falls.
        term_relation: How it changes with the term. A "lookup" has one value for each term. An
            "instalment" is the level payment of the loan, and a "payment_ratio" is proportional to
            that payment.
        values_by_term: For a "lookup", the cell that goes with each of `OfferSpec.terms`.
    """

    key: str
    amount_relation: Literal["none", "proportional", "down_payment", "unknown"] = "none"
    term_relation: Literal["none", "lookup", "instalment", "payment_ratio", "unknown"] = "none"
    values_by_term: tuple[float | str, ...] = ()


class OfferSpec(ConfigModel):
    """The amounts and terms that a counter-offer may have.

    Attributes:
        amount_key: The column of amounts, if the tape has one.
        term_key: The column of terms, if the tape has one.
        term_unit: "months", "years" or "days", or None if the tape doesn't say.
        amounts: The round amounts within the training range, in ascending order.
        terms: The terms that enough training loans had, in ascending order.
        links: The other columns that depend on the amount or the term.
    """

    amount_key: str | None
    term_key: str | None
    term_unit: str | None
    amounts: tuple[float, ...]
    terms: tuple[OfferedTerm, ...]
    links: tuple[LinkedColumn, ...]
