"""Recognises protected traits and other roles by a column's values, whatever its header."""

import datetime as dt
import re
from functools import partial

import numpy as np

from softscore.arrays import Floats
from softscore.data.inference.columns import Column, ExcludedRole, Finding
from softscore.data.lexicon import value_matches
from softscore.data.tape.schema import DAYS_PER_YEAR
from softscore.errors import format_values

_MIN_SAMPLE_SIZE = 50
_MAX_SHORT_CODE_LENGTH = 3
_POSTCODE = re.compile(
    r"\d{3}xx|\d{5}-\d{3,4}|\d{4}-\d{3}|\d{3}-\d{4}|\d\d-\d{3}"
    r"|[a-z]{1,2}\d[a-z\d]? ?\d[a-z]{2}|[a-z]\d[a-z] ?\d[a-z]\d|\d{4} [a-z]{2}"
)
_EMAIL_ADDRESS = re.compile(r"[^@ ]+@[^@ ]+\.\w+")
_BAND = re.compile(r"\D{0,12}(\d\d)(?:\D{1,6}(\d\d))?\D{0,12}")

_VOCABULARIES: tuple[tuple[str, ExcludedRole, str, int, float], ...] = (
    # The value class, its role and description, and the minimum count and fraction of labels.
    ("sex", "protected", "sexes", 2, 0.8),
    ("marital_status", "protected", "marital statuses", 2, 0.6),
    ("honorific", "protected", "forms of address", 2, 0.6),
    ("religion", "protected", "religions", 2, 0.5),
    ("ethnicity", "protected", "ethnic groups", 2, 0.6),
    ("country", "protected", "countries", 2, 0.8),
    ("language", "protected", "languages", 2, 0.8),
    ("region", "protected", "states or provinces", 3, 0.7),
    ("sample_flag", "sample_flag", "names of samples", 2, 0.99),
)


def find_role_by_values(column: Column) -> Finding | None:
    """Return the role that the values of `column` show, or None if they show none.

    Under the header of a known application field, only whole words count as evidence.
    """
    if column.type in ("category", "identifier", "text"):
        finding = _match_vocabulary(column) or _match_patterns(column)
        if finding:
            return finding
    if column.is_known_input:
        return None
    evidence = describe_ages(column) or _describe_numeric_postcodes(column)
    return Finding("protected", evidence) if evidence else None


def describe_ages(column: Column, is_expected: bool = False) -> str | None:
    """Return the evidence that `column` holds the ages or birth years of adults, or None.

    Args:
        column: The column.
        is_expected: Whether the header suggests an age, so that an adult range is sufficient.
    """
    if column.type == "category":
        return _describe_age_bands(column)
    values = column.present_values
    if column.type != "number" or len(values) < _MIN_SAMPLE_SIZE:
        return None
    if not is_expected and abs(values[len(values) // 2]) < 20:  # No reading gives an adult's age.
        return None
    readings = {"ages": values, "birth years": dt.date.today().year - values}
    if is_expected or values[-1] < 0:
        readings["ages in days"] = np.abs(values) / DAYS_PER_YEAR
    if is_expected:
        readings["ages in months"] = values / 12
    for name, ages in readings.items():
        # The tape may be up to 30 years old, which makes its borrowers that much older today.
        youngest = np.quantile(ages, 0.01)
        shift = np.clip(youngest - 20, 0, 30) if name == "birth years" else 0
        if _has_adult_range(ages - shift) and (is_expected or _has_adult_shape(ages - shift)):
            low, high = np.quantile(values, [0.01, 0.99], method="nearest")
            return f"its values, {low:.6g} to {high:.6g}, look like the {name} of adults"
    return None


def has_paint_colours(column: Column) -> bool:
    """Return whether `column` has a label such as "silver", so that "white" is no ethnic group."""
    return bool(column.find_labels(partial(value_matches, "paint_colour"), 0.02))


def _has_adult_range(ages: Floats) -> bool:
    low, median, high = np.quantile(ages, [0.02, 0.5, 0.99])
    return bool(low >= 16 and 20 <= median <= 75 and high <= 105)


def _has_adult_shape(ages: Floats) -> bool:
    """Return whether `ages` start at majority and span decades, without gaps or spikes."""
    low, median, high = np.quantile(ages, [0.01, 0.5, 0.99])
    if not (17 <= low <= 28 and 24 <= median <= 58 and 48 <= high <= 92 and high - low >= 28):
        return False
    if np.mean(ages < 15) > 0.003:  # Ratios and percentages have a lower tail, and ages have none.
        return False
    counts = np.bincount(ages.clip(0, 120).astype(np.int64))
    first, last = np.quantile(ages, [0.1, 0.9]).astype(np.int64)
    return bool(np.mean(counts[first : last + 1] > 0) >= 0.8 and counts.max() <= 0.13 * len(ages))


def _describe_age_bands(column: Column) -> str | None:
    """Recognise labels such as "18-25", "26-35" and "65+"."""
    labels = column.find_labels(lambda label: "%" not in label and _BAND.fullmatch(label), 0.95)
    bounds = [[int(bound) for bound in re.findall(r"\d\d", label)] for label in labels]
    if len(labels) < 3 or sum(len(pair) == 2 for pair in bounds) < len(labels) - 2:
        return None
    lowest = min(map(min, bounds))
    highest = max(map(max, bounds))
    if 15 <= lowest <= 30 and highest >= 45 and any(len(pair) == 2 for pair in bounds):
        return f"its values, {format_values(sorted(labels), 3)}, look like age bands"
    return None


def _describe_numeric_postcodes(column: Column) -> str | None:
    """Recognise integers of five or six digits that repeat often, and are not round."""
    values = column.present_values
    if column.type != "number" and column.find_labels(str.isdecimal, 0.99):  # It has leading zeros.
        labels, codes = column.label_codes
        numbers = np.array([float(label) if label.isdecimal() else 0 for label in labels])
        values = np.sort(numbers[codes[codes >= 0]])
    if column.type == "date" or len(values) < 4 * _MIN_SAMPLE_SIZE or (values % 1).any():
        return None
    unique_values, counts = np.unique(values, return_counts=True)
    digit_counts = np.floor(np.log10(np.maximum(np.quantile(values, [0.3, 1]), 1))) + 1
    if len(unique_values) < 15 or digit_counts.tolist() not in ([5, 5], [6, 6]):
        return None
    if values[0] < 500 or np.mean(unique_values % 5 == 0) > 0.4:
        return None
    # An amount is as likely to be 1 higher as to be equal, but a postcode is not.
    is_adjacent = np.diff(unique_values) == 1
    adjacent_pair_count = (counts[1:] * counts[:-1])[is_adjacent].sum()
    equal_pair_count = (counts * (counts - 1)).sum()
    if len(unique_values) <= 0.5 * len(values) and equal_pair_count > 2 * adjacent_pair_count:
        return "its values look like postcodes"
    return None


def _match_vocabulary(column: Column) -> Finding | None:
    if column.find_labels(partial(value_matches, "approved"), 0.01) and column.find_labels(
        lambda label: value_matches("approved", label) or value_matches("void", label), 0.9
    ):
        return Finding("decision", f"its values are {format_values(column.label_counts, 3)}")
    pair = sorted(column.label_counts)
    if (
        len(pair) == 2
        and not column.is_known_input
        and value_matches("sex_code_pair", " ".join(pair))
    ):
        return Finding("protected", f"its values, {format_values(pair)}, are codes for the sexes")
    for value_class, role, description, min_count, min_fraction in _VOCABULARIES:
        labels = column.find_labels(partial(value_matches, value_class), min_fraction)
        if labels and value_class == "ethnicity" and has_paint_colours(column):
            continue
        word_count = sum(
            len(label) > _MAX_SHORT_CODE_LENGTH or not label.isascii() for label in labels
        )
        if word_count < min_count and not _are_codes_distinctive(column, value_class, labels):
            continue
        if len(labels) >= min_count:
            evidence = f"its values, {format_values(labels, 3)}, are {description}"
            return Finding(role, evidence, is_certain=value_class == "sex" and word_count >= 2)
    return None


def _are_codes_distinctive(column: Column, value_class: str, labels: list[str]) -> bool:
    """Return whether short `labels`, such as M and F, are unlikely to match by chance."""
    if value_class in ("country", "region"):
        return len(labels) >= max(
            10 if column.is_known_input else 4, 0.8 * len(column.label_counts)
        )
    is_complete = len(labels) >= 0.6 * len(column.label_counts)
    return is_complete and not column.is_known_input and not any(map(str.isdigit, labels))


def _match_patterns(column: Column) -> Finding | None:
    if column.find_labels(_EMAIL_ADDRESS.fullmatch, 0.5):
        return Finding("personal", "its values are e-mail addresses")
    if not column.is_known_input and len(column.find_labels(_POSTCODE.fullmatch, 0.5)) >= 5:
        return Finding("protected", "its values look like postcodes")
    return None
