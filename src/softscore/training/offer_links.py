"""Finds the columns that repeat a loan's amount or term, or that follow from them.

A header that the lexicon knows gives its own relation. Otherwise the values decide: a column is
linked if it nearly determines the amount or the term, alone or with one other column.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from softscore.arrays import Floats
from softscore.data.lexicon import has_header_tag, match_header
from softscore.data.tape.loans import FieldSpec, Loans
from softscore.evaluation.sampling import subsample_rows
from softscore.model.offers.quantities import decode_quantities, iter_field_columns
from softscore.model.offers.spec import LinkedColumn, OfferSpec

_RELATIONS_BY_CONCEPT: dict[str, dict[str, str]] = {
    "loan_amount": {"amount_relation": "proportional"},
    "loan_to_income": {"amount_relation": "proportional"},
    "loan_to_value": {"amount_relation": "proportional"},
    "down_payment": {"amount_relation": "unknown"},  # Only its values show whether it is money.
    "instalment": {"amount_relation": "proportional", "term_relation": "instalment"},
    "payment_to_income": {"amount_relation": "proportional", "term_relation": "payment_ratio"},
    "term": {"term_relation": "unknown"},
    "maturity_date": {"term_relation": "unknown"},
}
_MAX_PERCENT = 100
_MAX_SAMPLE_SIZE = 2000
_MIN_SINGLE_R_SQUARED = 0.92
_MIN_PAIR_R_SQUARED = 0.98
_MAX_LOG_DEVIATION = 0.02
"""A product of columns is constant if its logarithm's median deviation is below this."""
_MIN_LOOKUP_FRACTION = 0.98


def find_linked_columns(
    spec: OfferSpec, loans: Loans, headers: Mapping[str, str], amounts: Floats, terms: Floats
) -> tuple[LinkedColumn, ...]:
    """Return the columns that must change with the amount or the term.

    Args:
        spec: Names the amount and the term, and lists the offered terms.
        loans: The training loans.
        headers: The header of each of the tape's columns, by key. A column that is not an input is
            included if its header is linked, because a later policy may have a rule on it.
        amounts: Each loan's amount, or NaN.
        terms: Each loan's term, or NaN.
    """
    own_keys = {spec.amount_key, spec.term_key}
    if own_keys == {None}:
        return ()
    relations = {
        key: relation
        for key, header in headers.items()
        if key not in own_keys and (relation := _get_header_relation(header, spec))
    }
    rows = subsample_rows(np.arange(len(loans)), _MAX_SAMPLE_SIZE)
    amounts = amounts[rows]
    terms = terms[rows]
    number_columns = {}
    for field, full_column in iter_field_columns(loans):
        if field.key in own_keys or field.kind == "ratio":
            continue
        column = full_column[rows]
        if lookup := _fit_term_lookup(field, column, terms, spec):
            relations[field.key] = {"term_relation": "lookup", "values_by_term": lookup}
        elif field.kind == "category":
            for name, quantity in (("amount_relation", amounts), ("term_relation", terms)):
                if _compute_category_r_squared(column, quantity) > _MIN_SINGLE_R_SQUARED:
                    relations.setdefault(field.key, {})[name] = "unknown"
        elif match_header(field.name).has_concept("down_payment") and (column > _MAX_PERCENT).any():
            relations[field.key] = {"amount_relation": "down_payment"}
        elif field.key not in relations:
            number_columns[field.key] = decode_quantities(field, column)
    for key, name, link in _find_numeric_links(number_columns, headers, amounts, terms):
        relations.setdefault(key, {}).setdefault(name, link)
    return tuple(LinkedColumn(key=key, **relation) for key, relation in relations.items())


def _get_header_relation(header: str, spec: OfferSpec) -> dict[str, Any]:
    concept = match_header(header).certain_concept
    relation = dict(_RELATIONS_BY_CONCEPT.get(concept.name if concept else "", {}))
    if has_header_tag("logarithm", header):
        return dict.fromkeys(relation, "unknown")
    if relation.get("term_relation") == "instalment" and spec.term_unit in ("days", "years"):
        relation["term_relation"] = "unknown"
    return relation


def _fit_term_lookup(
    field: FieldSpec, column: Floats, terms: Floats, spec: OfferSpec
) -> tuple[float | str, ...]:
    """Return the cell of `field` for each offered term, or () unless the term determines it."""
    modes = []
    for offered in spec.terms:
        values, counts = np.unique(column[terms == offered.term], return_counts=True)
        if not len(values) or counts.max() < _MIN_LOOKUP_FRACTION * counts.sum():
            return ()
        modes.append(values[counts.argmax()])
    if len(set(modes)) < 2 or np.isnan(modes).any() or field.kind == "date":
        return ()
    if field.kind == "number":
        return tuple(float(str(mode)) for mode in modes)  # The shortest decimal of the float32.
    return tuple(field.levels[int(mode)] for mode in modes) if min(modes) >= 0 else ()


def _compute_category_r_squared(column: Floats, quantity: Floats) -> float:
    """Return the fraction of the variance of the log `quantity` that a category explains."""
    is_known = ~np.isnan(quantity)
    log_values = np.log(quantity[is_known])
    if not len(log_values) or not np.ptp(log_values):
        return 0.0
    _, level_indices = np.unique(column[is_known], return_inverse=True)
    level_means = np.bincount(level_indices, log_values) / np.bincount(level_indices)
    return float(level_means[level_indices].var() / log_values.var())


def _find_numeric_links(
    columns: Mapping[str, Floats], headers: Mapping[str, str], amounts: Floats, terms: Floats
) -> Iterator[tuple[str, str, str]]:
    """Yield the key, the attribute of `LinkedColumn` and the relation of each link."""
    keys = list(columns)
    # The amount and the term are the last two columns.
    matrix = np.column_stack([*columns.values(), amounts, terms])
    log_matrix = np.log(np.where(matrix > 0, matrix, np.nan))
    names_by_index = {len(keys): "amount_relation", len(keys) + 1: "term_relation"}
    for values in (log_matrix, matrix):
        correlations = _compute_correlations(values)
        for target_index, name in names_by_index.items():
            for indices in _find_determinants(correlations, target_index, names_by_index):
                field_indices = [index for index in indices if index < len(keys)]
                if len(field_indices) < len(indices):  # It follows from the amount and the term.
                    for each_name in names_by_index.values():
                        yield keys[field_indices[0]], each_name, "unknown"
                    continue
                # Of a pair, a known fact such as the income stays as it is.
                unknown_indices = [
                    index
                    for index in indices
                    if len(indices) == 1 or not match_header(headers[keys[index]]).certain_concept
                ]
                log_quotients = log_matrix[:, indices].sum(axis=1) - log_matrix[:, target_index]
                is_proportional = name == "amount_relation" and len(unknown_indices) == 1
                is_proportional = is_proportional and _is_constant(log_quotients)
                for index in unknown_indices or indices:
                    yield keys[index], name, "proportional" if is_proportional else "unknown"


def _compute_correlations(matrix: Floats) -> Floats:
    """Return the correlations of the columns. A missing value counts as its column's mean."""
    is_present = ~np.isnan(matrix)
    means = np.nansum(matrix, axis=0) / is_present.sum(axis=0).clip(1)
    deviations = np.where(is_present, matrix - means, 0)
    deviations /= np.linalg.norm(deviations, axis=0).clip(1e-6)
    return deviations.T @ deviations


def _find_determinants(
    correlations: Floats, target_index: int, own_indices: Mapping[int, str]
) -> Iterator[list[int]]:
    """Yield each column, and then each pair of other columns, that nearly determines the target.

    `own_indices` holds the indices of the amount and the term, neither of which is yielded alone.
    """
    target = correlations[target_index]
    is_single = target**2 > _MIN_SINGLE_R_SQUARED
    for index in np.flatnonzero(is_single).tolist():
        if index not in own_indices:
            yield [index]
    is_single[target_index] = True
    explained = np.add.outer(target**2, target**2) - 2 * np.outer(target, target) * correlations
    r_squared = explained / (1 - correlations**2).clip(1e-9)
    is_pair = (r_squared > _MIN_PAIR_R_SQUARED) & np.outer(~is_single, ~is_single)
    yield from np.argwhere(np.triu(is_pair, 1)).tolist()


def _is_constant(log_values: Floats) -> bool:
    present_values = log_values[~np.isnan(log_values)]
    if not len(present_values):
        return False
    deviations = np.abs(present_values - np.median(present_values))
    return bool(np.median(deviations) < _MAX_LOG_DEVIATION)
