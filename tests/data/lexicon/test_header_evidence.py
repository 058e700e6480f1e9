import numpy as np
import polars as pl
import pytest

from softscore.data.inference.columns import Column
from softscore.data.inference.header_evidence import find_role_by_header
from softscore.data.inference.value_evidence import find_role_by_values
from softscore.data.readers.cell_parsing import ParseOptions
from softscore.data.readers.raw_table import to_column_key
from softscore.data.tape.loading import read_tape


def make_column(header, values):
    frame = pl.DataFrame({header: np.resize(values, 200), "bad": np.resize([0, 0, 1], 200)})
    return Column(read_tape(frame, ParseOptions()).table, to_column_key(header))


@pytest.mark.parametrize(
    ("header", "values", "expected_role"),
    [
        ("CAT", [45.5, 120.3, 180.9, 210.1], "price"),
        ("CAT", [1, 2, 3, 4], None),
        ("TIN", [5.95, 7.5, 9.25], "price"),
        ("colour", ["white", "black", "white", "black", "silver"], None),
        ("colour", ["white", "black", "asian"], "protected"),
    ],
)
def test_values_decide_role_of_tentative_header(header, values, expected_role):
    column = make_column(header, values)
    finding = find_role_by_header(column) or find_role_by_values(column)
    assert (finding and finding.role) == expected_role
