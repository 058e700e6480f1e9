"""Recognises a column of amounts whose cells have an unknown prefix or suffix."""

import re
from dataclasses import dataclass

from softscore.data.lexicon import has_header_tag, match_header
from softscore.data.readers.cell_parsing import parse_number
from softscore.data.readers.cell_vocabulary import load_cell_vocabulary
from softscore.data.readers.raw_table import RawTable, cache_by_column
from softscore.data.readers.unknown_units import AffixedNumber, UnknownUnit, split_unknown_unit
from softscore.data.tape.cell_summary import (
    MIN_PARSABLE_FRACTION,
    CellSummary,
    estimate_fraction,
    summarize_cells,
)
from softscore.data.tape.column_names import get_descriptive_name
from softscore.errors import Option, SoftscoreError, format_value, format_values

_MIN_UNIQUE_NUMBERS = 15
_DIGITS = re.compile(r"\d+")
_FIRST_WORD = re.compile(r"\w*")


@dataclass(frozen=True)
class UnitFinding:
    """The unit of a column of amounts that `parse_number` can't read by itself.

    Attributes:
        unit: The unknown unit that all cells share, or None if there is a `problem`.
        problem: Why the amounts can't be read, as the rest of a sentence about the column.
    """

    unit: UnknownUnit | None = None
    problem: str | None = None


def infer_unknown_unit(table: RawTable, key: str) -> UnknownUnit | None:
    """Return the unknown unit that all cells of the numeric column `key` share, if any.

    Raises:
        SoftscoreError: The units are mixed, or are an ambiguous multiplier such as `mil`.
    """
    finding = find_unit(table, key)
    if finding and finding.problem:
        header = table.headers[key]
        raise SoftscoreError(
            f"Column {format_value(header)} {finding.problem}.",
            header,
            t"Write its cells as plain numbers in one unit, or pass {Option('ignore', header)}.",
        )
    return finding.unit if finding else None


@cache_by_column
def find_unit(table: RawTable, key: str) -> UnitFinding | None:
    """Return None unless the column `key` has many amounts, in an unknown unit or in several."""
    summary = summarize_cells(table, key)
    parts_by_cell = _split_cells(summary)
    if len({parts.number for parts in parts_by_cell.values()}) < _MIN_UNIQUE_NUMBERS:
        return None
    name = get_descriptive_name(table, key)
    concept = match_header(name).concept
    has_numeric_name = concept is not None and concept.value_type in ("number", "count")
    is_input = concept is None or concept.role == "input"
    examples_by_unit = _list_unit_examples(parts_by_cell, summary)
    if len(examples_by_unit) > 1:
        examples = format_values(list(examples_by_unit.values()), 4)
        is_question = has_numeric_name and is_input
        return UnitFinding(problem=f"mixes units, as in {examples}") if is_question else None
    example, (_, unit) = next(iter(parts_by_cell.items()))
    if unit is None:
        return None
    if not has_numeric_name:
        has_other_meaning = not is_input or (concept and concept.value_type in ("date", "text"))
        # A concept without a value type, such as savings, may have either codes or amounts.
        has_code_name = has_header_tag("code", name) and (concept is None or concept.value_type)
        if has_other_meaning or has_code_name or _are_codes(summary, unit):
            return None
    word = _FIRST_WORD.findall(unit[1])[0]
    if is_input and word in load_cell_vocabulary().ambiguous_multipliers:
        problem = f"has cells such as {format_value(example)}, in which {format_value(word)}"
        return UnitFinding(problem=f"{problem} could stand for several multipliers")
    return UnitFinding(unit)


def _split_cells(summary: CellSummary) -> dict[str, AffixedNumber]:
    """Split the cells that aren't plain numbers, if nearly all of them have one number."""
    if summary.is_plain or len(summary.other_cells) < _MIN_UNIQUE_NUMBERS:
        return {}
    cells = {
        cell: count
        for cell, count in summary.other_cells.most_common()
        if cell not in summary.word_sentinels
    }
    if estimate_fraction(cells, split_unknown_unit) <= MIN_PARSABLE_FRACTION:
        return {}
    if summary.is_numeric and not summary.has_mixed_time_units:
        return {}
    return {cell: parts for cell in cells if (parts := split_unknown_unit(cell))}


def _list_unit_examples(
    parts_by_cell: dict[str, AffixedNumber], summary: CellSummary
) -> dict[tuple[UnknownUnit | None, str | None], str]:
    """Return a cell for each pair of an unknown unit and a time unit. A bare 0 fits any unit."""
    examples: dict[tuple[UnknownUnit | None, str | None], str] = {}
    for cell, parts in parts_by_cell.items():
        examples.setdefault((parts.unit, parse_number(parts.number).unit), cell)
    if summary.plain_count and (plain_number := summary.maximum or summary.minimum):
        examples.setdefault((None, None), f"{plain_number:.15g}")
    return examples


def _are_codes(summary: CellSummary, unit: UnknownUnit) -> bool:
    """Return whether the cells could be labels, as `branch 12` is, or ids, as `10234x` is."""
    cells = summary.other_cells
    if any(len(_DIGITS.findall(cell)) > 1 for cell in cells):  # A decimal mark or a separator.
        return False
    prefix, _ = unit
    is_unspaced = not any(" " in cell or "/" in cell for cell in cells)
    is_unique = len(cells) > 0.95 * cells.total()
    return any(map(str.isalpha, prefix)) or prefix == "#" or (is_unspaced and is_unique)
