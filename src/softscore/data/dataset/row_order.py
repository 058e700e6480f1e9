"""The canonical order of loans, on which every fold, sample and floating-point sum depends."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from softscore.arrays import Floats, Ints
from softscore.data.dataset.row_hashing import hash_values, list_input_keys, select_matching_keys
from softscore.data.readers.raw_table import RawTable
from softscore.data.tape.profile import Profile


def compute_canonical_order(
    table: RawTable,
    profile: Profile,
    rows: Ints,
    input_hashes: Ints,
    labels: Ints,
    decision_days: Floats | None,
) -> Ints:
    """Return the permutation that sorts `rows` by date, inputs, outcome and remaining columns.

    Ids are compared last, so they order only rows that are otherwise equal.

    Args:
        table: The tape.
        profile: The roles of its columns.
        rows: The indices of the loans in `table`.
        input_hashes: For each of `rows`, the result of `hash_values` for the input columns.
        labels: For each of `rows`, its outcome.
        decision_days: For each of `rows`, its decision date. None if the tape has no dates.
    """
    frame = pl.DataFrame(
        {
            "day": np.zeros(len(rows)) if decision_days is None else decision_days,
            "inputs": input_hashes,
            "label": labels,
        }
    )
    is_tied = frame["inputs"].is_duplicated().to_numpy()
    tie_ranks = _rank_ties(table, profile, rows[is_tied])
    for name, ranks in tie_ranks.items():
        column = np.zeros(len(rows), dtype=np.uint64)
        column[is_tied] = ranks
        frame = frame.with_columns(pl.Series(name, column))
    return frame.select(pl.arg_sort_by(frame.columns)).to_series().cast(pl.Int64).to_numpy()


def _rank_ties(table: RawTable, profile: Profile, rows: Ints) -> dict[str, Ints]:
    """Return sort keys for `rows`, whose inputs are not unique, from the most significant."""
    if not len(rows):
        return {}
    fitted_keys = [profile.weight, profile.order, *select_matching_keys(table, profile.dates)]
    fitted_keys += profile.cash.list_columns() if profile.cash else []
    reported_keys = select_matching_keys(table, profile.protected)
    reported_keys += [benchmark.column for benchmark in profile.benchmarks.values()]
    reported_keys += profile.segments.values()
    id_keys = [profile.borrower, profile.id]
    compared_keys = {*list_input_keys(table, profile), *fitted_keys, *reported_keys, *id_keys}
    other_keys = [key for key in sorted(table.columns) if key not in compared_keys]
    key_groups: dict[str, Iterable[str | None]] = {
        "fitted": fitted_keys,
        "reported": reported_keys,
        "ids": id_keys,
        "other": other_keys,
    }
    return {
        name: hash_values(table, [key for key in keys if key and key in table.columns], rows)
        for name, keys in key_groups.items()
    }
