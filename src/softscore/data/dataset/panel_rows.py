"""Groups the rows of a panel by loan, and sorts each loan's rows by period."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from softscore.arrays import Floats, Ints, Mask
from softscore.data.dataset.row_hashing import hash_rows
from softscore.data.readers.date_decoding import DateFormat
from softscore.data.readers.raw_table import RawTable
from softscore.data.tape.type_inference import infer_column_type
from softscore.errors import SoftscoreError

_DIGITS = re.compile(r"\d+")
_NUMERIC_DATE_RANGES: dict[DateFormat, tuple[int, int]] = {
    "yyyymm": (195_001, 209_912),
    "yyyymmdd": (19_500_101, 20_991_231),
    "excel": (30_000, 60_000),
    "sas": (10_000, 30_000),
}
"""Periods in these ranges are dates. Only their intervals matter, so a wrong epoch is harmless."""


@dataclass(frozen=True)
class Periods:
    """A parsed period column.

    Attributes:
        values: Each row's period, or NaN if the cell is empty.
        is_dated: Whether `values` are days since 1970, and not period numbers.
    """

    values: Floats
    is_dated: bool


@dataclass(frozen=True)
class PanelRows:
    """A permutation of a table's rows in which each loan's rows are adjacent and chronological.

    Attributes:
        rows: Row indices into the table.
        starts: The index in `rows` of each loan's first row.
    """

    rows: Ints
    starts: Ints

    @cached_property
    def sizes(self) -> Ints:
        """The number of rows of each loan."""
        return np.diff(self.starts, append=len(self.rows))

    @cached_property
    def loan_indices(self) -> Ints:
        """The loan of each element of `rows`."""
        return np.repeat(np.arange(len(self.starts)), self.sizes)

    @cached_property
    def has_previous(self) -> Mask:
        """True for each element of `rows[1:]` whose predecessor belongs to the same loan."""
        return np.asarray(np.diff(self.loan_indices) == 0)

    @property
    def first_rows(self) -> Ints:
        return self.rows[self.starts]

    @property
    def last_rows(self) -> Ints:
        return self.rows[self.starts + self.sizes - 1]

    def compute_steps(self, values: Floats) -> Floats:
        """Return the differences in `values` between consecutive rows of the same loan."""
        return np.diff(values[self.rows])[self.has_previous]

    def count_changes(self, codes: Ints) -> Ints:
        """Count, for each loan, the rows whose element of `codes` differs from the row before."""
        is_change = (np.diff(codes[self.rows]) != 0) & self.has_previous
        return np.bincount(self.loan_indices[1:][is_change], minlength=len(self.starts))


def count_repeated_ids(table: RawTable, id_key: str) -> int:
    """Count the rows whose id is not empty and equals that of an earlier row."""
    ids = _normalize_ids(table, id_key).drop_nulls()
    return len(ids) - ids.n_unique()


def encode_ids(table: RawTable, id_key: str) -> Ints:
    """Return an integer for each row's id. Each row with an empty id gets its own integer."""
    codes = _normalize_ids(table, id_key).rank("dense").fill_null(0).cast(pl.Int64).to_numpy()
    return np.where(codes == 0, len(codes) + 1 + np.arange(len(codes)), codes)


def encode_cells(table: RawTable, key: str) -> Ints:
    """Return an integer for each cell of the column `key`, which is equal for equal cells."""
    return table.get_strings(key).fill_null("").rank("dense").cast(pl.Int64).to_numpy()


def has_fractions(table: RawTable, key: str) -> bool:
    """Return whether the column `key` has a number that is not whole, which an id never is."""
    return bool(table.get_strings(key).str.contains(r"^-?\d+[.,]\d*[1-9]").any())


def parse_periods(table: RawTable, key: str) -> Periods:
    """Parse a column of dates, of numbers, or of labels such as "2024Q1" and "M7".

    Raises:
        SoftscoreError: A cell is none of these.
    """
    if key in table.date_formats:
        return Periods(table.parse_dates(key), is_dated=True)
    try:
        numbers = table.parse_numbers(key)
    except SoftscoreError:
        if infer_column_type(table, key) == "date":
            return Periods(table.parse_dates(key), is_dated=True)
        return Periods(_rank_period_labels(table, key), is_dated=False)
    known_numbers = numbers[~np.isnan(numbers)]
    for date_format, (minimum, maximum) in _NUMERIC_DATE_RANGES.items():
        if ((known_numbers >= minimum) & (known_numbers <= maximum)).all():
            with suppress(SoftscoreError):
                days = table.with_date_formats({key: date_format}).parse_dates(key)
                return Periods(days, is_dated=True)
    return Periods(numbers, is_dated=False)


def sort_panel_rows(
    table: RawTable, id_key: str, periods: Periods | None, target_key: str
) -> PanelRows:
    """Group the rows by id and sort them by period. The order of `table` has no effect.

    Args:
        table: The panel.
        id_key: The column of loan ids.
        periods: Each row's period, or None. A row without a period sorts last.
        target_key: The outcome column. It shows whether period numbers count down.
    """
    id_codes = encode_ids(table, id_key)
    times = np.zeros(len(table)) if periods is None else periods.values
    row_hashes = hash_rows(table)
    panel_rows = _sort_rows(id_codes, times, row_hashes)
    if periods is None or periods.is_dated:
        return panel_rows
    if _is_reversed(panel_rows, encode_cells(table, target_key)):
        return _sort_rows(id_codes, -times, row_hashes)
    return panel_rows


def _normalize_ids(table: RawTable, id_key: str) -> pl.Series:
    return table.get_strings(id_key).str.strip_chars().replace("", None)


def _sort_rows(id_codes: Ints, times: Floats, row_hashes: Ints) -> PanelRows:
    frame = pl.DataFrame({"id": id_codes, "time": times, "hash": row_hashes})
    rows = frame.select(pl.arg_sort_by(frame.columns)).to_series().cast(pl.Int64).to_numpy()
    return PanelRows(rows, np.flatnonzero(np.diff(id_codes[rows], prepend=-1)))


def _is_reversed(panel_rows: PanelRows, outcome_codes: Ints) -> bool:
    """Return whether outcomes differ far more among first rows than among last rows.

    Loans start with the same status and end with different ones.
    """
    is_repeated = panel_rows.sizes > 1
    first_count, last_count = (
        len(codes) - np.bincount(codes, minlength=1).max()
        for codes in (
            outcome_codes[panel_rows.first_rows[is_repeated]],
            outcome_codes[panel_rows.last_rows[is_repeated]],
        )
    )
    return bool(first_count > 3 * last_count + 10)


def _rank_period_labels(table: RawTable, key: str) -> Floats:
    """Rank labels by the numbers in them, of which a four-digit year is the most significant."""
    labels, label_indices = table.factorize_labels(key)
    sort_keys: list[tuple[int, ...] | None] = []
    for index, label in enumerate(labels):
        digit_groups = sorted(_DIGITS.findall(label or ""), key=lambda digits: len(digits) != 4)
        if label is not None and not digit_groups:
            row = int((label_indices == index).argmax())
            raise table.make_cell_error(key, row, "is not a date or a period number")
        sort_keys.append(tuple(int(digits[:18]) for digits in digit_groups) or None)
    ranks = {sort_key: rank for rank, sort_key in enumerate(sorted(set(filter(None, sort_keys))))}
    label_ranks = [np.nan if sort_key is None else ranks[sort_key] for sort_key in sort_keys]
    return np.array(label_ranks, dtype=np.float64)[label_indices]
