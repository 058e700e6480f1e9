"""Infers whether a column of plain numbers holds dates, and in which format."""

import datetime as dt
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, get_args

import numpy as np

from softscore.arrays import Floats, Mask
from softscore.data.lexicon import has_header_tag, match_header
from softscore.data.readers.cell_vocabulary import load_cell_vocabulary
from softscore.data.readers.date_decoding import DateFormat, decode_numeric_date
from softscore.data.readers.raw_table import RawTable, cache_by_column
from softscore.data.tape.cell_summary import (
    MIN_PARSABLE_FRACTION,
    cast_plain_numbers,
    has_formatted_dates,
    summarize_cells,
)
from softscore.data.tape.column_names import get_descriptive_name
from softscore.errors import Option, SoftscoreError, format_value

_COUNT_FORMATS = ("excel", "sas", "unix")
_YEAR_FIRST_FORMATS: tuple[DateFormat, ...] = ("yyyymm", "yyyymmdd", "yymmdd")
_PLACEHOLDERS = (0, 999_999, 99_991_231, 99_999_999)
_QUANTILES = np.linspace(0, 1, 201)
_MIN_DAY_COUNT = 1000
_MIN_UNIQUE_DIGIT_DATES = 5
_MIN_UNIQUE_DATES_WITHOUT_HEADER = 12


class _DateLimits(NamedTuple):
    """Where one kind of date lies, in years.

    Attributes:
        first_year: The earliest year.
        max_years_ahead: How far after today the latest date may be.
        offset_range: How far after the tape's other dates the median may be.
    """

    first_year: int
    max_years_ahead: int
    offset_range: tuple[int, int]


_LIMITS_BY_CONCEPT = {
    "decision_date": _DateLimits(1969, 1, (-10, 25)),
    "birth_date": _DateLimits(1900, -10, (-75, -16)),
    "maturity_date": _DateLimits(1969, 50, (0, 40)),
}
_DEFAULT_LIMITS = _DateLimits(1915, 50, (-30, 10))


@dataclass(frozen=True)
class _Reading:
    """The dates that one format gives for a column's quantiles, as fractional years."""

    date_format: DateFormat
    valid_count: int
    low: float
    median: float
    high: float


def is_numeric_date(table: RawTable, key: str) -> bool:
    """Return whether the column `key`, which is of plain numbers, holds dates.

    A day count needs a header that names a date. Digits such as `20190305` are evidence enough.
    """
    if key in table.date_formats:
        return True
    header = get_descriptive_name(table, key)
    match = match_header(header)
    value_type = match.concept.value_type if match.concept and not match.is_tentative else None
    if value_type in ("number", "count"):
        return False
    if _has_year_first_digits(table, key):
        return True
    vocabulary = load_cell_vocabulary()
    has_date_header = value_type == "date" or has_header_tag("date", header)
    has_date_suffix = len(match.words) > 1 and match.words[-1] in vocabulary.date_suffixes
    if not (has_date_header or has_date_suffix) or vocabulary.quantity_words & set(match.words):
        return False
    numbers = _get_quantiles(table, key)
    is_round_amount = len(numbers) and np.mean(numbers % 50 == 0) > 0.5 and numbers.max() < 1e8
    if not len(numbers) or is_round_amount:
        return False
    # A duration starts near zero. So does a SAS count, but only for the birth dates around 1960.
    is_birth_date = match.concept is not None and match.concept.name == "birth_date"
    typical_size = np.quantile(np.abs(numbers), 0.5 if is_birth_date else 0.05)
    if typical_size < _MIN_DAY_COUNT or np.mean(_is_year(numbers)) > 0.5:
        return False
    # Long whole numbers under a date's header are dates in an unknown format, which is an error.
    is_long = summarize_cells(table, key).is_integer and bool(np.median(numbers) >= 10_000)
    return bool(_list_readings(table, key)) or (has_date_header and is_long)


def infer_date_format(table: RawTable, key: str) -> DateFormat | None:
    """Return the format of the date column `key`, or None if its cells are not plain numbers.

    Raises:
        SoftscoreError: Several formats are plausible, or none is.
    """
    if key in table.date_formats:
        return table.date_formats[key]
    if not summarize_cells(table, key).is_plain or not len(_get_quantiles(table, key)):
        return None
    readings = _list_readings(table, key)
    if len(readings) == 1:
        return readings[0].date_format
    for is_supported in _list_tie_breakers(table, key) if readings else ():
        supported_readings = list(filter(is_supported, readings))
        if len(supported_readings) == 1:
            return supported_readings[0].date_format
    raise _make_format_error(table, key, readings)


@cache_by_column
def _get_quantiles(table: RawTable, key: str) -> Floats:
    """Return 201 quantiles of the column's plain numbers, or none if all are placeholders."""
    numbers = cast_plain_numbers(table, key)
    numbers = numbers[np.isfinite(numbers) & ~np.isin(numbers, _PLACEHOLDERS)]
    return np.quantile(numbers, _QUANTILES, method="nearest") if len(numbers) else numbers


def _has_year_first_digits(table: RawTable, key: str) -> bool:
    """Return whether many different numbers are all valid dates, which can't be chance."""
    summary = summarize_cells(table, key)
    if not summary.is_integer or summary.minimum < 0 or summary.maximum < 100_000:
        return False
    numbers = np.unique(_get_quantiles(table, key))
    if len(numbers) < _MIN_UNIQUE_DATES_WITHOUT_HEADER:
        return False
    for date_format in _YEAR_FIRST_FORMATS:
        with suppress(ValueError):
            if all(1900 <= _decode_year(number, date_format) < 2100 for number in numbers):
                return True
    return False


@cache_by_column
def _list_readings(table: RawTable, key: str) -> list[_Reading]:
    """Return the plausible readings of the column `key`, judged by itself."""
    numbers = _get_quantiles(table, key)
    limits = _get_limits(table, key)
    last_year = _to_year(dt.date.today()) + limits.max_years_ahead
    readings = [
        reading
        for date_format in get_args(DateFormat)
        if (reading := _decode_quantiles(numbers, date_format))
        and limits.first_year <= reading.low <= reading.high <= last_year
    ]
    count_readings = [reading for reading in readings if reading.date_format in _COUNT_FORMATS]
    digit_readings = [reading for reading in readings if reading not in count_readings]
    # Any number is a valid count, whereas digits are seldom a valid date by chance.
    has_few_dates = len(np.unique(numbers)) < _MIN_UNIQUE_DIGIT_DATES
    if not digit_readings or (count_readings and has_few_dates):
        return count_readings
    max_valid_count = max(reading.valid_count for reading in digit_readings)
    readings = [reading for reading in digit_readings if reading.valid_count == max_valid_count]
    if readings[0].date_format.startswith("yyyy"):
        return readings[:1]
    # Days that are misread as years spread over decades.
    min_span = min(reading.high - reading.low for reading in readings)
    return [reading for reading in readings if reading.high - reading.low <= 2 * min_span + 1]


def _decode_quantiles(numbers: Floats, date_format: DateFormat) -> _Reading | None:
    """Return the reading of `numbers` in `date_format`, or None if too many are invalid."""
    if date_format in ("ddmmyy", "mmddyy") and numbers.max(initial=0) < 100_000:
        return None
    years = []
    for number in numbers.tolist():
        with suppress(ValueError, OverflowError):
            years.append(_decode_year(number, date_format))
    if len(years) <= MIN_PARSABLE_FRACTION * len(numbers):
        return None
    low, median, high = np.quantile(years, [0.02, 0.5, 0.98]).tolist()
    return _Reading(date_format, len(years), low, median, high)


def _list_tie_breakers(table: RawTable, key: str) -> list[Callable[[_Reading], bool]]:
    """Return tests of a reading of the column `key`, with the strongest evidence first."""
    evidence = _collect_evidence(table)
    numbers = cast_plain_numbers(table, key)
    rows = np.flatnonzero(np.isfinite(numbers) & ~np.isin(numbers, _PLACEHOLDERS))
    min_offset, max_offset = _get_limits(table, key).offset_range
    this_year = _to_year(dt.date.today())

    def matches_year_column(reading: _Reading) -> bool:
        """Compare the median with each column of years, such as a fiscal year, that follows it."""
        for year_key in evidence.year_keys:
            years = np.nan_to_num(cast_plain_numbers(table, year_key)[rows])
            is_close = abs(np.median(years) + 0.5 - reading.median) <= 1.5
            if is_close and np.ptp(years) and np.corrcoef(years, numbers[rows])[0, 1] > 0.8:
                return True
        return False

    return [
        matches_year_column,
        lambda reading: reading.date_format in evidence.formats,
        lambda reading: min_offset <= reading.median - evidence.latest_year <= max_offset,
        lambda reading: reading.median >= 1985 and reading.high <= this_year + 5,
        lambda reading: min_offset <= reading.median - this_year <= max_offset < 0,
    ]


class _TapeEvidence(NamedTuple):
    """What the columns that are not in doubt say about a tape's dates.

    Attributes:
        formats: The formats of its numeric dates.
        latest_year: The latest median of a date column that is not in the future, or NaN.
        year_keys: Its columns of years.
    """

    formats: set[DateFormat]
    latest_year: float
    year_keys: list[str]


def _collect_evidence(table: RawTable) -> _TapeEvidence:
    formats = set(table.date_formats.values())
    median_years = []
    year_keys = []
    for key, column in table.columns.items():
        if column.dtype.is_nested():
            continue
        summary = summarize_cells(table, key)
        if key in table.date_formats or has_formatted_dates(summary):
            with suppress(SoftscoreError):  # The column's own parsing reports the error.
                days = table.parse_dates(key)
                median_years.append(1970 + float(np.median(days[~np.isnan(days)])) / 365.25)
        elif summary.is_plain and _is_year(np.array([summary.minimum, summary.maximum])).all():
            year_keys.append(key)
        elif summary.is_plain and is_numeric_date(table, key):
            readings = _list_readings(table, key)
            if len(readings) == 1:
                formats.add(readings[0].date_format)
                median_years.append(readings[0].median)
    past_years = [year for year in median_years if year <= _to_year(dt.date.today())]
    return _TapeEvidence(formats, max(past_years, default=np.nan), year_keys)


def _make_format_error(table: RawTable, key: str, readings: list[_Reading]) -> SoftscoreError:
    header = table.headers[key]
    number = float(np.median(_get_quantiles(table, key)))
    subject = f"Column {format_value(header)} holds dates as numbers, such as {number:.13g},"
    if not readings:
        option = Option("date_format", f"{header}=FORMAT")
        return SoftscoreError(
            f"{subject} but no known format gives plausible dates.",
            header,
            t"Write them as YYYY-MM-DD, or pass {option} with one of "
            t"{', '.join(get_args(DateFormat))}. If they are not dates, rename the column.",
        )
    alternatives = " or ".join(
        f"{reading.low // 1:.0f} to {reading.high // 1:.0f} as {reading.date_format}"
        for reading in readings
    )
    first_option = Option("date_format", f"{header}={readings[0].date_format}")
    second_option = Option("date_format", f"{header}={readings[1].date_format}")
    return SoftscoreError(
        f"{subject} which could be from {alternatives}.",
        header,
        t"Pass {first_option} or {second_option}.",
    )


def _get_limits(table: RawTable, key: str) -> _DateLimits:
    concept = match_header(get_descriptive_name(table, key)).concept
    return _LIMITS_BY_CONCEPT.get(concept.name if concept else "", _DEFAULT_LIMITS)


def _is_year(numbers: Floats) -> Mask:
    return (numbers >= 1900) & (numbers <= 2100) & (np.floor(numbers) == numbers)


def _decode_year(number: float, date_format: DateFormat) -> float:
    return _to_year(decode_numeric_date(number, date_format))


def _to_year(date: dt.date) -> float:
    return date.year + (date.month - 0.5) / 12
