"""Puts one reason into words: a stable code, and a sentence from the model's wording."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from math import isnan

import numpy as np

from softscore.data.lexicon import has_header_tag
from softscore.data.readers.raw_table import to_column_key
from softscore.data.tape.credit_files import CREDIT_FILE_KEY, SegmentSchema
from softscore.data.tape.loans import REFERRER_KEY, FieldSpec
from softscore.features.bureau.text_rendering import format_entry_count
from softscore.model.reasons.feature_groups import FeatureGroup
from softscore.model.reasons.reason_table import Reason
from softscore.model.reasons.templates import Wording

_MAX_EXACT_VALUE = 2**24
"""Values are stored as 32-bit floats, which hold every integer only up to this."""
_CATEGORY_CODE = re.compile(r"[a-z]?-?[\d.]+")
_MIN_ROUNDED_VALUE = 1e5
"""A value of this magnitude or more is shown without decimals."""


@dataclass(frozen=True)
class ReasonFormatter:
    """Formats reasons.

    Attributes:
        wording: The model's complete wording, with every template, label and code.
        fields: The model's fields.
    """

    wording: Wording
    fields: tuple[FieldSpec, ...]

    def format_field_reason(
        self, group: FeatureGroup, value: float, reference_value: float
    ) -> Reason:
        """Format the reason for a group of fields.

        Args:
            group: The feature group.
            value: The applicant's value, as `FeatureGroups.get_group_values` returns it.
            reference_value: A value that would have scored better, in the same form.
        """
        group_wording = self.wording.factors[group.key]
        case = _choose_field_case(
            group, self.fields[group.feature_indices[0]], value, reference_value
        )
        subject = group_wording.label
        if case != "missing" and group_wording.show_value:
            value_text = format_field_value(group, self.fields, value)
            if value_text:
                if group_wording.values:
                    value_text = group_wording.values.get(to_column_key(value_text), value_text)
                if not _is_category_code(group, value_text):
                    subject = self._render("subject", label=group_wording.label, value=value_text)
        template = group_wording.sentences.get(case) or self.wording.sentences[case]
        sentence = template.format(label=group_wording.label, subject=subject)
        return f"{group_wording.code}:{case}", sentence

    def format_text_reason(
        self, group: FeatureGroup, quote: str | None, theme_name: str | None
    ) -> Reason:
        """Format the reason for a text.

        Args:
            group: The text's feature group.
            quote: Its most adverse passage, or None to name the text as a whole.
            theme_name: The adverse theme that `quote` mentions, if any.
        """
        group_wording = self.wording.factors[group.key]
        label = group_wording.label
        if quote is None or group_wording.show_value is False or not any(map(str.isalnum, quote)):
            return f"{group_wording.code}:whole_text", self._render("whole_text", label=label)
        if not theme_name:
            return f"{group_wording.code}:text", self._render("text", label=label, quote=quote)
        theme_label = self.wording.themes[theme_name]
        sentence = self._render("theme", label=label, quote=quote, theme=theme_label)
        return f"{group_wording.code}:{theme_name}", sentence

    def format_entry_reason(self, segment: SegmentSchema, entry_sentence: str) -> Reason:
        """Format the reason for one credit-file entry, which `entry_sentence` describes."""
        group_wording = self.wording.factors[CREDIT_FILE_KEY]
        sentence = self._render(
            "entry", label=group_wording.label, noun=segment.noun, quote=entry_sentence
        )
        return f"{group_wording.code}:{segment.name}", sentence

    def format_credit_file_reason(self, entry_counts: Mapping[SegmentSchema, int]) -> Reason:
        """Format the reason for a credit file as a whole, given its entry count by segment."""
        group_wording = self.wording.factors[CREDIT_FILE_KEY]
        case = "whole_file" if any(entry_counts.values()) else "no_file"
        contents = ", ".join(
            format_entry_count(segment, count) for segment, count in entry_counts.items()
        )
        sentence = self._render(case, label=group_wording.label, contents=contents)
        return f"{group_wording.code}:{case}", sentence

    def format_referrer_reason(self) -> Reason:
        group_wording = self.wording.factors[REFERRER_KEY]
        return f"{group_wording.code}:referral", self._render("referral", label=group_wording.label)

    def format_low_return_reason(self) -> Reason:
        return "expected_return:low_return", self._render("low_return")

    def format_thin_file_reason(self, group: FeatureGroup) -> Reason:
        """Format the one reason for several missing bureau fields, of which `group` is first."""
        return f"{self.wording.factors[group.key].code}:missing", self._render("thin_file")

    def append_similarity_note(self, reason: Reason) -> Reason:
        """Add to `reason` that similar past loans defaulted more often. Its code is unchanged."""
        code, sentence = reason
        return code, self._render("resembles", reason=sentence)

    def _render(self, case: str, **placeholders: str | None) -> str:
        return self.wording.sentences[case].format_map(placeholders)


def format_field_value(
    group: FeatureGroup, fields: Sequence[FieldSpec], value: float
) -> str | None:
    """Return a group's value as a reason shows it.

    Args:
        group: A group of fields.
        fields: The model's fields.
        value: The value, as `FeatureGroups.get_group_values` returns it.

    Returns:
        None if the stored value may differ from what the applicant gave: for example, a pooled
        category, the bound of a band, or a logarithm.
    """
    field = fields[group.feature_indices[0]]
    if group.kind == "one-hot":
        if value < 0 or fields[group.feature_indices[int(value)]].one_hot_pool:
            return None
        category, _ = group.one_hot_flags[int(value)]
        return category
    if group.kind == "category":
        return field.levels[int(value)] if value >= 0 else None
    if value == field.pooled_value:
        return None
    if group.kind == "date":
        return f"{value:z.1f} years"
    if value in field.sentinel_values:
        words = (word for word, sentinel in field.word_sentinels.items() if sentinel == value)
        return next(words, None)
    if field.is_banded or abs(value) > _MAX_EXACT_VALUE or _is_logarithm(field.name):
        return None
    if group.value_format is not None:
        return group.value_format.format_number(value)
    return _format_quantity(value, field.unit)


def _choose_field_case(
    group: FeatureGroup, field: FieldSpec, value: float, reference_value: float
) -> str:
    """Return the case of a field's reason: `missing`, `too_low`, `too_high` or `value`."""
    is_sentinel = value in field.sentinel_values
    if isnan(value) or (is_sentinel and value not in field.word_sentinels.values()):
        return "missing"
    if group.kind not in ("number", "date") or is_sentinel or value == field.pooled_value:
        return "value"
    value_format = group.value_format
    if value_format is not None and value_format.unit in ("code", "flag"):
        return "value"
    if not isnan(reference_value) and reference_value not in field.sentinel_values:
        is_too_low = value < reference_value
    elif field.missing_means_never and field.monotone_constraint:
        is_too_low = field.monotone_constraint < 0
    else:
        return "value"
    if value_format is not None and value_format.is_negated:
        is_too_low = not is_too_low
    return "too_low" if is_too_low else "too_high"


def _is_category_code(group: FeatureGroup, value_text: str) -> bool:
    """Return whether `value_text` is a level such as "3" or "a43", which tells a reader nothing."""
    if group.kind != "category" or group.value_format is None:
        return False
    return _CATEGORY_CODE.fullmatch(value_text) is not None


def _format_quantity(value: float, unit: str | None) -> str:
    if value.is_integer() or abs(value) >= _MIN_ROUNDED_VALUE:
        number = f"{value:z,.0f}"
    else:  # The shortest decimal that gives the same 32-bit float is the one that was written.
        number = f"{float(str(np.float32(value))):,}"
    if not unit:
        return number
    return f"{number} {unit}" if value == 1 else f"{number} {unit}s"


@cache
def _is_logarithm(header: str) -> bool:
    return has_header_tag("logarithm", header)
