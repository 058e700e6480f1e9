"""The arithmetic of level-payment loans, on scalars or arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from softscore.arrays import Floats

MAX_APR = 120.0
"""The upper end of the search for an APR: 12,000%."""

_BISECTION_STEPS = 42


def to_monthly_rate(annual_rate: Any) -> Any:
    """Convert `annual_rate` to a monthly rate of at least 1e-9, so that it can be a divisor."""
    return np.maximum(annual_rate / 12, 1e-9)


def compute_instalment(annual_rate: Any, term_months: Any) -> Any:
    """Return the level monthly payment that repays a principal of 1."""
    monthly_rate = to_monthly_rate(annual_rate)
    return monthly_rate / -np.expm1(-term_months * np.log1p(monthly_rate))


def find_root(decreasing_function: Callable[[Any], Any], low: float, high: float) -> Floats:
    """Find elementwise, by bisection, where `decreasing_function` stops being positive.

    If it has no root between `low` and `high`, the result converges to one of them.
    """
    root: Any = np.float64((low + high) / 2)
    for step in range(_BISECTION_STEPS):
        direction = np.where(decreasing_function(root) > 0, 1, -1)
        root = root + direction * (high - low) / 2 ** (step + 2)
    return root


def compute_present_value(cash_flows: Floats, annual_rate: Any) -> Floats:
    """Discount `cash_flows`, whose last axis is the month, to month 0."""
    present_value: Any = 0.0
    growth_factor = 1 + annual_rate / 12
    for cash_flow in np.moveaxis(cash_flows, -1, 0)[::-1]:
        present_value = cash_flow + present_value / growth_factor
    return present_value


def compute_irr(cash_flows: Floats) -> Floats:
    """Return the internal rate of return of `cash_flows`, whose month 0 is the negative advance."""
    # Column-major order makes each month contiguous, which speeds up every step of the bisection.
    contiguous_flows = np.asfortranarray(cash_flows)
    return find_root(lambda rate: compute_present_value(contiguous_flows, rate), -6.0, 24.0)


def compute_level_payment_apr(annual_rate: Floats, term_months: Floats, fee: float) -> Floats:
    """Return the APR if `fee`, a fraction of the principal, is deducted from the advance."""
    payment = compute_instalment(annual_rate, term_months) / (1 - fee)
    return find_root(lambda apr: payment - compute_instalment(apr, term_months), 0.0, MAX_APR)
