"""Checks the columns that knock-out rules name, and adds them to a model's schema."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from softscore.data.dataset.column_roles import AFTER_DECISION_REASON, PROTECTED_REASON
from softscore.data.lexicon import match_header, value_matches
from softscore.data.readers.cell_parsing import CellParseError, parse_label, parse_number
from softscore.data.readers.raw_table import RawTable
from softscore.data.tape.field_inference import (
    infer_category_field,
    infer_date_field,
    infer_number_field,
)
from softscore.data.tape.loans import UNSEEN_LEVEL, FieldSpec
from softscore.data.tape.profile import Profile, matches_any_pattern
from softscore.data.tape.schema import Schema
from softscore.data.tape.type_inference import infer_column_type
from softscore.errors import SoftscoreError, format_value, format_values
from softscore.model.decisioning.rules import KnockOutRule, RuleSet, encode_value

_FREE_TEXT_REASON = "free text, which never decides alone"
_IDENTIFIER_REASON = "an identifier, whose values a model may not store"
_REASON_BY_ROLE = {
    "protected": PROTECTED_REASON,
    "personal": "a personal detail",
    "complaint": "a complaint or a dispute",
    "after_decision": AFTER_DECISION_REASON,
    "decision": AFTER_DECISION_REASON,
    "identifier": _IDENTIFIER_REASON,
}
"""Why a column that is not an input is refused, by the role that its header has in the lexicon."""
_OTHER_LEVEL = "other"
_DEFAULT_SENTINELS = (-99.0, -999.0, -9999.0, -99999.0)
"""The sentinel values of a column that neither the profile nor any loans describe."""


@dataclass(frozen=True)
class TapeColumns:
    """What is known about the columns of a model's training tape.

    Attributes:
        profile: The meaning of the columns.
        headers: The header of every column, by key.
        exclusion_reasons: Why each column that is not an input was excluded, by key.
        table: The training rows, or None if they are not available. Without them, a column that
            is not an input gets its type from `profile` and from the rule.
    """

    profile: Profile
    headers: Mapping[str, str]
    exclusion_reasons: Mapping[str, str]
    table: RawTable | None = None


def add_rule_fields(schema: Schema, rules: Sequence[KnockOutRule], columns: TapeColumns) -> Schema:
    """Return `schema` with a `rule_fields` entry for each column of `rules`, and no others.

    Args:
        schema: The model's inputs. A column that it already parses is parsed in the same way.
        rules: All the rules of the policy.
        columns: Describes the other columns.

    Raises:
        SoftscoreError: A rule names a column that is missing, protected, known only after the
            decision, an identifier or a text, or its condition does not suit the column's type.
    """
    rule_fields = []
    for key in dict.fromkeys(rule.column for rule in rules):
        _check_column_is_usable(key, schema, columns)
        column_rules = [rule for rule in rules if rule.column == key]
        rule_fields.append(_build_rule_field(key, column_rules, schema, columns))
    schema = schema.model_copy(update={"rule_fields": tuple(rule_fields)})
    RuleSet.from_schema(rules, schema)  # Validates the values of `among`.
    return schema


def make_rule_error(header: str, description: str) -> SoftscoreError:
    """Return the error that refuses a rule on the column `header`, which is `description`."""
    return SoftscoreError(
        f"A rule in [policy] tests {format_value(header)}, which is {description}. "
        "Change or remove the rule.",
        header,
    )


def _check_column_is_usable(key: str, schema: Schema, columns: TapeColumns) -> None:
    if key not in columns.headers:
        similar_headers = [
            columns.headers[match] for match in get_close_matches(key, columns.headers)
        ]
        suggestion = f" Did you mean {format_values(similar_headers)}?" if similar_headers else ""
        raise SoftscoreError(
            f"A rule in [policy] tests {format_value(key)}, but the tape has no such column."
            f"{suggestion}"
        )
    if reason := _find_refusal_reason(key, schema, columns):
        raise make_rule_error(columns.headers[key], reason)


def _find_refusal_reason(key: str, schema: Schema, columns: TapeColumns) -> str | None:
    profile = columns.profile
    outcome = profile.outcome
    outcome_keys = (outcome.column, outcome.default_date, outcome.last_payment)
    exclusion_reason = columns.exclusion_reasons.get(key)
    if exclusion_reason in (PROTECTED_REASON, AFTER_DECISION_REASON):
        return exclusion_reason
    if matches_any_pattern(key, profile.protected):
        return PROTECTED_REASON
    if key in (*outcome_keys, *outcome.seen_until, *outcome.bad_if) or matches_any_pattern(
        key, profile.after_decision
    ):
        return AFTER_DECISION_REASON
    if key in profile.texts or key in schema.text_headers:
        return _FREE_TEXT_REASON
    link_keys = [link.key for link in (schema.records, schema.referral) if link]
    if key in (profile.id, profile.borrower, *link_keys):
        return _IDENTIFIER_REASON
    if key in (profile.date, profile.order, profile.weight):
        return "not a fact about the applicant or the loan"
    if any(field.key == key for field in schema.fields):
        return None
    concept = match_header(columns.headers[key]).certain_concept
    return _REASON_BY_ROLE.get(concept.role) if concept else None


def _build_rule_field(
    key: str, rules: Sequence[KnockOutRule], schema: Schema, columns: TapeColumns
) -> FieldSpec:
    """Return the field that all the `rules` on the column `key` test."""
    has_threshold = any(rule.among is None for rule in rules)
    labels = [
        label
        for rule in rules
        for value in rule.among or ()
        if not isinstance(value, bool) and (label := parse_label(str(value)))
    ]
    known_fields = (field for field in (*schema.fields, *schema.rule_fields) if field.key == key)
    has_flag = any(isinstance(value, bool) for rule in rules for value in rule.among or ())
    field = next(known_fields, None) or _infer_field(key, has_threshold or has_flag, columns)
    _check_labels_are_not_protected(field, labels, columns.profile)
    if field.kind == "date" and schema.date is None:
        raise make_rule_error(field.name, "a date, and the tape has no decision date")
    if field.kind == "date" and any(rule.among for rule in rules):
        raise make_rule_error(field.name, "a date, so it needs `above` or `below`, in years")
    if field.kind == "category":
        field = _to_number_field(field) if has_threshold else _add_levels(field, labels)
    means_never = field.missing_means_never or matches_any_pattern(key, columns.profile.never)
    update = {"one_hot_pool": {}, "pools_missing": False, "missing_means_never": means_never}
    return field.model_copy(update=update)


def _infer_field(key: str, is_numeric: bool, columns: TapeColumns) -> FieldSpec:
    """Return the field of a column that is not an input. `is_numeric` is what its rules imply."""
    profile = columns.profile
    table = columns.table
    header = columns.headers[key]
    column_type: str
    if matches_any_pattern(key, profile.dates) or key in profile.date_formats:
        column_type = "date"
    elif matches_any_pattern(key, profile.categories):
        column_type = "category"
    elif matches_any_pattern(key, profile.fields):
        column_type = "number"
    elif table is not None and table.parse_labels(key).count():
        column_type = infer_column_type(table, key)
    else:
        column_type = "number" if is_numeric else "category"
    match column_type:
        case "text":
            raise make_rule_error(header, _FREE_TEXT_REASON)
        case "date" if table is not None:
            return infer_date_field(table, key)
        case "date":
            return FieldSpec(
                key=key, name=header, kind="date", date_format=profile.date_formats.get(key)
            )
        case "number" if table is not None:
            codes = profile.codes.get(key, ())
            return infer_number_field(table, key, codes, profile.sentinels.get(key))
        case "number":
            sentinels = (*profile.sentinels.get(key, ()), *profile.codes.get(key, ()))
            return FieldSpec(
                key=key,
                name=header,
                kind="number",
                sentinel_values=sentinels or _DEFAULT_SENTINELS,
                accepts_flag_words=True,
            )
        case _ if table is not None:
            return infer_category_field(table, key, True)
        case _:
            return FieldSpec(key=key, name=header, kind="category")


def _check_labels_are_not_protected(
    field: FieldSpec, labels: Sequence[str], profile: Profile
) -> None:
    pooled_values = (*profile.pooled.get(field.key, ()), *field.pooled_numbers)
    pooled_labels = {*field.pooled_levels, *(parse_label(str(value)) for value in pooled_values)}
    spaced_labels = {str(label).replace("_", " ") for label in pooled_labels}
    for label in labels:
        if label.replace("_", " ") in spaced_labels or value_matches("pooled", label):
            raise SoftscoreError(
                f"The rule on {format_value(field.name)} has {format_value(label)} in `among`, "
                "which stands for a protected trait. Remove it.",
                field.name,
            )


def _to_number_field(field: FieldSpec) -> FieldSpec:
    """Return a categorical field such as a term in months as a number, to compare it."""
    try:
        for level in field.levels:
            parse_number(level)
    except CellParseError:
        raise make_rule_error(field.name, "a category, so it needs `among`") from None
    return FieldSpec(key=field.key, name=field.name, kind="number")


def _add_levels(field: FieldSpec, labels: Sequence[str]) -> FieldSpec:
    """Add the `labels` that training lacked, as it would if the lender has always declined them.

    No category is pooled, because a rule would then apply to one that it does not name.
    """
    field = field.model_copy(
        update={"levels": field.levels or (_OTHER_LEVEL,), "pooled_levels": {}}
    )
    for label in labels:
        if encode_value(field, label) == UNSEEN_LEVEL:
            field = field.model_copy(update={"levels": (*field.levels, label)})
    return field
