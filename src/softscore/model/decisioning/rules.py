"""Knock-out rules: conditions on one column that decline or refer, whatever the score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from softscore.arrays import Floats, Mask
from softscore.data.readers.cell_parsing import ParseOptions
from softscore.data.readers.raw_table import ColumnKey, to_column_key
from softscore.data.tape.application import build_application_table
from softscore.data.tape.loans import UNSEEN_LEVEL, FieldSpec, Loans
from softscore.data.tape.schema import Schema, mask_sentinels
from softscore.errors import SoftscoreError, format_value
from softscore.utils.config import ConfigModel

type RuleValue = bool | int | float | str


class KnockOutRule(ConfigModel):
    """One `[[policy.rules]]` table of a recipe. It has one of `above`, `below` and `among`."""

    column: ColumnKey
    """The column to test. It need not be an input of the model. A date is tested as its age in
    years on the decision date."""
    above: float | None = None
    """The rule applies to a value that is greater than this."""
    below: float | None = None
    """The rule applies to a value that is less than this."""
    among: tuple[RuleValue, ...] | None = Field(default=None, min_length=1)
    """The rule applies to each of these categories or numbers."""
    decision: Literal["decline", "refer"]
    """What happens to an application that the rule applies to."""
    reason: str
    """The sentence that the applicant is given."""

    @field_validator("reason")
    @classmethod
    def _normalize_reason(cls, reason: str) -> str:
        if not reason.strip():
            raise ValueError("must not be blank")
        return " ".join(reason.split())

    @model_validator(mode="after")
    def _validate_condition(self) -> Self:
        if sum(operand is not None for operand in (self.above, self.below, self.among)) != 1:
            raise ValueError("give exactly one of above, below and among")
        return self

    @property
    def code_suffix(self) -> str:
        """The part of the reason code after the colon. It depends only on the condition."""
        if self.among is not None:
            first_value = min(map(to_column_key, self.among))
            return f"rule_among_{first_value}".replace(":", "_")
        if self.above is not None:
            return f"rule_above_{self.above:.15g}"
        return f"rule_below_{self.below:.15g}"

    def describe_condition(self, header: str) -> str:
        """Return the condition as a clause whose subject is `header`: `dti is above 40`."""
        if self.among is not None:
            return f"{header} is {' or '.join(map(format_value, self.among))}"
        if self.above is not None:
            return f"{header} is above {self.above:,.15g}"
        return f"{header} is below {self.below:,.15g}"

    def describe_action(self, header: str) -> str:
        """Return the decision and the condition on `header`: `decline if dti is above 40`."""
        return f"{self.decision} if {self.describe_condition(header)}"

    def match_values(self, values: Floats, among_values: Floats) -> Mask:
        """Test the condition on `values`. `among_values` is `among` in the same encoding."""
        if self.among is not None:
            return np.isin(values, among_values)
        # The threshold is rounded as the values are, so that 35.1 is not above 35.1.
        if self.above is not None:
            return values > np.float32(self.above)
        return values < np.float32(self.below)


class RuleMatches(NamedTuple):
    """The result of testing some loans. Each matrix has a row per loan and a column per rule.

    Attributes:
        is_matched: Whether the rule applies.
        is_unknown: Whether the rule could apply, because the loan has no value to test.
    """

    is_matched: Mask
    is_unknown: Mask


@dataclass(frozen=True)
class RuleSet:
    """A policy's rules, with the field that each one tests.

    Attributes:
        rules: The rules, in the recipe's order.
        fields: The field of each rule.
        among_values: Each rule's `among`, in the encoding of `Loans.values`.
    """

    rules: tuple[KnockOutRule, ...]
    fields: tuple[FieldSpec, ...]
    among_values: tuple[Floats, ...]

    @classmethod
    def from_schema(cls, rules: Sequence[KnockOutRule], schema: Schema) -> RuleSet:
        """Look up the column of each of `rules` in `schema.rule_fields`.

        Raises:
            SoftscoreError: A value of `among` is one that its column cannot have.
        """
        fields_by_key = {field.key: field for field in schema.rule_fields}
        fields = tuple(fields_by_key[rule.column] for rule in rules)
        among_values = tuple(map(_encode_among, rules, fields, strict=True))
        return cls(tuple(rules), fields, among_values)

    @property
    def is_decline_rule(self) -> Mask:
        return np.array([rule.decision == "decline" for rule in self.rules], dtype=bool)

    def match_loans(self, loans: Loans) -> RuleMatches:
        """Test each rule on the `rule_inputs` of `loans`."""
        shape = (len(loans), len(self.rules))
        matches = RuleMatches(np.zeros(shape, dtype=bool), np.zeros(shape, dtype=bool))
        for rule_index, (rule, field) in enumerate(zip(self.rules, self.fields, strict=True)):
            assert loans.rule_inputs is not None
            values = loans.rule_inputs.values[:, loans.rule_inputs.fields.index(field)]
            if rule.among is None:
                values = mask_sentinels(field, values)
            is_matched = rule.match_values(values, self.among_values[rule_index])
            if field.pooled_value is not None:  # It stands for a protected trait.
                is_matched &= values != field.pooled_value
            matches.is_matched[:, rule_index] = is_matched
            matches.is_unknown[:, rule_index] = np.isnan(values) & (not field.missing_means_never)
        return matches


def encode_value(field: FieldSpec, value: RuleValue) -> float:
    """Parse `value` as if an application had it in `field`. NaN means missing or invalid."""
    schema = Schema(fields=(field,))
    table = build_application_table({field.key: value}, schema, lambda _: True, ParseOptions())
    try:
        return float(schema.parse_table(table).values[0, 0])
    except SoftscoreError:
        return np.nan


def _encode_among(rule: KnockOutRule, field: FieldSpec) -> Floats:
    encoded_values = []
    for value in rule.among or ():
        encoded_value = encode_value(field, value)
        is_category = field.kind == "category"
        if np.isnan(encoded_value) or (is_category and encoded_value == UNSEEN_LEVEL):
            raise SoftscoreError(
                f"The rule on {format_value(field.name)} has {format_value(value)} in `among`, "
                f"which is not a {'category' if is_category else 'number'} of that column. "
                "Write each value as the tape does.",
                field.name,
            )
        encoded_values.append(encoded_value)
    return np.array(encoded_values, dtype=np.float32)
