"""Separates a number from a unit that is not in the cell vocabulary, as in `900 p.m.`."""

import re
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from softscore.data.readers.cell_parsing import is_number, normalize_text
from softscore.data.readers.raw_table import RawTable
from softscore.errors import format_value

UnknownUnit = tuple[str, str]
"""The normalized text before and after a number, without full stops. One may be empty."""

_AFFIXED_NUMBER = re.compile(r"(\D{0,20}?)([-+]?\d(?:[\d.,' ]{0,40}\d)?)(\D{0,30})")
_WORD_START = re.compile(r"^|[ /]")


class AffixedNumber(NamedTuple):
    """A cell that has one number.

    Attributes:
        number: The longest part that `parse_number` accepts, such as `$71k` in `$71k p.a.`.
        unit: The remaining text, or None if there is none.
    """

    number: str
    unit: UnknownUnit | None


def split_unknown_unit(cell: str) -> AffixedNumber | None:
    """Split `cell`, or return None if it is not one number with short text around it."""
    cell = normalize_text(cell)
    match = _AFFIXED_NUMBER.fullmatch(cell)
    if not match:
        return None
    word_starts = [match.start(3) + word.start() for word in _WORD_START.finditer(match[3])]
    for start in (0, match.start(2)):
        for stop in (len(cell), *reversed(word_starts)):
            if is_number(cell[start:stop]):
                prefix, suffix = (
                    text.replace(".", "").strip() for text in (cell[:start], cell[stop:])
                )
                unit = (prefix, suffix) if prefix or suffix else None
                return AffixedNumber(cell[start:stop], unit)
    return None


def remove_unknown_unit(table: RawTable, key: str, unit: UnknownUnit | None) -> RawTable:
    """Return a table of only the column `key`, without `unit`, or `table` if `unit` is None.

    Raises:
        SoftscoreError: A cell has another unknown unit.
    """
    if unit is None:
        return table
    cells, cell_indices = table.factorize_column(key)
    numbers = []
    for index, cell in enumerate(cells):
        parts = split_unknown_unit(cell)
        if parts and parts.unit not in (None, unit):
            expected_unit = format_value(" ".join(filter(None, unit)))
            problem = f"is in another unit than the column, which is in {expected_unit}. Convert it"
            raise table.make_cell_error(key, int((cell_indices == index).argmax()), problem)
        numbers.append(parts.number if parts else cell)
    return replace(table, columns={key: pl.Series(key, numbers, pl.String).gather(cell_indices)})
