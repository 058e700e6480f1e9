import numpy as np
import polars as pl
import pytest

from softscore.data.tape.type_inference import infer_column_type, is_serial_number, sample_cells

RNG = np.random.default_rng(0)
SMALL_CODES = RNG.integers(1, 9, 400)


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("purpose", SMALL_CODES, "category"),
        ("housing_type", SMALL_CODES, "category"),
        ("NAICS", RNG.choice(RNG.integers(111_110, 928_120, 90), 400), "category"),
        ("number_of_products", SMALL_CODES, "number"),
        ("inquiries", SMALL_CODES, "number"),
        ("risk_grade", SMALL_CODES, "number"),
        ("x1", SMALL_CODES, "number"),
        ("housing", RNG.integers(2, 40, 400) * 50, "number"),
        ("product", RNG.lognormal(7, 1, 400).astype(int), "number"),
        ("x1", [f"Rp{amount}00" for amount in range(400)], "number"),
        ("x1", [f"RM{serial}" for serial in range(10_000, 10_400)], "identifier"),
        ("x1", [f"{amount},25" for amount in range(400)], "number"),
        ("x1", ["3 months", "2 years"] * 200, "category"),
        ("x1", ["05MAR2019", "2019年3月6日"] * 200, "date"),
    ],
)
def test_infer_column_type(load_table, header, cells, expected):
    assert infer_column_type(load_table(pl.DataFrame({header: cells})), header.lower()) == expected


def test_sample_cells_is_independent_of_row_order(load_table):
    frame = pl.DataFrame({"code": [f"a{index % 7}" for index in range(7 * 5000 - 1)]})
    sample = sample_cells(load_table(frame), "code")
    assert len(set(sample)) == 7
    assert sample == sample_cells(
        load_table(frame.sample(fraction=1, shuffle=True, seed=0)), "code"
    )


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.arange(500), True),
        (301_000_000 + RNG.choice(900_000, 500, replace=False), True),
        (RNG.integers(10**9, 10**10, 500), True),
        (RNG.lognormal(19, 0.5, 500).round(), False),
        (RNG.lognormal(23, 0.1, 500).round(-3), False),
    ],
)
def test_is_serial_number_is_independent_of_row_order(values, expected):
    for ordered_values in (np.sort(values), RNG.permutation(values)):
        assert is_serial_number(ordered_values.astype(np.float64), None) is expected


def test_is_serial_number_finds_sparse_ids_that_rise_with_date():
    values = np.cumsum(RNG.integers(1, 100, 500)).astype(np.float64)
    assert is_serial_number(values, np.arange(500.0) // 50)
    assert not is_serial_number(values, RNG.permutation(500) // 50.0)
