"""Finds the natural order of a category's levels: that of a flag, or of numeric bands."""

import re

from softscore.data.inference.concept_rules import read_concept_rules
from softscore.data.readers.raw_table import RawTable
from softscore.data.tape.flags import parse_flag

_NUMBER = re.compile(r"(\d+(?:\.\d+)?)(k\b)?")
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d)[,. ](?=\d{3}\b)")
_UPPER_BOUND = re.compile(r"^\D*(<|≤|under|less|below|up[ _]?to)")
_LOWER_BOUND = re.compile(r">|≥|\+|over|more|above")
_CODE = re.compile(r"[a-z]?\d+")
_MAX_LEVELS = 30


def infer_level_order(table: RawTable, key: str) -> tuple[str, ...]:
    """Return the levels of the column `key` that have an order, from the lowest up.

    The result is empty unless most levels are either flag values or bands such as "1-3 years".
    A code such as "3" or "a71" is not a band.
    """
    levels = sorted({label for label in table.factorize_labels(key)[0] if label})
    if len(levels) > _MAX_LEVELS:
        return ()
    flags = {level: flag for level in levels if (flag := parse_flag(level)) is not None}
    if len(set(flags.values())) == 2 and len(levels) <= len(flags) + 1:
        return tuple(sorted(flags, key=flags.__getitem__))
    if all(map(_CODE.fullmatch, levels)):
        return ()
    bands = {level: band for level in levels if (band := _parse_band(level))}
    if len(bands) < max(2, len(levels) / 2):
        return ()
    return tuple(sorted(bands, key=bands.__getitem__))


def _parse_band(level: str) -> tuple[float, int] | None:
    """Return a sort key: the mean of the bounds, then -1 for "under" or 1 for "over"."""
    text = _THOUSANDS_SEPARATOR.sub("", level)
    days_by_unit = read_concept_rules()["days_by_unit"]
    bounds = []
    for match in _NUMBER.finditer(text):
        unit = re.search("|".join(days_by_unit), text[match.end() :])
        scale = days_by_unit[unit[0]] if unit else 1000 if match[2] else 1
        bounds.append(float(match[1]) * scale)
    if not bounds:
        return None
    side = -1 if _UPPER_BOUND.search(text) else 1 if _LOWER_BOUND.search(text) else 0
    return sum(bounds) / len(bounds), side
