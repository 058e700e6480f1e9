"""Finds the columns of which a leak is the sum, as a total paid is of principal and interest."""

import numpy as np

from softscore.arrays import Floats, Ints, Mask

_MAX_TERMS = 8
_MIN_MATCHING_FRACTION = 0.9
_MIN_TERM_LOANS = 10


def find_sum_terms(total: Floats, columns: Floats) -> list[int]:
    """Return the rows of `columns` that add up to `total`, each with a sign, or [] if none do.

    The identity must hold to the cent on nine loans in ten, and so on the loans where any one term
    is not zero. A term that bounds all the others is omitted, because it is the principal.

    Args:
        total: A value for each loan, without NaN.
        columns: The possible terms, with a row for each and without NaN.
    """
    indices = _select_regressors(total, columns)
    if len(indices) < 2:
        return []
    coefficients = _fit_trimmed(total, columns[indices])
    signs = np.round(coefficients)
    if np.count_nonzero(signs) < 2 or np.abs(signs).max() > 1:
        return []
    indices = indices[signs != 0]
    terms = columns[indices]
    largest = np.maximum(np.abs(terms).max(axis=0), np.abs(total))
    tolerance = np.minimum(0.02, 0.001 * largest) + 1e-6 * largest
    is_match = np.abs(total - signs[signs != 0] @ terms) <= tolerance
    if is_match.mean() < _MIN_MATCHING_FRACTION:
        return []
    return [
        int(index)
        for index, term in zip(indices, terms, strict=True)
        if _is_needed(is_match[np.abs(term) > tolerance])
        and np.mean(term >= largest - tolerance) < _MIN_MATCHING_FRACTION
    ]


def _is_needed(is_match: Mask) -> bool:
    return bool(len(is_match) >= _MIN_TERM_LOANS and is_match.mean() >= _MIN_MATCHING_FRACTION)


def _select_regressors(total: Floats, columns: Floats) -> Ints:
    """Select rows of `columns` by forward selection, each to explain the most of what remains."""
    residual = total.copy()
    squared_norms = np.einsum("ij,ij->i", columns, columns)
    min_squared_norms = 1e-12 * squared_norms
    basis = np.empty((0, len(total)))
    indices = []
    for _ in range(_MAX_TERMS):
        is_independent = squared_norms > min_squared_norms
        gains = (columns @ residual) ** 2 / np.where(is_independent, squared_norms, np.inf)
        index = int(gains.argmax())
        if gains[index] <= 1e-13 * (total @ total):
            break
        indices.append(index)
        direction = columns[index] - basis.T @ (basis @ columns[index])
        direction /= np.linalg.norm(direction)
        basis = np.vstack([basis, direction])
        residual -= (direction @ residual) * direction
        squared_norms -= (columns @ direction) ** 2
    return np.array(indices, dtype=np.int64)


def _fit_trimmed(total: Floats, terms: Floats) -> Floats:
    """Fit by least squares, and again without the loans that the first fit matches worst."""
    errors = np.abs(total - np.linalg.lstsq(terms.T, total)[0] @ terms)
    is_kept = errors <= np.quantile(errors, 0.98)
    coefficients: Floats = np.linalg.lstsq(terms.T[is_kept], total[is_kept])[0]
    return coefficients
