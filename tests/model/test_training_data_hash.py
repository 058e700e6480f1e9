import numpy as np
import pytest

from softscore.data.tape.loans import FieldSpec, Loans
from softscore.model.training_data_hash import (
    compute_data_hash,
    compute_loan_hashes,
    compute_sketch,
    estimate_overlap_fraction,
)


def hash_values(values):
    """Hash loans that have two fields and have all been repaid."""
    fields = tuple(FieldSpec(key=key, name=key, kind="number") for key in "ab")
    loans = Loans(fields, np.asarray(values, dtype=np.float32), {})
    return compute_loan_hashes(loans, np.zeros(len(loans), dtype=np.int64))


def test_data_hash_ignores_row_order_but_not_values():
    data_hash = compute_data_hash(hash_values([[1, np.nan], [0.0, 4]]))
    assert compute_data_hash(hash_values([[-0.0, 4], [1, -np.nan]])) == data_hash
    assert compute_data_hash(hash_values([[1, np.nan], [0.0, 5]])) != data_hash


@pytest.mark.parametrize("training_count", [1000, 20_000], ids=["complete", "sampled"])
def test_estimate_overlap_fraction_finds_share_of_training_loans(training_count):
    loan_hashes = hash_values(np.random.default_rng(0).random((2 * training_count, 2)))
    sketch = compute_sketch(loan_hashes[:training_count])
    assert estimate_overlap_fraction(sketch, loan_hashes[:training_count]) == 1
    assert estimate_overlap_fraction(sketch, loan_hashes) == pytest.approx(0.5, abs=0.02)
    assert estimate_overlap_fraction(sketch, loan_hashes[training_count:]) == 0


def test_sketch_is_empty_if_many_loans_are_identical():
    assert len(compute_sketch(hash_values(np.arange(200).reshape(100, 2) % 10))) == 0
