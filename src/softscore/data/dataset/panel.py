"""Detects a panel: a tape with one row for each loan and period.

Three structures repeat an id. In a panel, the id's rows are consecutive periods, and its inputs
are constant or change gradually. For a borrower's several loans, the dates are irregular and the
amounts change arbitrarily. Duplicate rows do not differ at all.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from softscore.arrays import Ints
from softscore.data.dataset.panel_rows import (
    PanelRows,
    Periods,
    count_repeated_ids,
    encode_cells,
    encode_ids,
    has_fractions,
    parse_periods,
    sort_panel_rows,
)
from softscore.data.lexicon import match_header
from softscore.data.readers.raw_table import RawTable
from softscore.data.tape.profile import PanelSpec, Profile
from softscore.errors import SoftscoreError, format_value, format_values

_MIN_REPEATED_FRACTION = 0.1
"""With a lower fraction of rows that repeat an id, the repeats are errors and not a structure."""
_MAX_SAMPLE_IDS = 3000
_MAX_STATIC_CHANGE_RATE = 0.1
_MIN_REGULAR_FRACTION = 0.8
_MIN_DIVERSE_VALUES = 10
_MIN_LONG_HISTORY_ROWS = 4
"""Borrowers seldom have this many loans on average, and a panel seldom has fewer periods."""

_Behavior = Literal["static", "gradual", "arbitrary", "principal"]


@dataclass(frozen=True)
class PanelFinding:
    """The structure of a panel.

    Attributes:
        period_key: The column that orders each loan's rows, or None if there is none.
        after_decision_keys: The columns that record how a loan ended. Without a period column,
            the first row is unknown, so these are all the columns that change within a loan.
        evidence: Why the tape is a panel.
    """

    period_key: str | None
    after_decision_keys: tuple[str, ...]
    evidence: str


def find_panel(table: RawTable, id_key: str | None, target_key: str) -> PanelFinding | None:
    """Return the structure of `table` if it has one row for each loan and period, or else None.

    Args:
        table: The tape.
        id_key: The column that may identify loans, or None.
        target_key: The outcome column.

    Raises:
        SoftscoreError: The rows of one id could be periods of a loan, or separate loans.
    """
    if id_key is None or not _has_repeated_ids(table, id_key):
        return None
    id_codes = encode_ids(table, id_key)
    unique_ids, row_counts = np.unique(id_codes, return_counts=True)
    repeated_ids = unique_ids[row_counts > 1]
    sampled_ids = repeated_ids[:: len(repeated_ids) // _MAX_SAMPLE_IDS + 1]
    sample = table.take(np.flatnonzero(np.isin(id_codes, sampled_ids)))
    codes = {key: encode_cells(sample, key) for key in sample.columns if key != id_key}
    outcome_codes = codes.pop(target_key)
    unordered_rows = sort_panel_rows(sample, id_key, None, target_key)
    change_rates = {key: np.mean(unordered_rows.count_changes(codes[key]) > 0) for key in codes}
    frequent_keys = [key for key in codes if change_rates[key] >= _MIN_REGULAR_FRACTION]
    period_key, panel_rows = _find_period(sample, id_key, target_key, frequent_keys)
    panel_rows = panel_rows or unordered_rows
    if period_key is None and not panel_rows.count_changes(outcome_codes).any():
        return None  # Duplicates or separate loans, which stay on one side of every split.

    codes.pop(period_key or "", None)
    behaviors = {
        key: behavior
        for key in codes
        if (behavior := _classify_column(sample, key, codes[key], panel_rows, bool(period_key)))
    }
    if period_key is None:
        late_keys = [key for key in codes if change_rates[key] > 0.01]
    else:
        late_keys = [key for key in codes if _records_ending(codes[key], panel_rows)]
        behaviors = {key: behaviors[key] for key in behaviors if key not in late_keys}
    if not _is_panel(table, id_key, period_key, behaviors, len(table) / len(unique_ids)):
        return None
    evidence = f"{len(table):,} rows have {len(unique_ids):,} values of {table.headers[id_key]}"
    if period_key is None:
        evidence += ", whose rows have the same inputs and different outcomes"
    else:
        evidence += f", whose rows are consecutive values of {table.headers[period_key]}"
    return PanelFinding(period_key, tuple(late_keys), evidence)


def resolve_panel(table: RawTable, profile: Profile) -> PanelSpec | None:
    """Return how to collapse `table`, or None if it has one row for each loan.

    A model that was trained on either kind of tape may be validated on the other, and a user's
    profile may omit `panel`.

    Args:
        table: The tape.
        profile: Its `id` is None or a column of `table`.

    Raises:
        SoftscoreError: The period column is missing, or the structure is ambiguous.
    """
    if profile.id is None:
        return None
    if profile.panel is None:
        if profile.recognise or profile.id == profile.borrower:
            return None
        finding = find_panel(table, profile.id, profile.outcome.column or "")
        return None if finding is None else PanelSpec(period=finding.period_key)
    if not count_repeated_ids(table, profile.id):
        return None
    if profile.panel.period is not None and profile.panel.period not in table.columns:
        raise SoftscoreError(
            f"The tape repeats values of {format_value(table.headers[profile.id])}, but has no "
            f"column {format_value(profile.panel.period)} to order each loan's rows."
        )
    return profile.panel


def select_first_rows(
    table: RawTable, id_key: str, period_key: str | None, target_key: str
) -> RawTable:
    """Return each loan's earliest row, with the outcome of its latest row.

    Args:
        table: The panel.
        id_key: The column of loan ids.
        period_key: The column that orders each loan's rows, or None.
        target_key: The outcome column.
    """
    periods = None if period_key is None else parse_periods(table, period_key)
    panel_rows = sort_panel_rows(table, id_key, periods, target_key)
    loans = table.take(panel_rows.first_rows)
    outcomes = table.columns[target_key].gather(panel_rows.last_rows)
    return replace(loans, columns=loans.columns | {target_key: outcomes})


def _has_repeated_ids(table: RawTable, id_key: str) -> bool:
    return count_repeated_ids(table, id_key) >= max(_MIN_REPEATED_FRACTION * len(table), 1)


def _find_period(
    sample: RawTable, id_key: str, target_key: str, candidate_keys: list[str]
) -> tuple[str | None, PanelRows | None]:
    """Return the column whose values are consecutive within each id, and the rows in its order.

    Dates are preferred, then numbers that count up, and then those with more unique values.
    """
    id_codes = encode_ids(sample, id_key)
    candidates = {}
    for key in candidate_keys:
        try:
            periods = parse_periods(sample, key)
        except SoftscoreError:
            continue
        if _is_regular(periods, id_codes):
            panel_rows = sort_panel_rows(sample, id_key, periods, target_key)
            counts_up = bool(np.nanmean(panel_rows.compute_steps(periods.values)) > 0)
            rank = (periods.is_dated, counts_up, len(np.unique(periods.values)))
            candidates[key] = (rank, panel_rows)
    if not candidates:
        return None, None
    period_key = max(candidates, key=lambda key: candidates[key][0])
    return period_key, candidates[period_key][1]


def _is_regular(periods: Periods, id_codes: Ints) -> bool:
    """Return whether ids share the periods, and each id's periods are at equal intervals."""
    values = periods.values
    unique_values, ranks = np.unique(values, return_inverse=True)
    if np.isnan(values).mean() > 0.05 or len(unique_values) > 0.5 * len(values):
        return False
    rows = np.lexsort((values, id_codes))
    has_previous = np.diff(id_codes[rows]) == 0
    steps = np.diff(values[rows])[has_previous]
    typical_step = np.nanmedian(steps)
    # Calendar months have 28 to 31 days, and a snapshot may move to a business day.
    has_equal_step = (steps > 0) & (np.abs(steps - typical_step) <= 0.15 * typical_step)
    is_next_value = np.diff(ranks[rows])[has_previous] == 1
    return bool(max(has_equal_step.mean(), is_next_value.mean()) >= _MIN_REGULAR_FRACTION)


def _classify_column(
    sample: RawTable, key: str, codes: Ints, panel_rows: PanelRows, is_ordered: bool
) -> _Behavior | None:
    """Classify how the column `key` changes between consecutive rows of one id.

    The result is None for a row number, and for a column with too few values to be evidence.
    """
    is_diverse = codes.max() >= _MIN_DIVERSE_VALUES
    if np.mean(panel_rows.count_changes(codes) > 0) <= _MAX_STATIC_CHANGE_RATE:
        return "static" if is_diverse else None
    if codes.max() == len(sample) and not has_fractions(sample, key):
        return None
    try:
        values = parse_periods(sample, key).values
    except SoftscoreError:
        return "arbitrary" if is_diverse else None
    steps = panel_rows.compute_steps(values)
    steps = steps[~np.isnan(steps)]
    if not len(steps):
        return None
    # A round amount that often rises is the principal of a new loan, and not a balance.
    if np.mean((values >= 100) & (values % 50 == 0)) > 0.9 and np.mean(steps > 0) > 0.15:
        return "principal"
    if not is_diverse:
        return None
    spread = np.nanmean(np.abs(values - np.nanmedian(values)))
    is_amortizing = is_ordered and np.mean(steps <= 0) > 0.9
    max_step = (0.2 if is_ordered else 0.5) * spread
    return "gradual" if is_amortizing or np.median(np.abs(steps)) < max_step else "arbitrary"


def _records_ending(codes: Ints, panel_rows: PanelRows) -> bool:
    """Return whether a column describes what happened to a loan after its first period.

    Such a column has one value in nearly all first rows of longer loans, or changes only in a
    loan's last row.
    """
    change_counts = panel_rows.count_changes(codes)
    if not change_counts.any():
        return False
    first_codes = codes[panel_rows.first_rows]
    if np.bincount(first_codes).max() >= 0.98 * len(first_codes):
        return True
    is_long = panel_rows.sizes > 2
    last_indices = (panel_rows.starts + panel_rows.sizes - 1)[is_long]
    last_steps = codes[panel_rows.rows[last_indices]] - codes[panel_rows.rows[last_indices - 1]]
    return bool(np.count_nonzero(last_steps) >= max(0.9 * change_counts[is_long].sum(), 10))


def _is_panel(
    table: RawTable,
    id_key: str,
    period_key: str | None,
    behaviors: dict[str, _Behavior],
    mean_row_count: float,
) -> bool:
    """Decide between periods of one loan and separate loans, from the columns and the header."""
    counts = Counter(behaviors.values())
    changing_keys = [key for key in behaviors if behaviors[key] in ("arbitrary", "principal")]
    if not changing_keys:
        return bool(counts["static"] or period_key)
    if not counts["static"] and mean_row_count < _MIN_LONG_HISTORY_ROWS:
        return False
    resembles_panel = (
        not counts["principal"]
        and counts["static"] > 0
        and 2 * len(changing_keys) < len(behaviors)
        and mean_row_count >= _MIN_LONG_HISTORY_ROWS
    )
    id_header = table.headers[id_key]
    id_concept = match_header(id_header).concept
    id_meaning = id_concept.name if id_concept else None
    if period_key is not None and (
        resembles_panel or (id_meaning == "loan_id" and counts["static"])
    ):
        return True
    if period_key is None and not resembles_panel:
        return False
    if id_meaning == "borrower_id" and (period_key is None or counts["principal"]):
        return False
    changing_headers = format_values([table.headers[key] for key in changing_keys], 5)
    if period_key is None:
        panel_evidence = "most of their columns are equal"
        panel_value = "{}"
    else:
        panel_evidence = f"they are consecutive in {format_value(table.headers[period_key])}"
        panel_value = f'{{ period = "{period_key}" }}'
    raise SoftscoreError(
        f"Rows that share a value of {format_value(id_header)} may be periods of one loan, since "
        f"{panel_evidence}, or separate loans of one borrower, since they differ in "
        f"{changing_headers}.",
        id_header,
        hint=f'In a profile, write id = "{id_key}" and panel = {panel_value} if they are periods, '
        f'or borrower = "{id_key}" if they are separate loans.',
    )
