import numpy as np
import pytest

from softscore.model.reasons.value_format import ValueFormat


@pytest.mark.parametrize(
    ("settings", "value", "expected"),
    [
        ({"unit": "money", "currency": "$"}, 22_000, "$22,000"),
        ({"unit": "money", "currency": "DM"}, -12.5, "-DM 12.50"),
        ({"unit": "money"}, 5833.33, "5,833"),
        ({"unit": "percent"}, 98.5, "98.5%"),
        ({"unit": "months"}, 121.833333, "121.83 months"),
        ({"unit": "months"}, 1, "1 month"),
        ({"unit": "days", "is_negated": True}, -400, "400 days"),
        ({"unit": "flag"}, 0, "no"),
        ({"unit": "code"}, 5, None),
        ({}, 0.00123456, "0.00123"),
        ({}, 19.999, "20"),
    ],
)
def test_format_number(settings, value, expected):
    assert ValueFormat(**settings).format_number(float(np.float32(value))) == expected
