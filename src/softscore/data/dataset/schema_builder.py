"""Assembles a `Schema` from the input columns, with monotone constraints and ratios."""

from collections.abc import Mapping, Sequence

from softscore.data.readers.cell_parsing import parse_label
from softscore.data.tape.loans import FieldSpec
from softscore.data.tape.profile import MonotoneDirection, Profile, matches_any_pattern
from softscore.data.tape.schema import Schema, TextSpec
from softscore.errors import SoftscoreError, format_value

_CONSTRAINT_BY_DIRECTION = {"rises": 1, "falls": -1, "free": 0}


def build_schema(
    profile: Profile,
    decision_date: FieldSpec | None,
    fields: Sequence[FieldSpec],
    texts: Sequence[TextSpec],
    monotone: Mapping[str, MonotoneDirection],
    default_directions: bool = True,
) -> Schema:
    """Return a schema of `fields` and `texts`, and of the ratios that `profile` declares.

    The inputs are sorted by key, so that the order of a tape's columns does not change the model.

    Args:
        profile: Supplies directions, the orders of levels, and the fields in which a missing value
            means never.
        decision_date: The decision date, if the tape has one.
        fields: The structured inputs.
        texts: The text inputs.
        monotone: The recipe's directions by key, which take precedence over the profile's.
        default_directions: If False, only declared directions apply.

    Raises:
        SoftscoreError: A direction is declared for a category whose levels have no order.
    """
    directions = {
        key: direction
        for key, direction in profile.monotone.items()
        if default_directions or not matches_any_pattern(key, profile.default_directions)
    } | dict(monotone)
    constrained_fields = [
        _apply_constraint(field, profile, directions.get(field.key), default_directions)
        for field in sorted(fields, key=lambda field: field.key)
    ]
    return Schema(
        id=profile.id,
        date=decision_date,
        fields=(*constrained_fields, *_build_ratio_fields(constrained_fields, profile.ratios)),
        texts=tuple(sorted(texts, key=lambda text: text.key)),
        aliases=profile.aliases,
    )


def _apply_constraint(
    field: FieldSpec,
    profile: Profile,
    direction: MonotoneDirection | None,
    default_directions: bool,
) -> FieldSpec:
    """Return `field` with its `direction`, which is None if none was declared or inferred."""
    is_category = field.kind == "category"
    means_never = not is_category and matches_any_pattern(field.key, profile.never)
    if direction is None and means_never and default_directions:
        direction = "falls"
    constraint = _CONSTRAINT_BY_DIRECTION[direction or "free"]
    ordered_levels: tuple[str, ...] = ()
    if constraint and is_category:
        level_order = profile.level_orders.get(field.key, ())
        ordered_levels = tuple(parse_label(level) or level for level in level_order)
        if not ordered_levels:
            raise SoftscoreError(
                f"{format_value(field.name)} is an unordered category, so it can't be monotone. "
                "List its levels under `level_orders` in the profile."
            )
    changes = {
        "monotone_constraint": constraint,
        "ordered_levels": ordered_levels,
        "missing_means_never": means_never,
        "follows_default_rates": direction is None and default_directions and not is_category,
    }
    return field.model_copy(update=changes)


def _build_ratio_fields(
    fields: Sequence[FieldSpec], operand_pairs: Sequence[tuple[str, str]]
) -> list[FieldSpec]:
    """Return a field for each pair of numeric keys, constrained so that its operands stay monotone.

    A ratio is omitted if both operands have the same constraint, since none would then be valid.
    """
    numeric_fields = {field.key: field for field in fields if field.kind == "number"}
    ratios = []
    for numerator_key, denominator_key in operand_pairs:
        numerator = numeric_fields.get(numerator_key)
        denominator = numeric_fields.get(denominator_key)
        if numerator is None or denominator is None:
            continue
        if numerator.monotone_constraint * denominator.monotone_constraint > 0:
            continue
        ratio = FieldSpec(
            key=f"{numerator_key} / {denominator_key}",
            name=f"{numerator.name} / {denominator.name}",
            kind="ratio",
            ratio_operands=(numerator_key, denominator_key),
            follows_default_rates=numerator.follows_default_rates
            and denominator.follows_default_rates,
        )
        constraint = numerator.monotone_constraint or -denominator.monotone_constraint
        ratios.append(ratio.model_copy(update={"monotone_constraint": constraint}))
    return ratios
