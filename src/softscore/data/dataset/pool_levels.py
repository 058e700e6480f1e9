"""Chooses the level that a pooled category is scored as, so that pooling is not adverse."""

import numpy as np

from softscore.arrays import Floats, Ints, Mask
from softscore.data.readers.raw_table import RawTable
from softscore.data.tape.loans import FieldSpec, Loans
from softscore.data.tape.schema import Schema, find_pooled_rows
from softscore.metrics.weighting import SampleWeight, compute_mean


def replace_adverse_pools(
    schema: Schema, loans: Loans, table: RawTable, labels: Ints, sample_weight: SampleWeight
) -> Schema:
    """Replace each pool level, or one-hot pool flag, whose default rate is above average.

    Its replacement is the most frequent level whose default rate is at most the average. If
    a category has none, it is the level with the fewest defaults above the average.

    Args:
        schema: The schema that produced `loans`.
        loans: The parsed loans.
        table: The same rows, as they were written.
        labels: 1 for each loan that defaulted, and otherwise 0.
        sample_weight: The loans' sampling weights.

    Returns:
        `schema` itself if nothing changes, and otherwise a new schema.
    """
    residuals = _compute_residuals(labels, sample_weight)
    fields = list(loans.fields)
    for index, field in enumerate(loans.fields):
        if field.pooled_levels:
            is_pooled = find_pooled_rows(table, field)
            column = loans.values[:, index]
            fields[index] = _replace_adverse_pool(field, column, is_pooled, residuals)
        elif field.one_hot_pool:
            pool_index = _choose_pool_flag(loans, index, residuals)
            fields[index] = field.model_copy(update={"one_hot_pool": {}})
            update = {"one_hot_pool": field.one_hot_pool}
            fields[pool_index] = fields[pool_index].model_copy(update=update)
    if tuple(fields) == schema.fields:
        return schema
    return schema.model_copy(update={"fields": tuple(fields)})


def _choose_pool_flag(loans: Loans, pool_index: int, residuals: Floats) -> int:
    """Return `pool_index`, or the index of the one-hot flag that replaces it if it is adverse."""
    true_values = loans.fields[pool_index].one_hot_pool
    safe_counts = {}
    for index, field in enumerate(loans.fields):
        if field.key in true_values:
            is_set = loans.values[:, index] == true_values[field.key]
            if residuals[is_set].sum() <= 0:
                safe_counts[index] = int(is_set.sum())
    if pool_index in safe_counts:
        return pool_index
    return max(safe_counts, key=safe_counts.__getitem__, default=pool_index)


def _replace_adverse_pool(
    field: FieldSpec, column: Floats, is_pooled: Mask, residuals: Floats
) -> FieldSpec:
    """Rate each level together with the pooled loans, because fitting will merge them."""
    has_level = (column >= 0) & ~is_pooled
    excess_defaults = residuals[is_pooled].sum() + np.bincount(
        column[has_level].astype(np.int64), residuals[has_level], len(field.levels)
    )
    safe_levels = [field.levels[index] for index in np.flatnonzero(excess_defaults <= 0)]
    if set(field.pooled_levels.values()) <= set(safe_levels):
        return field
    pool = safe_levels[0] if safe_levels else field.levels[int(excess_defaults.argmin())]
    return field.model_copy(update={"pooled_levels": dict.fromkeys(field.pooled_levels, pool)})


def has_adverse_pool(loans: Loans, labels: Ints, sample_weight: SampleWeight) -> bool:
    """Return whether any category's pool level has a default rate above average in `loans`."""
    residuals = _compute_residuals(labels, sample_weight)
    return any(
        residuals[column == field.levels.index(pool)].sum() > 0
        for field, column in zip(loans.fields, loans.values.T, strict=True)
        for pool in set(field.pooled_levels.values())
    )


def _compute_residuals(labels: Ints, sample_weight: SampleWeight) -> Floats:
    residuals = labels - compute_mean(labels, sample_weight)
    return residuals if sample_weight is None else residuals * sample_weight
