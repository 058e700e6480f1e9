"""Matches the spellings of a flag, such as True, 1, Yes and Sí."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from softscore.data.lexicon import value_matches

_MAX_FLAG_LEVELS = 3


@lru_cache(maxsize=1000)
def parse_flag(label: str) -> bool | None:
    """Return the truth value that the normalized `label` spells, or None if it spells neither."""
    if value_matches("yes", label):
        return True
    return False if value_matches("no", label) else None


def find_flag_levels(levels: Sequence[str]) -> tuple[str, str] | None:
    """Return the level for false and the level for true, or None if `levels` are not a flag's.

    A flag may have a third level, such as "unknown". The codes 0, 1 and 2 are not a flag.
    """
    if len(levels) > _MAX_FLAG_LEVELS:
        return None
    levels_by_value = {parse_flag(level): level for level in levels}
    if len(levels_by_value) < len(levels) or not {False, True} <= levels_by_value.keys():
        return None
    if levels_by_value[True] == "1" and levels_by_value.get(None, "").isdecimal():
        return None
    return levels_by_value[False], levels_by_value[True]


def map_flag_words(labels: Iterable[str | None]) -> dict[str, float]:
    """Return 0 or 1 for each of `labels` that is a word for false or true."""
    values = {label: parse_flag(label) for label in labels if label and label[0].isalpha()}
    return {label: float(value) for label, value in values.items() if value is not None}
