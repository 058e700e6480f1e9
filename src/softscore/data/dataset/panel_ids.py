"""Finds the id of a panel from the values alone, where no header names one."""

import numpy as np
import polars as pl

from softscore.data.dataset.panel import find_panel
from softscore.data.dataset.panel_rows import has_fractions
from softscore.data.readers.raw_table import RawTable

_MIN_LOAN_COUNT = 60
_MAX_COMPARED_COLUMNS = 30
_MAX_SAMPLE_ROWS = 20_000
_MAX_CHANCE_AGREEMENT = 0.2
_MIN_STATIC_AGREEMENT = 0.9
_MAX_CANDIDATES = 3


def find_panel_id(table: RawTable, target_key: str) -> str | None:
    """Return the column whose values identify the loans of a panel, or None if there is none.

    It has repeated values without fractions, and rows that share one also share other columns
    that rarely agree by chance. Of several such columns, the id has the most unique values.

    Args:
        table: The tape.
        target_key: The outcome column.

    Raises:
        SoftscoreError: The rows of one id could be periods of a loan, or separate loans.
    """
    keys = [key for key in table.columns if key != target_key]
    unique_counts = {key: table.get_strings(key).n_unique() for key in keys}
    diverse_keys = [key for key in keys if 10 <= unique_counts[key] <= 0.6 * len(table)]
    compared_keys = diverse_keys[:_MAX_COMPARED_COLUMNS]
    chance_agreements = {key: _compute_chance_agreement(table, key) for key in compared_keys}
    compared_keys = [key for key in compared_keys if chance_agreements[key] < _MAX_CHANCE_AGREEMENT]
    # Incomes that are unique for each loan tie with the id, which usually comes first.
    candidate_keys = sorted(
        (key for key in diverse_keys if unique_counts[key] >= _MIN_LOAN_COUNT),
        key=lambda key: -unique_counts[key],
    )
    tested_count = 0
    for key in candidate_keys:
        if _is_id_like(table, key) and _count_static_columns(table, key, compared_keys) >= 2:
            finding = find_panel(table, key, target_key)
            if finding is not None and finding.period_key is not None:
                return key
            tested_count += 1
            if tested_count == _MAX_CANDIDATES:
                break
    return None


def _compute_chance_agreement(table: RawTable, key: str) -> float:
    """Return the probability that two random rows have the same cell in the column `key`."""
    counts = table.get_strings(key).unique_counts().to_numpy()
    return float(np.sum((counts / len(table)) ** 2))


def _is_id_like(table: RawTable, key: str) -> bool:
    """Return whether a column is complete, has no fractions, and has no dominant value."""
    cells = table.get_strings(key)
    return (
        cells.null_count() <= 0.01 * len(cells)
        and not has_fractions(table, key)
        and _compute_chance_agreement(table, key) < 2 / _MIN_LOAN_COUNT
    )


def _count_static_columns(table: RawTable, id_key: str, compared_keys: list[str]) -> int:
    """Count the `compared_keys` that are nearly always equal in rows with the same id."""
    id_hashes = table.get_strings(id_key).hash().to_numpy()
    is_sampled = id_hashes % np.uint64(len(table) // _MAX_SAMPLE_ROWS + 1) == 0
    rows = np.flatnonzero(is_sampled)
    rows = rows[np.argsort(id_hashes[rows])]
    is_pair = np.diff(id_hashes[rows]) == 0
    other_keys = [key for key in compared_keys if key != id_key]
    if not other_keys or not is_pair.any():
        return 0
    cells = pl.DataFrame({key: table.get_strings(key) for key in other_keys})
    earlier_cells = cells[rows[:-1][is_pair]]
    later_cells = cells[rows[1:][is_pair]]
    return sum(
        earlier_cells[key].eq_missing(later_cells[key]).sum()
        >= _MIN_STATIC_AGREEMENT * is_pair.sum()
        for key in other_keys
    )
