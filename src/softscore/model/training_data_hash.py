"""Recognises the loans that a model was fitted on, in any order, without storing them."""

import hashlib

import numpy as np

from softscore.arrays import Floats, Ints
from softscore.data.tape.credit_files import SegmentRecords
from softscore.data.tape.loans import Loans
from softscore.features.text.utf8_buffer import FNV_OFFSET_BASIS, FNV_PRIME

_SKETCH_SIZE = 4096
_MIN_UNIQUE_FRACTION = 0.99
"""With fewer unique hashes, different loans often look alike, and a match proves nothing."""
_MIN_MATCH_COUNT = 3
"""Fewer matches than this are put down to chance."""


def compute_loan_hashes(loans: Loans, labels: Ints) -> Ints:
    """Hash each loan's fields, text lengths, credit file, date and label, but not its id."""
    columns = [*loans.values.T]
    columns += [texts.str.len_bytes().to_numpy() for texts in loans.texts.values()]
    columns += [_sum_entry_values(records) for records in loans.records.values()]
    if loans.decision_days is not None:
        columns.append(loans.decision_days)
    hashes = np.full(len(loans), FNV_OFFSET_BASIS)
    for column in (*columns, labels):
        # All NaNs get one bit pattern, and adding 0 turns -0.0 into 0.0.
        canonical_values = np.nan_to_num(column.astype(np.float32), nan=-1e38) + np.float32(0)
        hashes = (hashes ^ canonical_values.view(np.uint32)) * FNV_PRIME
        hashes ^= hashes >> np.uint64(29)
    return hashes * FNV_PRIME


def compute_data_hash(loan_hashes: Ints) -> str:
    """Return one SHA-256 digest of all the loans, which does not depend on their order."""
    return hashlib.sha256(np.sort(loan_hashes).tobytes()).hexdigest()


def compute_sketch(loan_hashes: Ints) -> Ints:
    """Return the smallest hashes, which are a uniform sample of the loans (a bottom-k sketch).

    The sketch is empty if many loans share a hash.
    """
    unique_hashes = np.unique(loan_hashes)
    is_informative = len(unique_hashes) > _MIN_UNIQUE_FRACTION * len(loan_hashes)
    sketch_size = _SKETCH_SIZE if is_informative else 0
    return unique_hashes[:sketch_size].copy()


def estimate_overlap_fraction(sketch: Ints, loan_hashes: Ints) -> float:
    """Estimate the fraction of `loan_hashes` that are among the loans that `sketch` samples."""
    if len(sketch) == _SKETCH_SIZE:  # A full sketch says nothing about larger hashes.
        loan_hashes = loan_hashes[loan_hashes <= sketch[-1]]
    is_match = np.isin(loan_hashes, sketch)
    return float(is_match.mean()) if is_match.sum() >= _MIN_MATCH_COUNT else 0.0


def _sum_entry_values(records: SegmentRecords) -> Floats:
    """Return, for each loan, the sum of all the values in its entries of one segment."""
    entry_sums = np.nansum(records.values, axis=1)
    return np.bincount(records.loan_indices, entry_sums, len(records.counts)).astype(np.float64)
