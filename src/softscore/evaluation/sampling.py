"""Deterministic subsampling, which bounds the cost of explanations and diagnostics."""

from softscore.arrays import Ints

MAX_EXPLAINED_LOANS = 50_000


def subsample_rows(rows: Ints, max_count: int = MAX_EXPLAINED_LOANS) -> Ints:
    """Return at most `max_count` evenly spaced elements of `rows`."""
    return rows[:: len(rows) // max_count + 1]
