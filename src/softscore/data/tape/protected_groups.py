"""Converts protected columns to group labels, which only fairness measurement and penalties use."""

from collections.abc import Collection

import numpy as np
import polars as pl

from softscore.arrays import Floats, Mask
from softscore.data.lexicon import match_header, value_matches
from softscore.data.readers.raw_table import RawTable, to_column_key
from softscore.data.tape.column_names import get_descriptive_name
from softscore.data.tape.date_inference import infer_date_format
from softscore.data.tape.field_inference import count_labels
from softscore.data.tape.profile import Profile, matches_any_pattern
from softscore.data.tape.schema import DAYS_PER_YEAR
from softscore.data.tape.sentinel_inference import infer_sentinels
from softscore.data.tape.type_inference import infer_column_type, parse_amounts
from softscore.errors import Option, SoftscoreError, format_value, format_values

MIN_GROUP_SIZE = 30
OTHER_GROUP_LABEL = "(all others)"
NOT_STATED_LABEL = "not stated"
_MAX_GROUPS = 8
_MAX_TESTED_LABELS = 100
_MIN_ADULT_AGE = 15
_MAX_ADULT_AGE = 120
_ELDERLY_AGE = 62
"""The age from which Regulation B defines an applicant as elderly."""


def read_protected_groups(
    table: RawTable, profile: Profile, decision_days: Floats | None
) -> dict[str, pl.Series]:
    """Return each loan's group, by header, for each protected column that has groups.

    An empty cell, a sentinel value and a label such as "unknown" are the group "not stated".

    Args:
        table: The loans.
        profile: Lists the protected columns, and any display names of their groups.
        decision_days: The decision dates, from which a date of birth gives an age.
    """
    groups_by_header = {}
    for key in table.columns:
        if not matches_any_pattern(key, profile.protected):
            continue
        try:
            labels = _parse_group_labels(table, key, decision_days)
        except SoftscoreError:  # The column is not an input, so an invalid cell need not be fatal.
            continue
        named_labels = labels.replace(profile.group_names.get(key, {}))
        unstated_labels = [
            label
            for label in count_labels(named_labels)["label"].head(_MAX_TESTED_LABELS)
            if value_matches("not_stated", label)
        ]
        stated_labels = named_labels.replace(dict.fromkeys(unstated_labels))
        groups = collapse_rare_levels(stated_labels, _MAX_GROUPS, MIN_GROUP_SIZE)
        if _has_comparable_groups(groups):
            groups_by_header[table.headers[key]] = groups.fill_null(NOT_STATED_LABEL)
    return groups_by_header


def resolve_trait_header(name: str, trait_headers: Collection[str]) -> str:
    """Return the one of `trait_headers` that has the same key as the user's `name`, or raise."""
    for header in trait_headers:
        if to_column_key(header) == to_column_key(name):
            return header
    alternatives = "The tape has none."
    if trait_headers:
        alternatives = f"Those with groups are {format_values(trait_headers, 40)}."
    raise SoftscoreError(
        f"{format_value(name)} is not a protected column with groups of {MIN_GROUP_SIZE} loans. "
        f"{alternatives}",
        hint=t"Name one with {Option('protected')}.",
    )


def collapse_rare_levels(labels: pl.Series, max_levels: int, min_count: int) -> pl.Series:
    """Replace all but the `max_levels` most frequent `labels` with `OTHER_GROUP_LABEL`.

    A label that occurs fewer than `min_count` times is replaced too. Nulls are preserved.
    """
    counts = count_labels(labels).head(max_levels)
    frequent_labels = counts.filter(pl.col("count") >= min_count)["label"]
    is_rare = ~labels.is_in(frequent_labels.implode()).fill_null(True)
    return labels.set(is_rare, OTHER_GROUP_LABEL)


def _has_comparable_groups(groups: pl.Series) -> bool:
    """Return False if there is one group, or if most loans are in rare ones, as with postcodes."""
    labels = groups.drop_nulls()
    group_count = labels.n_unique() + (groups.null_count() >= MIN_GROUP_SIZE)
    return group_count > 1 and (labels != OTHER_GROUP_LABEL).sum() >= len(labels) / 4


def _parse_group_labels(table: RawTable, key: str, decision_days: Floats | None) -> pl.Series:
    """Return each loan's label, or null if the cell is empty or holds a sentinel."""
    column_type = infer_column_type(table, key)
    decision_years = None if decision_days is None else 1970 + decision_days / DAYS_PER_YEAR
    if column_type == "date":
        days = table.parse_dates(key, default_format=infer_date_format(table, key))
        return _group_birth_years(1970 + days / DAYS_PER_YEAR, decision_years)
    if column_type != "number":
        return table.parse_labels(key)
    amounts = parse_amounts(table, key)
    values = np.where(np.isin(amounts, infer_sentinels(table, key)), np.nan, amounts)
    if np.isnan(values).all():
        return table.parse_labels(key)
    concept = match_header(get_descriptive_name(table, key)).concept
    concept_name = concept.name if concept else None
    if (birth_years := _to_birth_years(values, concept_name, decision_years)) is not None:
        return _group_birth_years(birth_years + 0.5, decision_years)
    if (ages := _to_ages(values, concept_name)) is not None:
        return _group_ages(ages)
    return _group_numbers(values, is_code=concept_name == "postcode")


def _to_birth_years(
    values: Floats, concept_name: str | None, decision_years: Floats | None
) -> Floats | None:
    """Return `values` as years of birth, or None if they are something else."""
    median = np.nanmedian(values)
    if concept_name in ("age", "birth_date", None) and 1900 < median < 2100:
        return np.where((values > 1900) & (values < 2100), values, np.nan)
    if concept_name != "birth_date" or not 1 < median < 100 or np.nanmax(values) > 99:
        return None
    if decision_years is None:
        return 1900 + values
    return np.where(2000 + values <= decision_years - _MIN_ADULT_AGE, 2000, 1900) + values


def _to_ages(values: Floats, concept_name: str | None) -> Floats | None:
    """Return `values`, which may be in years, months or days, as ages in years, or else None."""
    if concept_name is None:  # The header is not understood, so the values must be adults' ages.
        low, median, high = np.nanquantile(values, [0.01, 0.5, 0.99])
        is_age = low >= _MIN_ADULT_AGE and 22 <= median <= 65 and low + 15 <= high <= 100
        return values if is_age else None
    if concept_name in ("age", "birth_date"):
        for units_per_year in (1, 12, DAYS_PER_YEAR):
            ages = np.abs(values) / units_per_year
            if _MIN_ADULT_AGE < np.nanmedian(ages) < 100:
                return np.where((ages >= _MIN_ADULT_AGE) & (ages <= _MAX_ADULT_AGE), ages, np.nan)
    return None


def _group_numbers(values: Floats, is_code: bool) -> pl.Series:
    """Split amounts at the median. Keep codes, and numbers that have few values."""
    unique_values = np.unique(values[~np.isnan(values)])
    if len(unique_values) <= _MAX_GROUPS or is_code:
        labels = pl.Series([*(f"{value:.10g}" for value in unique_values), None], dtype=pl.String)
        value_indices = np.searchsorted(unique_values, values)
        return labels[np.where(np.isnan(values), len(unique_values), value_indices)]
    median = np.nanmedian(values)
    return _split_in_two(values, values > median, f"up to {median:.4g}", f"over {median:.4g}")


def _group_birth_years(birth_years: Floats, decision_years: Floats | None) -> pl.Series:
    """Group by age at the decision. Without dates, take the youngest applicants to be about 20."""
    if decision_years is not None:
        return _group_ages(decision_years - birth_years)
    year = int(np.nanquantile(birth_years, 0.99)) + 20 - _ELDERLY_AGE
    is_older = birth_years < year
    return _split_in_two(birth_years, is_older, f"born in {year} or later", f"born before {year}")


def _group_ages(ages: Floats) -> pl.Series:
    is_elderly = ages >= _ELDERLY_AGE
    return _split_in_two(ages, is_elderly, f"under {_ELDERLY_AGE}", f"{_ELDERLY_AGE} and over")


def _split_in_two(values: Floats, is_upper: Mask, lower_label: str, upper_label: str) -> pl.Series:
    label_indices = np.select([np.isnan(values), is_upper], [2, 1], 0)
    return pl.Series([lower_label, upper_label, None])[label_indices]
