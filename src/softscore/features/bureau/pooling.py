"""Aggregates the entries of each loan by sum, mean, minimum and maximum."""

import numpy as np
from numba import njit

from softscore.arrays import Floats, Ints

STATISTIC_COUNT = 4
SUM, MEAN, MINIMUM, MAXIMUM = range(STATISTIC_COUNT)


def pool_entries(values: Floats, offsets: Ints) -> Floats:
    """Return an array of shape (loans, `STATISTIC_COUNT`, columns).

    NaN is skipped. Where no value remains, the sum is 0 and the other statistics are NaN.

    Args:
        values: A row for each entry.
        offsets: Loan `i` has the rows `offsets[i]:offsets[i + 1]`.
    """
    return _pool_rows(values, offsets, False)


def pool_leave_one_out(values: Floats, offsets: Ints) -> Floats:
    """Like `pool_entries`, but return for each entry the statistics of its loan's other entries."""
    return _pool_rows(values, offsets, True)


@njit(cache=True, nogil=True)
def _pool_rows(values: Floats, offsets: Ints, leave_one_out: bool) -> Floats:
    loan_count = len(offsets) - 1
    column_count = values.shape[1]
    output_count = len(values) if leave_one_out else loan_count
    pooled = np.full((output_count, STATISTIC_COUNT, column_count), np.nan)
    totals = np.empty(column_count)
    counts = np.empty(column_count)
    lowest = np.empty(column_count)
    second_lowest = np.empty(column_count)
    highest = np.empty(column_count)
    second_highest = np.empty(column_count)
    for loan in range(loan_count):
        totals[:] = 0
        counts[:] = 0
        lowest[:] = np.inf
        second_lowest[:] = np.inf
        highest[:] = -np.inf
        second_highest[:] = -np.inf
        for row in range(offsets[loan], offsets[loan + 1]):
            for column in range(column_count):
                value = values[row, column]
                if np.isnan(value):
                    continue
                totals[column] += value
                counts[column] += 1
                second_lowest[column] = min(second_lowest[column], max(lowest[column], value))
                lowest[column] = min(lowest[column], value)
                second_highest[column] = max(second_highest[column], min(highest[column], value))
                highest[column] = max(highest[column], value)
        first_output = offsets[loan] if leave_one_out else loan
        end_output = offsets[loan + 1] if leave_one_out else loan + 1
        for row in range(first_output, end_output):
            for column in range(column_count):
                omitted = values[row, column] if leave_one_out else np.nan
                total = totals[column]
                count = counts[column]
                if not np.isnan(omitted):
                    total -= omitted
                    count -= 1
                if not count:
                    pooled[row, SUM, column] = 0
                    continue
                low = lowest[column]
                high = highest[column]
                pooled[row, SUM, column] = total
                pooled[row, MEAN, column] = total / count
                pooled[row, MINIMUM, column] = second_lowest[column] if omitted == low else low
                pooled[row, MAXIMUM, column] = second_highest[column] if omitted == high else high
    return pooled
