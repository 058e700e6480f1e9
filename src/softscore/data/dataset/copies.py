"""Finds rows that repeat a loan, under the same id or under a new one.

Rows with equal inputs arise by chance on a tape of a few coarse fields. Two tests tell copies
from such rows. The values of a copy are too rare to coincide, and copies share their outcome,
whereas different loans with equal inputs often have different outcomes.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import bdtrc, gammainc

from softscore.arrays import Floats, Ints, Mask
from softscore.data.dataset.loan_status import BAD, GOOD, OPEN
from softscore.data.dataset.panel_rows import count_repeated_ids, encode_ids
from softscore.data.dataset.row_hashing import hash_values, mix_hashes
from softscore.data.readers.raw_table import RawTable

_MAX_CHANCE_PROBABILITY = 0.01
"""Equal rows are suspect if independent columns would give so many with a lower probability."""
_SIGNIFICANCE_LEVEL = 1e-3
_OUTCOME_CORRELATION_MARGIN = 3
"""Equal inputs imply equal risk, so outcomes agree more often than the default rate suggests."""
_MAX_UNCONFIRMED_GROUP_SIZE = 10
_MAX_UNCONFIRMED_FRACTION = 0.2


@dataclass(frozen=True)
class Copies:
    """The copies among some loans. Each array has an element per loan.

    Attributes:
        is_redundant: True for all but one of each set of confirmed copies.
        set_indices: Equal for loans with equal inputs and the same outcome.
        is_linked: True for a loan that may be a copy. It stays in the same sample as the loans
            with equal inputs.
    """

    is_redundant: Mask
    set_indices: Ints
    is_linked: Mask


def find_duplicate_rows(
    table: RawTable, id_key: str | None, compared_keys: list[str], statuses: Ints
) -> Mask:
    """Mark all but one of the rows that have the same id and equal values in `compared_keys`.

    The row with the most final status is kept: a default, then a repayment, then a running loan.
    The order of the rows has no effect.
    """
    is_duplicate = np.zeros(len(table), dtype=bool)
    if id_key is None or not count_repeated_ids(table, id_key):
        return is_duplicate
    id_codes = encode_ids(table, id_key)
    rows = np.flatnonzero(pl.Series(id_codes).is_duplicated().to_numpy())
    loan_hashes = mix_hashes(hash_values(table, compared_keys, rows), id_codes[rows])
    tie_breakers = hash_values(table, sorted(table.columns), rows)
    order = np.lexsort((tie_breakers, -rank_statuses(statuses[rows]), loan_hashes))
    is_duplicate[rows[order[1:]]] = np.diff(loan_hashes[order]) == 0
    return is_duplicate


def rank_statuses(statuses: Ints) -> Ints:
    """Return 3 for a default, 2 for a repayment, 1 for a running loan and 0 for the others."""
    return np.select([statuses == BAD, statuses == GOOD, statuses == OPEN], [3, 2, 1], 0)


def find_copies(
    table: RawTable,
    input_keys: list[str],
    rows: Ints,
    input_hashes: Ints,
    labels: Ints,
    decision_days: Floats | None,
) -> Copies:
    """Find the loans whose inputs equal another's, other than by chance.

    Args:
        table: The tape.
        input_keys: The columns to compare.
        rows: The indices of the loans in `table`, in canonical order.
        input_hashes: For each of `rows`, the result of `hash_values` for `input_keys`.
        labels: For each of `rows`, 1 for a default and otherwise 0.
        decision_days: For each of `rows`, its decision date. None if the tape has no dates.
    """
    is_redundant = np.zeros(len(rows), dtype=bool)
    if not pl.Series(input_hashes).is_duplicated().any():
        return Copies(is_redundant, np.arange(len(rows)), is_redundant)
    _, pattern_indices, pattern_sizes = np.unique(
        input_hashes, return_inverse=True, return_counts=True
    )
    set_indices = 2 * pattern_indices + labels
    set_sizes = np.bincount(set_indices, minlength=2 * len(pattern_sizes)).reshape(-1, 2)
    is_suspect = _find_improbable_patterns(table, input_keys, rows, pattern_indices, labels)
    is_confirmed_class = _find_copied_classes(set_sizes, is_suspect)
    is_confirmed_set = is_suspect[:, None] & is_confirmed_class & (set_sizes > 1)
    copy_indices = np.flatnonzero(is_confirmed_set.ravel()[set_indices])
    is_redundant[copy_indices] = True
    is_redundant[_choose_originals(copy_indices, set_indices, input_hashes, decision_days)] = False

    is_linked = (is_suspect & (pattern_sizes <= _MAX_UNCONFIRMED_GROUP_SIZE))[pattern_indices]
    is_unconfirmed = is_linked & ~is_confirmed_set.any(axis=1)[pattern_indices]
    if is_unconfirmed.mean() > _MAX_UNCONFIRMED_FRACTION:  # Correlated columns, not copies.
        is_linked &= ~is_unconfirmed
    is_linked[copy_indices] = True
    return Copies(is_redundant, set_indices, is_linked)


def _find_improbable_patterns(
    table: RawTable, input_keys: list[str], rows: Ints, pattern_indices: Ints, labels: Ints
) -> Mask:
    """Mark each repeated pattern of inputs that independent columns would seldom repeat so often.

    A value's frequency is the higher of those among all loans and among loans with the same
    outcome, because equal rows are more common within an outcome.
    """
    sizes = np.bincount(pattern_indices)
    tied_indices = np.flatnonzero(sizes[pattern_indices] > 1)
    class_sizes = np.bincount(labels)[labels[tied_indices]]
    overall_counts = np.full(len(tied_indices), float(len(rows)))
    class_counts = class_sizes.astype(np.float64)
    for key in input_keys:
        frame = pl.DataFrame({"cell": table.get_strings(key).gather(rows), "label": labels})
        frequencies = frame.select(
            overall=pl.len().over("cell"), within=pl.len().over("cell", "label")
        )[tied_indices]
        overall_counts *= frequencies["overall"].to_numpy() / len(rows)
        class_counts *= frequencies["within"].to_numpy() / class_sizes
        if max(overall_counts.max(), class_counts.max()) < 1e-6:
            break
    expected_counts = np.zeros(len(sizes))
    np.maximum.at(
        expected_counts, pattern_indices[tied_indices], np.maximum(overall_counts, class_counts)
    )
    # The Poisson probability that a row has `size - 1` or more equal rows.
    chance_probabilities = gammainc(np.maximum(sizes - 1, 1), expected_counts)
    return np.asarray((sizes > 1) & (chance_probabilities < _MAX_CHANCE_PROBABILITY))


def _find_copied_classes(set_sizes: Ints, is_suspect: Mask) -> Mask:
    """Return, for repaid and for defaulted loans, whether equal rows agree beyond chance.

    Of two different loans, with a rate `p` of one outcome, the odds that both have it against
    their outcomes differing are `p / (2 (1 - p))`. For more loans, the odds are lower.

    Args:
        set_sizes: The number of repaid and of defaulted loans with each pattern of inputs.
        is_suspect: The patterns to count.
    """
    has_class = set_sizes > 0
    # Only one loan of each suspect set counts, so that the rates are those before any copying.
    class_counts = np.where(is_suspect[:, None], has_class, set_sizes).sum(axis=0) + 1
    is_mixed = has_class.all(axis=1)
    mixed_count = np.sum(is_suspect & is_mixed)
    pure_counts = has_class[is_suspect & ~is_mixed].sum(axis=0)
    odds = _OUTCOME_CORRELATION_MARGIN * class_counts / (2 * class_counts[::-1])
    p_values = bdtrc(pure_counts - 1, pure_counts + mixed_count, odds / (1 + odds))
    return np.asarray((pure_counts > 0) & (p_values < _SIGNIFICANCE_LEVEL))


def _choose_originals(
    copy_indices: Ints, set_indices: Ints, input_hashes: Ints, decision_days: Floats | None
) -> Ints:
    """Return one of `copy_indices` from each set.

    It is the earliest, unless a pseudorandom choice gives dates closer to those of other loans.
    Where copies were given random dates, the earliest would move the copied class back in time.
    """
    _, first_indices = np.unique(set_indices[copy_indices], return_index=True)
    earliest = copy_indices[first_indices]
    if decision_days is None or len(copy_indices) in (0, len(set_indices)):
        return earliest
    draws = mix_hashes(input_hashes[copy_indices], decision_days[copy_indices])
    shuffled_indices = copy_indices[np.argsort(draws, kind="stable")]
    _, first_indices = np.unique(set_indices[shuffled_indices], return_index=True)
    mean_day = np.delete(decision_days, copy_indices).mean()
    return min(
        (earliest, shuffled_indices[first_indices]),
        key=lambda indices: abs(decision_days[indices].mean() - mean_day),
    )
