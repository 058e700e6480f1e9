"""Amortization, APR and returns.

Every rate is a nominal annual rate, as a fraction: 0.12 is 1% a month.
"""

from softscore.money.amortization import Payment, amortise, apr

__all__ = ["Payment", "amortise", "apr"]
