import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from softscore.money import amortise
from softscore.money.annuity import compute_irr
from softscore.money.cash_flows import RealizedPayments
from softscore.money.pricing import LoanEconomics, LoanTerms

ECONOMICS = LoanEconomics(
    loss_given_default=0.9,
    terms=(36, 60),
    exposure=(0.6, 0.7),
    prepayment=(0.15, 0.25),
    funding_cost=0.02,
    usual_rate=(0.13, 0.16),
    usual_pd=(0.12, 0.23),
)


def compute_exposure(pd, rate):
    """Return the exposure at default that the expected loss of a 36-month loan implies."""
    terms = LoanTerms(np.ones(1), np.array([36.0]), np.array([rate]))
    expected_loss = ECONOMICS.compute_expected_loss(np.array([pd]), terms)[0]
    return expected_loss / pd / ECONOMICS.loss_given_default


def compute_default_month(pd, rate):
    """Return the month in which the scheduled balance falls to the exposure."""
    balances = np.array([float(row.balance) / 1e6 for row in amortise(1e6, rate, 36)])
    return np.interp(-compute_exposure(pd, rate), -balances, np.arange(1, 37))


def simulate_mean_default_time(pd):
    default_times = np.random.default_rng(0).exponential(1 / -np.log(1 - pd), 2_000_000)
    return default_times[default_times < 1].mean()


def test_expected_return_of_riskless_loan_is_rate_less_funding_cost():
    expected_return = ECONOMICS.compute_expected_return(np.zeros(1), np.array([48.0]), 0.11)
    assert expected_return == pytest.approx(0.09)


@settings(max_examples=20)
@given(st.floats(0.001, 0.3), st.sampled_from([12.0, 36.0, 60.0]))
def test_risk_based_rate_and_max_pd_invert_expected_return(pd, term_months):
    pds = np.array([pd])
    months = np.array([term_months])
    rate = ECONOMICS.compute_risk_based_rate(pds, months, 0.03, 1.0)
    assert ECONOMICS.compute_expected_return(pds, months, rate - 1e-4) < 0.03
    assert ECONOMICS.compute_expected_return(pds, months, rate) >= 0.03 - 1e-9
    max_pd = ECONOMICS.compute_max_pd(LoanTerms(np.ones(1), months, rate), 0.03)
    assert max_pd == pytest.approx(pds, abs=1e-3)


@pytest.mark.parametrize("rate", [0.13, np.nan])
def test_exposure_of_typical_loan_equals_stored_exposure(rate):
    assert compute_exposure(0.12, rate) == pytest.approx(0.6)


def test_default_month_is_independent_of_rate():
    expected = compute_default_month(0.12, 0.13)
    assert compute_default_month(0.12, 0.35) == pytest.approx(expected, abs=0.01)


def test_default_month_follows_constant_hazard():
    expected_ratio = simulate_mean_default_time(0.8) / simulate_mean_default_time(0.12)
    ratio = compute_default_month(0.8, 0.13) / compute_default_month(0.12, 0.13)
    assert ratio == pytest.approx(expected_ratio, abs=0.005)


@pytest.mark.parametrize(
    ("pd", "term_months", "target_return"), [(0.84, 36, 0.01), (0.84, 60, 0.01), (0.9, 36, 0.03)]
)
def test_risk_based_rate_is_nan_above_max_rate(pd, term_months, target_return):
    months = np.array([float(term_months)])
    assert np.isnan(ECONOMICS.compute_risk_based_rate(np.array([pd]), months, target_return, 0.36))


def test_cash_flows_are_reconstructed_from_totals():
    schedule = amortise(1000, 0.12, 36)
    prepaid_total = float(sum(row.payment for row in schedule[:10]) + schedule[9].balance)
    defaulted_total = float(sum(row.payment for row in schedule[:5]))
    unpaid_principal = float(schedule[4].balance)
    payments = RealizedPayments(
        funded_amount=np.array([1000.0, 1000.0]),
        total_paid=np.array([prepaid_total, defaulted_total]),
        principal_paid=np.array([1000, 1000 - unpaid_principal]),
        net_recoveries=np.array([0.0, 50.0]),
        last_payment_month=np.array([10.0, 5.0]),
    )
    terms = LoanTerms(np.full(2, 1000.0), np.full(2, 36.0), np.full(2, 0.12))

    cash_flows = payments.compute_cash_flows(terms)
    defaulted_loan = payments.take(np.array([1]))

    expected_profits = [prepaid_total - 1000, defaulted_total + 50 - 1000]
    assert cash_flows.sum(axis=1) == pytest.approx(expected_profits)
    assert compute_irr(cash_flows[0]) == pytest.approx(0.12, abs=1e-4)
    assert defaulted_loan.compute_exposure() == pytest.approx(unpaid_principal / 1000)
    assert defaulted_loan.compute_loss_given_default() == pytest.approx(1 - 50 / unpaid_principal)
