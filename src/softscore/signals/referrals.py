"""Logistic regression on the credit history of the person who referred the applicant."""

from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
import polars as pl
from pydantic import Field

from softscore.arrays import Floats, Ints, Mask, NamedArrays
from softscore.data.readers.raw_table import ColumnKey
from softscore.data.tape.feature_space import InputKind
from softscore.data.tape.loans import REFERRER_KEY, Loans
from softscore.features.graph.referral_history import REFERRAL_FEATURES, ReferralHistory
from softscore.signals.capabilities import ReferrerScorer
from softscore.signals.head import fit_head
from softscore.signals.protocol import Signal
from softscore.signals.scores import Scores, make_single_feature_scores
from softscore.signals.training_data import TrainingData


class ReferralSignal(Signal):
    """A linear model of the log counts of the referrer's earlier referrals and linked outcomes."""

    kind: Literal["referrals"] = "referrals"
    input_kind: ClassVar[InputKind] = InputKind.REFERRER
    stores_training_rows: ClassVar[bool] = True
    referrer: ColumnKey | None = None
    """The column with the id of the borrower who referred the applicant. If unset, it is detected
    from a header such as `referred_by` or `referrer_id`. The column must hold the ids of at least
    5 borrowers."""
    known: ColumnKey | None = None
    """The column with the date on which each loan's outcome became known."""
    wait_days: int = Field(default=90, ge=0)
    """Without `known`, an outcome counts as known this many days after the end of the loan's term.
    If the tape has no term either, it never does."""

    def expand_for_data(self, loans: Loans) -> list[Self]:
        return [] if loans.referrals is None else [self]

    def get_feature_keys(self, loans: Loans) -> list[str]:
        return [REFERRER_KEY]

    def prepare(self, loans: Loans) -> pl.DataFrame | None:
        return loans.referrals

    def fit(self, prepared: pl.DataFrame, training_data: TrainingData) -> ReferralHistoryScorer:
        # A loan's outcome becomes known after its application, so its own features exclude it.
        referrals = prepared[training_data.row_indices]
        history = ReferralHistory.fit(referrals, training_data.labels)
        event_counts = history.count_prior_events(referrals)
        signs = np.array([_get_coefficient_sign(name) for name in REFERRAL_FEATURES])
        outcome_counts = event_counts[:, signs != 0]
        return ReferralHistoryScorer(
            history=history,
            coefficients=fit_head(np.log1p(event_counts), training_data, signs),
            referred_loan_count=referrals["referrer"].count(),
            linked_outcome_loan_count=int(outcome_counts.any(axis=1).sum()),
        )

    def load(self, arrays: NamedArrays) -> ReferralHistoryScorer:
        return ReferralHistoryScorer.from_arrays(arrays)

    def describe_fit(self, scorer: ReferralHistoryScorer) -> str:
        return (
            f"{scorer.referred_loan_count:,} loans were referred. "
            f"For {scorer.linked_outcome_loan_count:,}, a linked outcome was known."
        )


def _get_coefficient_sign(feature_name: str) -> int:
    """Linked defaults may only raise the PD, and linked repayments may only lower it."""
    if feature_name.endswith("defaults"):
        return 1
    return -1 if feature_name.endswith("repaid") else 0


@dataclass(frozen=True)
class ReferralHistoryScorer(ReferrerScorer):
    """Scores the events that were known about the referrer on the day of the application.

    Attributes:
        history: The referrals and outcomes of the training loans.
        coefficients: For the log count of each of `REFERRAL_FEATURES`.
        referred_loan_count: The number of training loans with a referrer.
        linked_outcome_loan_count: The number of those for which a linked outcome was known.
    """

    history: ReferralHistory
    coefficients: Floats
    referred_loan_count: int
    linked_outcome_loan_count: int

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> ReferralHistoryScorer:
        return cls(ReferralHistory.from_arrays(arrays), arrays["line"], *arrays["use"].tolist())

    def to_arrays(self) -> NamedArrays:
        return self.history.to_arrays() | {
            "line": self.coefficients,
            "use": np.array([self.referred_loan_count, self.linked_outcome_loan_count]),
        }

    def score(self, prepared: pl.DataFrame, row_indices: Ints, explain: bool = False) -> Scores:
        event_counts = self.history.count_prior_events(prepared)[row_indices]
        log_odds = (np.log1p(event_counts) * self.coefficients).sum(axis=1)
        return make_single_feature_scores(log_odds, explain)

    def get_unknown_referrer_mask(self, referrals: pl.DataFrame) -> Mask:
        return self.history.get_unknown_referrer_mask(referrals)
