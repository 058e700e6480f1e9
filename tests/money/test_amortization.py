from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

from softscore import SoftscoreError
from softscore.money import amortise, apr
from softscore.money.annuity import compute_irr, compute_level_payment_apr


@pytest.mark.parametrize(
    ("financed", "payments", "odd_days", "expected_percent"),
    [
        (5000, [230] * 24, 0, 9.69),
        (5000, [230] * 23 + [280], 0, 10.50),
        (6000, [200] * 36, 19, 11.82),
    ],
)
def test_apr_matches_regulation_z_examples(financed, payments, odd_days, expected_percent):
    assert round(100 * apr(financed, payments, odd_days), 2) == expected_percent


@given(st.integers(50_000, 10**8), st.integers(0, 3600), st.integers(1, 84))
def test_amortise_repays_principal_exactly_at_given_rate(cents, basis_points, months):
    amount = Decimal(cents) / 100
    rate = basis_points / 10_000
    schedule = amortise(amount, rate, months)
    payments = [row.payment for row in schedule]
    assert sum(row.principal for row in schedule) == amount
    assert schedule[-1].balance == 0
    assert len(set(payments[:-1])) <= 1
    assert apr(amount, payments) == pytest.approx(rate, abs=2e-4)


def test_amortise_matches_published_instalment():
    assert amortise(200_000, 0.06, 360)[0].payment == Decimal("1199.10")


@pytest.mark.parametrize(
    ("function", "arguments", "expected_message"),
    [
        (amortise, (1000, 12, 24), "`rate` is 12.*as a fraction"),
        (amortise, (-5, 0.1, 24), "`amount` is -5.*positive amount"),
        (amortise, (1000, 0.1, 0), "`months` is 0.*whole months"),
        (apr, (1000, [10, 10]), "`payments` sum to 20.00.*repay at least"),
        (apr, (float("nan"), [10]), "`financed` is nan.*positive amount"),
        (apr, (10, [20, -1]), "`payments` must be finite and not negative"),
        (apr, (10, [20], -30), "`odd_days` is -30"),
        (apr, (1, [1000]), "APR is over 12,000%"),
    ],
)
def test_invalid_loan_is_rejected(function, arguments, expected_message):
    with pytest.raises(SoftscoreError, match=expected_message):
        function(*arguments)


def test_level_payment_apr_matches_apr_of_schedule():
    expected = apr(9500, [row.payment for row in amortise(10_000, 0.12, 36)])
    actual = compute_level_payment_apr(np.array([0.12]), np.array([36.0]), fee=0.05)
    assert actual == pytest.approx(expected, abs=1e-5)


def test_compute_irr_matches_scipy_root_finder():
    cash_flows = np.r_[-1000, np.random.default_rng(0).uniform(0, 60, 30)]
    expected = brentq(lambda rate: cash_flows @ (1 + rate / 12) ** -np.arange(31), -2, 2)
    assert compute_irr(cash_flows) == pytest.approx(expected)
