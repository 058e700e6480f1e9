"""The repayment schedule of one loan, exact to the cent, and its annual percentage rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal

import numpy as np

from softscore.errors import SoftscoreError
from softscore.money.annuity import MAX_APR, compute_instalment, compute_present_value, find_root

MAX_TERM_MONTHS = 600
Amount = Decimal | float | int


@dataclass(frozen=True)
class Payment:
    """One row of a repayment schedule.

    Attributes:
        month: The number of the payment, from 1.
        payment: The amount due, which is `interest` plus `principal`.
        interest: The interest for the month.
        principal: The principal that is repaid.
        balance: The principal that is outstanding after the payment.
    """

    month: int
    payment: Decimal
    interest: Decimal
    principal: Decimal
    balance: Decimal


def amortise(amount: Amount, rate: Amount, months: int) -> list[Payment]:
    """Return a schedule of level monthly payments.

    The last payment absorbs the rounding error, so the final balance is 0.

    Args:
        amount: The principal.
        rate: The nominal annual rate, as a fraction: 0.12 for 12%.
        months: The term, from 1 to 600.

    Raises:
        SoftscoreError: An argument is out of range.
    """
    if not 0.01 <= amount < 1e15:
        raise SoftscoreError(f"`amount` is {amount}. A loan needs a positive amount below 1e15.")
    if months not in range(1, MAX_TERM_MONTHS + 1):
        raise SoftscoreError(f"`months` is {months}. Give 1 to {MAX_TERM_MONTHS} whole months.")
    if not 0 <= rate <= 1:
        raise SoftscoreError(f"`rate` is {rate}. Give it as a fraction up to 1: 0.12 for 12%.")
    balance = _round_to_cents(amount)
    annual_rate = Decimal(str(rate))
    if rate:
        instalment = _round_to_cents(float(balance) * compute_instalment(float(rate), months))
    else:
        instalment = _round_to_cents(balance / months)
    payments = []
    for month in range(1, int(months) + 1):
        interest = _round_to_cents(balance * annual_rate / 12)
        principal = balance if month == months else min(instalment - interest, balance)
        balance -= principal
        payments.append(Payment(month, principal + interest, interest, principal, balance))
    return payments


def apr(financed: Amount, payments: Sequence[Amount], odd_days: int = 0) -> float:
    """Return the annual percentage rate, as a fraction, by Regulation Z's actuarial method.

    Args:
        financed: The amount that the borrower receives, after fees.
        payments: The monthly payments, in order.
        odd_days: The days by which the first period is longer than a month. A negative value,
            down to -29, makes it shorter.

    Raises:
        SoftscoreError: An argument is out of range, or the APR exceeds 12,000%.
    """
    cash_flows = np.array([0, *payments], dtype=np.float64)
    if not 0 < financed < math.inf:
        raise SoftscoreError(f"`financed` is {financed}. An APR needs a finite, positive amount.")
    if not (np.isfinite(cash_flows).all() and cash_flows.min() >= 0):
        raise SoftscoreError("Each of `payments` must be finite and not negative.")
    if cash_flows.sum() < float(financed) - 0.005:
        raise SoftscoreError(
            f"`payments` sum to {cash_flows.sum():.2f}, but must repay at least {financed}."
        )
    if odd_days <= -30:
        raise SoftscoreError(f"`odd_days` is {odd_days}, but must be -29 or more.")
    extra_months, extra_days = divmod(odd_days, 30)

    def compute_net_present_value(rate: float) -> float:
        delay_factor = (1 + rate / 12) ** extra_months * (1 + extra_days / 30 * rate / 12)
        return float(compute_present_value(cash_flows, rate) / delay_factor) - float(financed)

    if compute_net_present_value(MAX_APR) > 0:
        raise SoftscoreError(f"The APR is over {MAX_APR:,.0%}. Check the amount and payments.")
    return round(float(find_root(compute_net_present_value, 0.0, MAX_APR)), 10)


def _round_to_cents(amount: Amount) -> Decimal:
    return Decimal(str(amount)).quantize(Decimal("0.01"), ROUND_HALF_UP)
