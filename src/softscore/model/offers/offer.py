"""The counter-offers for a batch, in columns or as one `CounterOffer` for each application."""

import json
from dataclasses import dataclass
from math import isnan

import numpy as np
import polars as pl

from softscore.arrays import Floats


@dataclass(frozen=True)
class CounterOffer:
    """The nearest loan that a declined application would be approved for.

    Attributes:
        description: A sentence for the applicant, which states every value in `changes`.
        amount: The amount of the offered loan, or None if the model reads no amount.
        term: Its term in the tape's own unit, or None if the model reads no term.
        pd: Its probability of default.
        changes: The new value of each column that changes, by header. The application is approved
            if it is sent again with these values.
    """

    description: str
    amount: float | None
    term: float | None
    pd: float
    changes: dict[str, float | str]


@dataclass(frozen=True)
class CounterOfferBatch:
    """The counter-offers for a batch. Each array has a row for each application.

    Attributes:
        amounts: The offered amounts. Every array has NaN where there is no offer.
        terms: The offered terms.
        pd: The PDs of the offered loans.
        descriptions: The sentence for each row index that has an offer.
        changes: `CounterOffer.changes` for each row index that has an offer.
    """

    amounts: Floats
    terms: Floats
    pd: Floats
    descriptions: dict[int, str]
    changes: dict[int, dict[str, float | str]]

    @classmethod
    def create_empty(cls, row_count: int) -> CounterOfferBatch:
        amounts, terms, pd = np.full((3, row_count), np.nan)
        return cls(amounts, terms, pd, {}, {})

    def get_offer(self, row: int) -> CounterOffer | None:
        """Return the offer for the application at index `row`, or None if it has none."""
        if row not in self.descriptions:
            return None
        amount = float(self.amounts[row])
        term = float(self.terms[row])
        return CounterOffer(
            description=self.descriptions[row],
            amount=None if isnan(amount) else amount,
            term=None if isnan(term) else term,
            pd=float(self.pd[row]),
            changes=self.changes[row],
        )

    def to_columns(self) -> dict[str, pl.Series]:
        """Return the output columns by name, with null where there is no offer."""
        descriptions = [self.descriptions.get(row) for row in range(len(self.pd))]
        changes = [
            json.dumps(self.changes[row], ensure_ascii=False) if row in self.changes else None
            for row in range(len(self.pd))
        ]
        return {
            "counter_offer": pl.Series(descriptions, dtype=pl.String),
            "counter_offer_amount": pl.Series(self.amounts, nan_to_null=True),
            "counter_offer_term": pl.Series(self.terms, nan_to_null=True),
            "counter_offer_pd": pl.Series(self.pd, nan_to_null=True),
            "counter_offer_changes": pl.Series(changes, dtype=pl.String),
        }
