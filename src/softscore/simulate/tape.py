"""A simulated consumer loan tape whose descriptions are weakly predictive.

The output for a seed depends on the order of the random draws.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from softscore.arrays import Floats, Ints, Mask
from softscore.metrics.logistic import to_probability
from softscore.money.annuity import compute_instalment
from softscore.utils.config import read_toml

_MEAN_CREDIT_SCORE = 705
_GRADE_THRESHOLDS = [-0.3, 0.1, 0.45, 0.8, 1.1, 1.4]


@dataclass(frozen=True)
class _Applications:
    """The simulated applicants, with an element of each array for each loan."""

    financial_strain: Floats
    """A latent risk factor that only the description reveals."""
    income: Floats
    amount: Floats
    term_months: Ints
    credit_score: Floats
    debt_to_income: Floats
    inquiry_count: Ints
    card_utilization: Floats
    years_employed: Floats
    purposes: list[str]
    issue_dates: Any
    credit_history_days: Ints


def simulate_tape(loans: int = 12_000, seed: int = 0) -> pl.DataFrame:
    """Return a tape of finished loans that were issued over three years.

    Besides valid inputs, it has a lender's grade, protected traits and post-decision columns.

    Args:
        loans: The number of loans.
        seed: The random seed.
    """
    rng = np.random.default_rng(seed)
    phrases = read_toml(Path(__file__).with_name("phrases.toml"))
    applications = _draw_applications(loans, phrases["purposes"], rng)
    priced_log_odds, log_odds = _compute_log_odds(applications, phrases["purposes"])
    is_default = rng.random(loans) < to_probability(log_odds)
    grades = np.digitize(priced_log_odds + rng.normal(0, 0.3, loans), _GRADE_THRESHOLDS)
    history_days = applications.credit_history_days
    amount = applications.amount
    tape = pl.DataFrame(
        {
            "simulated_loan_id": [f"{number:07d}" for number in range(1, loans + 1)],
            "issue_date": applications.issue_dates,
            "loan_amount": amount,
            "term": [f"{months} months" for months in applications.term_months],
            "annual_income": applications.income,
            "credit_score": applications.credit_score.astype(int),
            "debt_to_income": applications.debt_to_income,
            "inquiries": applications.inquiry_count,
            "card_utilization": applications.card_utilization,
            "accounts": 1 + rng.poisson(2 + history_days / 500),
            "first_credit_line": applications.issue_dates - history_days,
            "years_employed": pl.Series(applications.years_employed, nan_to_null=True),
            "home": rng.choice(["RENT", "MORTGAGE", "OWN"], loans, p=[0.47, 0.44, 0.09]),
            "purpose": applications.purposes,
            "description": _draw_descriptions(applications, phrases, rng),
            "gender": rng.choice(["F", "M"], loans),
            "age": 18 + history_days // 365 + rng.integers(0, 20, loans),
            "grade": np.array(list("ABCDEFG"))[grades],
            "interest_rate": (6.5 + 2.8 * grades + rng.random(loans)).round(2),
            "recoveries": np.where(is_default, amount * rng.beta(1, 12, loans), 0).round(2),
            "status": np.where(is_default, "Charged Off", "Fully Paid"),
        }
    )
    return tape.with_columns(**_draw_payments(tape, applications.term_months, is_default, rng))


def _draw_applications(
    loan_count: int, purposes: dict[str, Any], rng: np.random.Generator
) -> _Applications:
    credit_quality, financial_strain = rng.normal(size=(2, loan_count))
    income = np.exp(rng.normal(10.95 + 0.1 * credit_quality, 0.5)).round(-2)
    loan_to_income = np.exp(rng.normal(-1.8, 0.6, loan_count))
    amount = (income * loan_to_income / 25).round().clip(40, 1400) * 25
    term_months = np.where(rng.random(loan_count) < 0.1 + amount / 70_000, 60, 36)
    credit_score = _MEAN_CREDIT_SCORE + 30 * credit_quality + rng.normal(0, 18, loan_count)
    debt_to_income = rng.gamma(5, 2.8, loan_count).clip(0, 45).round(2)
    inquiry_count = rng.poisson(np.exp(-0.2 - 0.25 * credit_quality))
    card_utilization = (100 * to_probability(rng.normal(-0.6 * credit_quality, 1))).round(1)
    lacks_employment = rng.random(loan_count) < 0.04
    years_employed = rng.geometric(0.17, loan_count).clip(0, 30)
    purpose_shares = [purpose["share"] for purpose in purposes.values()]
    purpose_names = rng.choice(list(purposes), loan_count, p=purpose_shares)
    issue_dates = np.datetime64("2018-01-01") + np.sort(rng.integers(0, 3 * 365, loan_count))
    return _Applications(
        financial_strain=financial_strain,
        income=income,
        amount=amount,
        term_months=term_months,
        credit_score=credit_score.clip(600, 850).round(),
        debt_to_income=debt_to_income,
        inquiry_count=inquiry_count,
        card_utilization=card_utilization,
        years_employed=np.where(lacks_employment, np.nan, years_employed),
        purposes=purpose_names.tolist(),
        issue_dates=issue_dates,
        credit_history_days=(rng.gamma(4, 1100, loan_count) + 400).astype(int),
    )


def _compute_log_odds(
    applications: _Applications, purposes: dict[str, Any]
) -> tuple[Floats, Floats]:
    """Return the part of the log-odds of default that the lender's grade prices, and the total."""
    income = applications.income
    priced_log_odds = (
        -0.014 * (applications.credit_score - _MEAN_CREDIT_SCORE)
        + 0.6 * (applications.term_months == 60)
        + 0.15 * applications.inquiry_count
    )
    log_odds = -2.45 + priced_log_odds + 0.022 * (applications.debt_to_income - 14)
    log_odds += 0.005 * (applications.card_utilization - 50)
    log_odds += 1.3 * (applications.amount / income - 0.2) - 0.25 * np.log(income / 57_000)
    log_odds += 0.4 * np.isnan(applications.years_employed) + 0.45 * applications.financial_strain
    log_odds += np.array([purposes[name]["risk"] for name in applications.purposes])
    return priced_log_odds, log_odds


def _draw_payments(
    tape: pl.DataFrame, term_months: Ints, is_default: Mask, rng: np.random.Generator
) -> dict[str, Any]:
    """Return the cash-flow columns. Defaults stop paying early, and half of the others prepay."""
    amount = tape["loan_amount"].to_numpy()
    annual_rate = tape["interest_rate"].to_numpy() / 100
    stop_months = np.ceil(term_months * rng.beta(1.5, 2.5, len(tape))).astype(int)
    ends_early = is_default | (rng.random(len(tape)) < 0.5)
    months_paid = np.where(ends_early, np.minimum(stop_months, term_months - 1), term_months)
    instalment = amount * compute_instalment(annual_rate, term_months)
    growth = (1 + annual_rate / 12) ** months_paid
    balance = np.maximum(amount * growth - instalment * (growth - 1) / (annual_rate / 12), 0)
    final_payment = np.where(is_default, tape["recoveries"].to_numpy(), balance)
    month_offsets = pl.format("{}mo", pl.Series(months_paid))
    return {
        "total_paid": (instalment * months_paid + final_payment).round(2),
        "principal_paid": np.where(is_default, amount - balance, amount).round(2),
        "last_payment": pl.col("issue_date").dt.offset_by(month_offsets),
    }


def _draw_descriptions(
    applications: _Applications, phrases: dict[str, Any], rng: np.random.Generator
) -> list[str | None]:
    """Return each loan's description, or None for about a quarter of them."""
    strained_probabilities = to_probability(2 * applications.financial_strain - 1)
    descriptions: list[str | None] = []
    for purpose, probability in zip(applications.purposes, strained_probabilities, strict=True):
        sentences = [phrases["purposes"][purpose]["sentence"]]
        for _ in range(rng.integers(1, 5)):
            tone = "strained" if rng.random() < probability else "steady"
            candidates = phrases["neutral" if rng.random() < 0.3 else tone]
            sentences.append(candidates[rng.integers(len(candidates))])
        descriptions.append(" ".join(dict.fromkeys(sentences)) if rng.random() < 0.75 else None)
    return descriptions
