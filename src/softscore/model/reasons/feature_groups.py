"""Feature groups: the units that a reason can name, which user-facing text calls factors.

One-hot columns form one group, and a ratio is attributed to its operands. Every other input is a
group of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from string import ascii_letters, digits
from typing import Literal, NamedTuple

import numpy as np

from softscore.arrays import Floats, Ints, Mask
from softscore.data.tape.credit_files import CREDIT_FILE_KEY
from softscore.data.tape.feature_space import FeatureSpace
from softscore.data.tape.loans import REFERRER_KEY, FieldSpec, Loans
from softscore.data.tape.one_hot import find_one_hot_groups, get_flag_true_value
from softscore.data.tape.profile import Profile
from softscore.data.tape.schema import Schema, compute_ratio, mask_sentinels
from softscore.model.reasons.concept_sentences import find_concept_sentences
from softscore.model.reasons.value_format import ValueFormat, choose_value_format
from softscore.utils.config import ConfigModel, map_stored_keys

GroupKind = Literal["number", "date", "category", "one-hot", "text", "referral", "records"]
_NON_FIELD_KINDS = ("text", "referral", "records")


class FeatureGroup(ConfigModel):
    """One or more features that a reason names together."""

    model_config = map_stored_keys(feature_indices="columns", one_hot_flags="flags")

    key: str
    label: str
    """The default name of the group in a reason."""
    kind: GroupKind
    feature_indices: tuple[int, ...]
    """Its features' indices in the `FeatureSpace`. For fields, these also index `Loans.values`."""
    one_hot_flags: tuple[tuple[str, float], ...] = ()
    """For each one-hot column, its category and the value that means true."""
    themes: tuple[str, ...] = ()
    """For a text, the names of the themes that raise the PD, from the strongest down."""
    value_format: ValueFormat | None = None
    """How a reason quotes the value. If it is None, the value is quoted as it is stored."""
    is_bureau_data: bool = False
    """Whether a credit file supplies the field, so that a missing value indicates a thin file."""


def find_feature_groups(schema: Schema, loans: Loans, profile: Profile) -> list[FeatureGroup]:
    """Group the features: one-hot groups first, then the others in `FeatureSpace` order.

    Args:
        schema: The model's inputs.
        loans: Loans with those inputs, whose values show which columns are one-hot.
        profile: Supplies labels, and one-hot groups that are already known.
    """
    groups = [
        _build_one_hot_group(key, field_indices, loans, profile)
        for key, field_indices in find_one_hot_groups(loans, profile.one_hot).items()
    ]
    one_hot_indices = {index for group in groups for index in group.feature_indices}
    feature_space = FeatureSpace.from_loans(loans)

    def add_group(
        key: str,
        label: str,
        kind: GroupKind,
        value_format: ValueFormat | None = None,
        is_bureau_data: bool = False,
    ) -> None:
        feature_indices = (feature_space.get_index(key),)
        groups.append(
            FeatureGroup(
                key=key,
                label=label,
                kind=kind,
                feature_indices=feature_indices,
                value_format=value_format,
                is_bureau_data=is_bureau_data,
            )
        )

    for field_index, field in enumerate(loans.fields):
        if field.kind != "ratio" and field_index not in one_hot_indices:
            name = f"time since {field.name}" if field.kind == "date" else field.name
            value_format = choose_value_format(field, loans.values[:, field_index], profile)
            label = _get_label(field.key, name, profile)
            is_bureau_data = find_concept_sentences(field.name, label).is_bureau_data
            add_group(field.key, label, field.kind, value_format, is_bureau_data)
    for text in schema.texts:
        add_group(text.key, text.label, "text")
    if schema.referral:
        add_group(REFERRER_KEY, "referral", "referral")
    if schema.records:
        add_group(CREDIT_FILE_KEY, "credit file", "records")
    return groups


def _build_one_hot_group(
    key: str, field_indices: Sequence[int], loans: Loans, profile: Profile
) -> FeatureGroup:
    """Name each column's category by its header, less the prefix that all the headers share."""
    headers = [loans.fields[field_index].name for field_index in field_indices]
    # The prefix ends at a separator: "purpose_car" and "purpose_card" share only "purpose_".
    prefix = _find_common_prefix(headers).rstrip(ascii_letters + digits)
    flags = []
    for header, field_index in zip(headers, field_indices, strict=True):
        true_value = get_flag_true_value(loans.fields[field_index], loans.values[:, field_index])
        flags.append((header.removeprefix(prefix), true_value or 0.0))
    return FeatureGroup(
        key=key,
        label=_get_label(key, key, profile),
        kind="one-hot",
        feature_indices=tuple(field_indices),
        one_hot_flags=tuple(flags),
    )


def _find_common_prefix(headers: Sequence[str]) -> str:
    characters_by_position = zip(*headers, strict=False)
    shared = takewhile(lambda characters: len(set(characters)) == 1, characters_by_position)
    return "".join(characters[0] for characters in shared)


def _get_label(key: str, header: str, profile: Profile) -> str:
    return profile.labels.get(key, header.replace("_", " "))


class _RatioIndices(NamedTuple):
    """Field indices, with one entry for each ratio field."""

    ratios: Ints
    numerators: Ints
    denominators: Ints


@dataclass(frozen=True)
class FeatureGroups:
    """All the feature groups of a model.

    In its methods, `field_values` is `Loans.values`: a row for each loan, a column for each field.

    Attributes:
        groups: The groups. A group index refers to this order.
        fields: The model's fields.
        medians: Each field's median, against which the operands of a ratio are compared.
    """

    groups: tuple[FeatureGroup, ...]
    fields: tuple[FieldSpec, ...]
    medians: Floats

    @classmethod
    def fit(cls, groups: Sequence[FeatureGroup], loans: Loans) -> FeatureGroups:
        """Take the medians from `loans`. That of a field with no quantity at all is 0."""
        medians = []
        for field, column in zip(loans.fields, loans.values.T, strict=True):
            quantities = mask_sentinels(field, column)
            medians.append(0 if np.isnan(quantities).all() else np.nanmedian(quantities))
        return cls(tuple(groups), loans.fields, np.array(medians, float))

    @cached_property
    def is_text(self) -> Mask:
        """For each group, whether it is a text."""
        return np.array([group.kind == "text" for group in self.groups], dtype=bool)

    @cached_property
    def is_field(self) -> Mask:
        """For each group, whether it consists of fields."""
        return np.array([group.kind not in _NON_FIELD_KINDS for group in self.groups], dtype=bool)

    @cached_property
    def referrer_index(self) -> int | None:
        """The index of the referrer's group, if the model reads a referrer."""
        return self._find_group_index("referral")

    @cached_property
    def credit_file_index(self) -> int | None:
        """The index of the credit file's group, if the model reads a credit file."""
        return self._find_group_index("records")

    @cached_property
    def membership_mask(self) -> Mask:
        """A row for each group and a column for each field, true for the group's own fields."""
        field_indices = np.arange(len(self.fields))
        rows = [np.isin(field_indices, group.feature_indices) for group in self.groups]
        return np.array(rows, dtype=bool).reshape(len(self.groups), len(self.fields))

    def aggregate_contributions(self, field_values: Floats, contributions: Floats) -> Floats:
        """Turn a column for each feature into a column for each group, keeping each row's sum.

        A ratio's contribution is divided between its numerator and its denominator.
        """
        if not self.groups:
            return contributions[:, :0]
        contributions = contributions.copy()
        if len(self._ratio_indices.ratios):
            numerator_fractions = self._compute_numerator_fractions(field_values)
            for fraction, ratio_index, numerator_index, denominator_index in zip(
                numerator_fractions.T, *self._ratio_indices, strict=True
            ):
                ratio_contribution = contributions[:, ratio_index]
                contributions[:, numerator_index] += fraction * ratio_contribution
                contributions[:, denominator_index] += (1 - fraction) * ratio_contribution
        feature_order, group_offsets = self._grouped_feature_order
        return np.add.reduceat(contributions[:, feature_order], group_offsets, axis=1)

    def build_loans(self, field_values: Floats) -> Loans:
        """Return loans that have only these fields. Ratios are recomputed, in place."""
        ratios, numerators, denominators = self._ratio_indices
        quantities = self._mask_operand_sentinels(field_values)
        field_values[:, ratios] = compute_ratio(
            quantities[:, numerators].astype(np.float64), quantities[:, denominators]
        )
        return Loans(self.fields, field_values, {})

    def get_group_values(self, group_index: int, field_values: Floats) -> Floats:
        """Return each loan's value of a group of fields.

        For a one-hot group, that is the index of the flag that is true, or -1 if none is.
        """
        group = self.groups[group_index]
        if not group.one_hot_flags:
            return field_values[:, group.feature_indices[0]]
        true_values = [true_value for _, true_value in group.one_hot_flags]
        is_true = field_values[:, group.feature_indices] == true_values
        return np.where(is_true.any(axis=1), is_true.argmax(axis=1), -1).astype(np.float32)

    def _find_group_index(self, kind: GroupKind) -> int | None:
        return next((index for index, group in enumerate(self.groups) if group.kind == kind), None)

    def _compute_numerator_fractions(self, field_values: Floats) -> Floats:
        """Return, for each loan and ratio, the fraction to attribute to the numerator.

        Each operand gets a fraction in proportion to how far it moved the ratio from its typical
        value, in logarithms. If an operand is missing, it gets everything.
        """
        quantities = np.maximum(self._mask_operand_sentinels(field_values), 1e-9)
        log_distances = np.log(quantities / self.medians.clip(1e-9))
        numerator_shift = log_distances[:, self._ratio_indices.numerators]
        denominator_shift = -log_distances[:, self._ratio_indices.denominators]
        direction = np.sign(numerator_shift + denominator_shift)
        numerator_weight = np.maximum(numerator_shift * direction, 1e-12)
        denominator_weight = np.maximum(denominator_shift * direction, 1e-12)
        fractions = numerator_weight / (numerator_weight + denominator_weight)
        return np.where(np.isnan(direction), np.isnan(numerator_shift), fractions)

    def _mask_operand_sentinels(self, field_values: Floats) -> Floats:
        """Return `field_values` with NaN for each sentinel in an operand of a ratio."""
        if not self._operands_with_sentinels:
            return field_values
        quantities = field_values.copy()
        for field_index in self._operands_with_sentinels:
            field = self.fields[field_index]
            quantities[:, field_index] = mask_sentinels(field, quantities[:, field_index])
        return quantities

    @cached_property
    def _operands_with_sentinels(self) -> list[int]:
        _, numerators, denominators = self._ratio_indices
        operand_indices = [*numerators.tolist(), *denominators.tolist()]
        return [index for index in operand_indices if self.fields[index].sentinel_values]

    @cached_property
    def _ratio_indices(self) -> _RatioIndices:
        index_by_key = {field.key: index for index, field in enumerate(self.fields)}
        index_triples = [
            [index_by_key[key] for key in (field.key, *field.ratio_operands)]
            for field in self.fields
            if field.kind == "ratio"
        ]
        return _RatioIndices(*np.array(index_triples, dtype=np.int64).reshape(-1, 3).T)

    @cached_property
    def _grouped_feature_order(self) -> tuple[Ints, Ints]:
        """The feature indices, group after group, and the offset at which each group starts."""
        group_sizes = [len(group.feature_indices) for group in self.groups]
        feature_order = np.concatenate([group.feature_indices for group in self.groups])
        return feature_order, np.cumsum([0, *group_sizes[:-1]])
