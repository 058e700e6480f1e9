import numpy as np
import pytest

from softscore.signals.field_shapes import find_monotone_trend

POSITIONS = np.linspace(0, 1, 50)


@pytest.mark.parametrize(
    ("rates", "expected"),
    [
        pytest.param(0.1 + 0.1 * POSITIONS, 1, id="rising"),
        pytest.param(0.3 - 0.2 * (POSITIONS > 0.2), -1, id="step"),
        pytest.param(0.1 + 0.6 * (POSITIONS - 0.35) ** 2, 0, id="u-shaped"),
        pytest.param(0.1 + 0.005 * POSITIONS, 0, id="insignificant"),
        pytest.param(0 * POSITIONS, 0, id="no-defaults"),
    ],
)
def test_find_monotone_trend(rates, expected):
    loan_counts = np.full(len(rates), 400.0)
    assert find_monotone_trend(loan_counts, loan_counts * rates) == expected
