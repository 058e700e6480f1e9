"""Infers the numbers of a column that are codes, such as -999, and not amounts.

A number is a sentinel if it looks like a code and stands apart from the amounts, or if it is in a
small cluster of frequent values that is far from them. The outcome is not read.
"""

import re

import numpy as np

from softscore.arrays import Floats, Ints
from softscore.data.readers.raw_table import RawTable, cache_by_column
from softscore.data.tape.type_inference import parse_amounts

_ALL_NINES = re.compile(r"9{2,}(?:\.9+)?|-9+(?:\.9+)?")
_CODE = re.compile(r"-?(?:9[5-9]|9{2,}[1-9]|9{2,}\.9*[5-9]|8{2,}|7{2,}|365243)|-[1-9]")
_MAX_CODES_AT_ONE_END = 12
_MIN_FREQUENT_COUNT = 10
_NEIGHBOR_COUNT = 5
_MAX_CLUSTER_SIZE = 24
_MIN_BODY_SIZE = 20
_MIN_BODY_ROW_COUNT = 100
_MAX_LOGARITHM = 30
_MIN_MEAN_CLUSTER_COUNT = 3
_MIN_GAP_FRACTION = 0.4


@cache_by_column
def infer_sentinels(table: RawTable, key: str) -> tuple[float, ...]:
    """Return the numeric sentinel values of the column `key`, in ascending order."""
    return find_sentinels(parse_amounts(table, key))


def find_sentinels(numbers: Floats) -> tuple[float, ...]:
    """Return the sentinel values among `numbers`, in ascending order. NaN is ignored."""
    all_values, all_counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    start = _count_low_codes(all_values, all_counts)
    stop = len(all_values) - _count_high_codes(all_values[start:], all_counts[start:])
    for _ in range(2):  # A cluster at one end widens the range that the other end is compared to.
        start = max(start, _count_cluster_values(all_values[:stop], all_counts[:stop]))
        high_count = _count_cluster_values(-all_values[start:][::-1], all_counts[start:][::-1])
        stop = min(stop, len(all_values) - high_count)
    values = all_values[start:stop]
    counts = all_counts[start:stop]
    sentinels = {*all_values[:start].tolist(), *all_values[stop:].tolist()}
    if len(values) > 2 * _NEIGHBOR_COUNT:
        sentinels.update(_find_spikes(values, counts), _find_isolated_extremes(values, counts))
    return tuple(sorted(sentinels))


def _count_cluster_values(values: Floats, counts: Ints) -> int:
    """Return how many of the lowest of the sorted unique `values` form a distant cluster.

    The gap above the cluster must exceed the range of the body, which is the remaining values. A
    smaller gap suffices below a positive body, such as scores of 300 to 900, because no long tail
    fits between that body and zero.
    """
    min_row_count = max(_MIN_FREQUENT_COUNT, 0.005 * counts.sum())
    max_size = min(_MAX_CLUSTER_SIZE, len(values) - _MIN_BODY_SIZE, len(values) // 3)
    for size in range(max_size, 0, -1):
        cluster, body = values[:size], values[size:]
        if body[0] > 0:
            min_gap = _MIN_GAP_FRACTION * (body[int(0.98 * len(body))] - body[0])
        else:
            min_gap = body[-1] - body[0]
        if body[0] - cluster[-1] <= min_gap or counts[size:].sum() < _MIN_BODY_ROW_COUNT:
            continue
        is_frequent = counts[:size].sum() >= max(min_row_count, _MIN_MEAN_CLUSTER_COUNT * size)
        if is_frequent and _are_possible_codes(cluster, body):
            return size
    return 0


def _are_possible_codes(cluster: Floats, body: Floats) -> bool:
    """Return whether `cluster` has only integers, and is not a series such as 100, 200 and 500.

    A zero beside a `body` of small fractions is a rate, or the logarithm of an amount plus one.
    """
    if not cluster.any() and np.abs(body).max() < _MAX_LOGARITHM and (body % 1).any():
        return False
    if (cluster % 1).any():
        return False
    nonzero_values = cluster[cluster != 0].clip(-1e18, 1e18).astype(np.int64)
    return bool(len(nonzero_values) < 2 or np.gcd.reduce(nonzero_values) < 5)


def _count_low_codes(values: Floats, counts: Ints) -> int:
    """Return how many of the lowest of the sorted unique `values` are sentinels."""
    for code_count in range(_count_leading_codes(values), 0, -1):
        codes = values[:code_count]
        amounts = values[code_count:]
        if codes[-1] >= min(2 * amounts[0], 0) or _is_on_grid(codes, amounts):
            continue
        is_frequent = counts[:code_count].sum() >= _MIN_FREQUENT_COUNT
        if code_count == 1 and codes[0] == -1:
            is_sentinel = len(amounts) > 2  # Otherwise it is a scale such as -1, 0, 1.
        elif codes[-2:].tolist() == [-2, -1]:
            is_sentinel = _is_run_of_codes(values, counts, code_count)
        else:
            is_sentinel = bool(is_frequent or any(map(_is_all_nines, codes)))
        if is_sentinel:
            return code_count
    return 0


def _is_run_of_codes(values: Floats, counts: Ints, code_count: int) -> bool:
    """Return whether the lowest values, which end in -2 and -1, do not continue a scale.

    They continue a short scale, such as a payment status, and a smooth one, such as days early.
    """
    is_near_zero = (values > 0) & (values <= _NEIGHBOR_COUNT)
    if values[code_count] > _NEIGHBOR_COUNT:
        return True
    if len(values) - code_count < 20:
        return False
    mean_count_near_zero = counts[is_near_zero].sum() / _NEIGHBOR_COUNT
    return bool(counts[:code_count].max() >= max(_MIN_FREQUENT_COUNT, 3 * mean_count_near_zero))


def _count_high_codes(values: Floats, counts: Ints) -> int:
    """Return how many of the highest of the sorted unique `values` are sentinels."""
    for code_count in range(_count_leading_codes(values[::-1]), 0, -1):
        codes = values[-code_count:]
        amounts = values[:-code_count]
        if codes[0] <= 0 or _is_on_grid(codes, amounts):
            continue
        min_ratio = 1.5 if any(map(_is_all_nines, codes)) else 2
        if codes[0] > min_ratio * amounts[-1] or _is_beyond_gap(values, counts, code_count):
            return code_count
    return 0


def _is_beyond_gap(values: Floats, counts: Ints, code_count: int) -> bool:
    """Return whether the highest `code_count` values, which are near the amounts, stand apart.

    They must follow a wide gap and be repeated, or follow a narrow gap and be frequent.
    """
    tail_length = 2 * _NEIGHBOR_COUNT
    if len(values) <= code_count + tail_length or not any(map(_is_all_nines, values[-code_count:])):
        return False
    tail = slice(-code_count - tail_length, -code_count)
    gap_steps = (values[-code_count] - values[tail][-1]) / np.median(np.diff(values[tail]))
    row_count = counts[-code_count:].sum()
    is_frequent = row_count >= max(_MIN_FREQUENT_COUNT, 3 * counts[tail].max())
    return bool((gap_steps >= 20 and row_count >= 3) or (gap_steps >= 5 and is_frequent))


def _count_leading_codes(values: Floats) -> int:
    """Return how many of the first `values` look like codes, leaving at least two amounts."""
    candidates = values[:-2][:_MAX_CODES_AT_ONE_END].tolist()
    non_code_indices = (
        index for index, value in enumerate(candidates) if not _CODE.fullmatch(f"{value:.15g}")
    )
    return next(non_code_indices, len(candidates))


def _is_on_grid(codes: Floats, amounts: Floats) -> bool:
    """Return whether `codes` fit the steps of `amounts`: terms of 12 to 96, or prices to 999."""
    if np.mean(amounts % 100 == 99) > 0.5:
        return True
    if any(map(_is_all_nines, codes)) or (amounts % 1).any():
        return False
    return bool(np.gcd.reduce(np.r_[codes, amounts].clip(-1e18, 1e18).astype(np.int64)) > 1)


def _find_spikes(values: Floats, counts: Ints) -> list[float]:
    """Return the numbers such as 999 among the amounts that are far more frequent than those near.

    A loan amount of 9,999 is not one, because 10,000 is frequent too.
    """
    is_frequent = counts >= max(_MIN_FREQUENT_COUNT, 0.005 * counts.sum())
    spikes = []
    for index in np.flatnonzero(is_frequent[:-1] & (np.abs(values[:-1]) >= 99)).tolist():
        if not _is_all_nines(values[index]):
            continue
        window = slice(max(index - _NEIGHBOR_COUNT, 0), index + _NEIGHBOR_COUNT + 1)
        if counts[index] >= 10 * counts[window][values[window] != values[index]].max():
            spikes.append(float(values[index]))
    # Prices such as 999, 1,499 and 1,999 are all spikes.
    other_values = values[is_frequent & ~np.isin(values, spikes)]
    has_prices = np.count_nonzero((other_values > 100) & (other_values % 100 == 99)) > 1
    return [] if has_prices else spikes


def _find_isolated_extremes(values: Floats, counts: Ints) -> list[float]:
    """Return a frequent minimum or maximum that is further from the others than they are wide."""
    min_count = max(_MIN_FREQUENT_COUNT, 0.005 * counts.sum())
    extremes = []
    for index, others in ((0, values[1:]), (-1, values[:-1])):
        is_frequent = counts[index] >= min_count and values[index] != 0
        if is_frequent and np.abs(others - values[index]).min() > np.ptp(others):
            extremes.append(float(values[index]))
    return extremes


def _is_all_nines(value: float) -> bool:
    return bool(_ALL_NINES.fullmatch(f"{value:.15g}"))
