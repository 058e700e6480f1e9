"""Parses the column of sample weights."""

import numpy as np

from softscore.arrays import Floats
from softscore.data.readers.raw_table import RawTable


def parse_sample_weights(table: RawTable, key: str | None) -> Floats | None:
    """Return the weight of each row, or None if `table` has no column `key` or all are equal.

    Raises:
        SoftscoreError: A weight is missing, zero or negative.
    """
    if key is None or key not in table.columns:
        return None
    weights = table.parse_numbers(key)
    is_invalid = ~(weights > 0)
    if is_invalid.any():
        problem = "is not a sample weight. Every loan with an outcome needs one above zero"
        raise table.make_cell_error(key, int(is_invalid.argmax()), problem)
    return weights if np.ptp(weights) else None
