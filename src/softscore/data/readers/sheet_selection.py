"""Chooses the sheet of a workbook that holds the loans."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from softscore.data.readers.csv_header import split_preview
from softscore.data.readers.raw_table import to_column_key
from softscore.errors import Option, SoftscoreError, format_values

_MIN_SHARE_OF_BEST_MATCH = 0.75
_MAX_SUMMARY_ROWS = 60


@dataclass(frozen=True)
class Sheet:
    """A sheet's name, its cells as CSV, and its size."""

    name: str
    csv_text: str
    row_count: int
    column_count: int

    def read_column_keys(self) -> list[str]:
        """Return the keys of the row that would be read as the header."""
        _, rows = split_preview(self.csv_text[:1_000_000].encode() + b"\n", ",")
        return [to_column_key(cell) for cell in rows[0]] if rows else []


@dataclass(frozen=True)
class SheetCriterion:
    """How to recognise the sheet that holds the loans.

    Attributes:
        count_matches: Takes a sheet's column keys, and returns how many expected ones it has.
        has_outcome: Takes a sheet's column keys, and returns whether the outcome is among them.
            If some sheets have it, only they are considered, and one that is too short to train
            on yields to a longer one with other columns: a pivot table often has the outcome as a
            header too.
    """

    count_matches: Callable[[Sequence[str]], int]
    has_outcome: Callable[[Sequence[str]], bool] = lambda keys: False


def select_sheet(
    sheets: Sequence[Sheet], criterion: SheetCriterion | None, file_name: str
) -> tuple[Sheet, list[str]]:
    """Return the one of `sheets` to read, and the names of the others that could contain loans.

    If none meets `criterion`, it is the first that has at least three columns and two rows.
    Smaller sheets are taken to be covers or notes.

    Raises:
        SoftscoreError: Several sheets of `file_name` meet `criterion`, and their cells differ.
    """
    data_sheets = [sheet for sheet in sheets if sheet.column_count > 2 and sheet.row_count > 1]
    matches = _find_matches(sheets, criterion) if criterion and len(sheets) > 1 else []
    if len({sheet.csv_text for sheet in matches}) > 1:
        names = [sheet.name for sheet in matches]
        raise SoftscoreError(
            f"{file_name} has {len(names)} different sheets that could hold the loans: "
            f"{format_values(names)}.",
            hint=t"Choose one, as in {Option('sheet', names[0])}.",
        )
    selected = (matches or data_sheets or sheets)[0]
    return selected, [sheet.name for sheet in data_sheets or sheets if sheet is not selected]


def _find_matches(sheets: Sequence[Sheet], criterion: SheetCriterion) -> list[Sheet]:
    keys = {sheet.name: sheet.read_column_keys() for sheet in sheets}
    outcome_sheets = [sheet for sheet in sheets if criterion.has_outcome(keys[sheet.name])]
    sheets = outcome_sheets or sheets
    counts = {sheet.name: criterion.count_matches(keys[sheet.name]) for sheet in sheets}
    min_count = max(1, _MIN_SHARE_OF_BEST_MATCH * max(counts.values()))
    matches = [sheet for sheet in sheets if counts[sheet.name] >= min_count]
    long_headers = [set(keys[each.name]) for each in matches if each.row_count > _MAX_SUMMARY_ROWS]
    if outcome_sheets and long_headers:
        return [sheet for sheet in matches if set(keys[sheet.name]) in long_headers]
    return matches
