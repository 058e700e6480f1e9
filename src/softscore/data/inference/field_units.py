"""Infers the unit in which a reason quotes a number."""

from collections.abc import Callable

import numpy as np

from softscore.arrays import Floats
from softscore.data.inference.concept_rules import read_concept_rules
from softscore.data.inference.field_labels import expand_header
from softscore.data.lexicon import Concept, has_header_tag, match_header
from softscore.data.tape.profile import Unit

TIME_UNITS: tuple[Unit, ...] = ("days", "months", "years")

_PERCENT_WORDS = frozenset({"percent", "percentage", "pct", "fraction"})
_MIN_PERCENT_MEDIAN = 3
"""A rate whose positive values have a lower median may be a fraction or a multiple."""


def infer_unit(
    header: str, concept: Concept | None, read_values: Callable[[], Floats]
) -> Unit | None:
    """Return the unit of a numeric column, or None if it has none or it is uncertain.

    Args:
        header: The column's header.
        concept: What the header means, if that is known.
        read_values: Returns the column's quantities. It is called only if they matter.
    """
    rules = read_concept_rules()
    name = concept.name if concept else None
    if name in rules["codes"]:
        return "code"
    unit: Unit | None = concept.unit if concept else None
    first_word = expand_header(header).partition(" ")[0]  # As in "months since".
    unit = unit or next((time_unit for time_unit in TIME_UNITS if time_unit == first_word), None)
    is_rate = name in rules["rates"] or not _PERCENT_WORDS.isdisjoint(match_header(header).words)
    if not is_rate and (unit or name not in (*rules["long_durations"], "term")):
        return unit
    values = np.abs(read_values())
    values = values[values > 0]
    if not len(values):
        return None
    if is_rate:
        is_percent = np.median(values) > _MIN_PERCENT_MEDIAN and not has_header_tag("count", header)
        return "percent" if is_percent else None
    if name == "term":  # Terms in days are multiples of 15 or 30, and those in months of 12.
        return "months" if np.mean(values % 12 == 0) > max(0.5, np.mean(values % 15 == 0)) else None
    return "months" if 75 < np.quantile(values, 0.99) < 900 else None
