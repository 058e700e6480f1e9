"""Describes each input of a model, for the preprocessing section of its documentation."""

from typing import NamedTuple

from softscore.data.tape.loans import FieldSpec
from softscore.evaluation.model_description import ModelDescription
from softscore.model.manifest import ModelManifest
from softscore.reporting.narrative import describe_text_caps

_CONSTRAINT_DESCRIPTIONS = {1: "monotone increasing PD", -1: "monotone decreasing PD", 0: ""}
_FIELD_KIND_DESCRIPTIONS = {
    "number": "a number",
    "ratio": "a ratio of two inputs",
    "date": "years before the decision",
}


class InputDescription(NamedTuple):
    """One row of the table of inputs."""

    name: str
    encoding: str
    constraint: str


def describe_monotone_constraint(monotone_constraint: int) -> str:
    """State how the PD responds as a field increases. It is empty if there is no constraint."""
    return _CONSTRAINT_DESCRIPTIONS[monotone_constraint]


def describe_inputs(
    manifest: ModelManifest, description: ModelDescription
) -> list[InputDescription]:
    """Describe the fields, the texts, the referrer and the bureau records that the model reads."""
    schema = manifest.input_schema
    inputs = [
        _describe_field(field, field.name in description.unguarded_blank_columns)
        for field in schema.fields
    ]
    text_constraint = ""
    if description.text_cap is not None:
        text_constraint = f"an applicant's texts together {describe_text_caps(description)}"
    for text in schema.texts:
        if text.name in description.staff_text_columns:
            inputs.append(InputDescription(text.name, "text written by staff", ""))
        else:
            inputs.append(InputDescription(text.name, "text", text_constraint))
    if schema.referral:
        encoding = "the referrer's id, as a keyed hash"
        constraint = "only outcomes known before the application"
        inputs.append(InputDescription(schema.referral.name, encoding, constraint))
    if schema.records and manifest.layout:
        for segment in manifest.layout.segments:
            field_names = dict.fromkeys(attribute.field for attribute in segment.facts)
            segment_input = InputDescription(
                name=f"{segment.name} ({manifest.layout.title})",
                encoding=f"bureau records: {', '.join(field_names)}",
                constraint="nothing reported after the run date",
            )
            inputs.append(segment_input)
    return inputs


def _describe_field(field: FieldSpec, has_unguarded_blank: bool) -> InputDescription:
    if field.kind == "category":
        clauses = [f"one of {len(field.levels)} categories"]
    else:
        clauses = [_FIELD_KIND_DESCRIPTIONS[field.kind]]
    if field.sentinel_values:
        clauses.append(f"special values that are not amounts: {len(field.sentinel_values)}")
    if field.pooled_numbers:
        clauses.append(
            f"values that reveal a protected trait as the median: {len(field.pooled_numbers)}"
        )
    if field.pools_missing:
        clauses.append("a missing value, which reveals a protected trait, as the median")
    if field.missing_means_never:
        clauses.append('a missing value as "never"')
    if field.missing_is_neutral:
        clauses.append("a missing value, which only old loans have, as no risk factor")
    clauses += [
        f'"{level or "(empty)"}" as "{pool}"' for level, pool in field.pooled_levels.items()
    ]
    if has_unguarded_blank:
        clauses.append("a blank or special value can earn an approval, so verify it")
    constraint = describe_monotone_constraint(field.monotone_constraint)
    if field.follows_default_rates:
        constraint = "the direction of its default rates, if they are monotone"
    return InputDescription(field.name, "; ".join(clauses), constraint)
