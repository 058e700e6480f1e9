import numpy as np
import pytest

from softscore.data.tape.loans import FieldSpec, Loans


def _make_loans(values, category_indices=()):
    fields = []
    for field_index in range(values.shape[1]):
        key = str(field_index)
        if field_index in category_indices:
            fields.append(FieldSpec(key=key, name=key, kind="category", levels=tuple("abcd")))
        else:
            fields.append(FieldSpec(key=key, name=key, kind="number"))
    return Loans(tuple(fields), values.astype(np.float32), {})


@pytest.fixture(scope="session")
def make_loans():
    """Return a function that makes loans from a matrix, and the indices of its category columns."""
    return _make_loans


@pytest.fixture(scope="session")
def mixed_sample():
    """120 loans and their events, with three numbers, three categories and 8% missing values.

    The numbers have few enough distinct values that each value gets its own bin.
    """
    rng = np.random.default_rng(0)
    numbers = rng.integers(0, [100, 40, 9], (120, 3)) ** [1, 2, 1]
    levels = np.column_stack(
        [numbers[:, 0] // 30, rng.integers(0, 2, 120), rng.integers(0, 3, 120)]
    )
    values = np.hstack([numbers, levels]).astype(float)
    events = (rng.random(120) < 0.15 + 0.15 * levels[:, 0]).astype(np.int8)
    values[rng.random(values.shape) < 0.08] = np.nan
    return _make_loans(values, (3, 4, 5)), events


@pytest.fixture(scope="session")
def gaussian_sample():
    """460 loans and their events, with four normal fields. Field 0 above 0.5 is risky."""
    rng = np.random.default_rng(1)
    values = rng.normal(size=(460, 4))
    default_rates = np.where(values[:, 0] > 0.5, 0.6, 0.1)
    events = (rng.random(460) < default_rates).astype(np.int8)
    return _make_loans(values), events
