from pathlib import Path

import pytest
from labelled_headers import evaluate_labelled_headers


@pytest.mark.parametrize("number", [1, 2])
def test_few_protected_columns_are_let_in_and_few_inputs_are_dropped(number):
    path = Path(__file__).with_name(f"labelled_headers_{number}.toml")
    column_counts, errors, _ = evaluate_labelled_headers(path)
    assert column_counts.total() >= 300
    assert len(errors["protected"]) < 0.02 * column_counts["protected"], errors["protected"]
    assert len(errors["input"]) < 0.03 * column_counts["input"], errors["input"]
