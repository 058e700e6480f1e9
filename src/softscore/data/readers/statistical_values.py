"""Converts the stored values of SAS, SPSS and Stata to text: dates, value labels and numbers."""

import datetime as dt
import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import polars as pl

_EPOCHS = {"sas": dt.date(1960, 1, 1), "spss": dt.date(1582, 10, 14), "stata": dt.date(1960, 1, 1)}
_SECONDS_PER_DAY = 86_400
# Each entry has a package, a pattern of its display formats, and the stored units in one day.
_DATE_FORMATS = (
    (
        "sas",
        r"(DATETIME|DATEAMPM|MDYAMPM|DT[A-Z]+|NLDATM[A-Z]*|(E|B|IS)8601D[TNXZ])[\d.]*",
        _SECONDS_PER_DAY,
    ),
    (
        "sas",
        r"(DATE|DAY|DOWNAME|JULDAY|JULIAN|MONNAME|MONTH|MONYY|QTRR?|YEAR|YYMON|WEEKDAT[EX]|WEEKDAY"
        r"|WEEK[UVW]|WORDDAT[EX]|NLDATE[A-Z]*|EURDF(DD|DE|MY|WDX|WKX)|(E|B|IS)8601DA"
        r"|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?)[\d.]*",
        1,
    ),
    ("spss", r"([AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR)[\d.]*", _SECONDS_PER_DAY),
    ("stata", r"%-?t?d.*", 1),
    ("stata", r"%-?tc.*", 1000 * _SECONDS_PER_DAY),
)
_STATA_PERIOD_FORMAT = re.compile(r"%-?t([wmqh])")
_PERIODS_PER_YEAR = {"w": 52, "m": 12, "q": 4, "h": 2}
_MAX_DAY_OFFSET = 3_000_000
_MAX_EXACT_INTEGER = 2**53
_SENTINEL_CODE = re.compile(r"-\d+|9+[5-9]")


@dataclass(frozen=True)
class Variable:
    """A column's metadata.

    Attributes:
        name: Its header.
        package: "sas", "spss" or "stata".
        display_format: Its format in that package, which alone shows that a number is a date.
        storage_type: ReadStat's name for its type, such as "string", "float" or "double".
        value_labels: The label of each code that is not declared as missing.
        label: Its description, if it has one.
    """

    name: str
    package: str
    display_format: str
    storage_type: str
    value_labels: dict[Any, str]
    label: str | None = None


def select_value_labels(column: pl.Series, variable: Variable) -> dict[Any, str]:
    """Return the labels of `variable` if they name categories, or none if it is a quantity.

    A quantity may label a few values, such as `0 = none` and `999 = refused`. The labels alone
    decide where they can, so that files with the same metadata are read alike. The values of
    `column` decide only for a lone label of 1, or for two labels whose codes are not adjacent.
    """
    if variable.storage_type == "string":
        return variable.value_labels
    labels = {
        code: label for code, label in variable.value_labels.items() if not isinstance(code, str)
    }
    codes = sorted(code for code in labels if not _SENTINEL_CODE.fullmatch(f"{code:.0f}"))
    if len(codes) > 2 or any(high - low == 1 for low, high in pairwise(codes)):
        return labels
    if not labels:
        return {}
    values = set(column.drop_nulls().unique())
    is_fully_labelled = len(values) > 1 and values <= labels.keys() and bool(values & set(codes))
    is_flag = codes == [1] and values - labels.keys() <= {0, 2}
    return labels if is_fully_labelled or is_flag else {}


def format_column(column: pl.Series, variable: Variable, labels: dict[Any, str]) -> pl.Series:
    """Return the stored values in `column` as text, with each code in `labels` as its label."""
    if variable.storage_type == "string":
        return column.cast(pl.String).replace(labels | {"": None})
    numbers = column.cast(pl.Float64).fill_nan(None)
    texts = _format_numbers(numbers, variable.storage_type)
    dates = _convert_dates(numbers, variable)
    if dates is not None:
        return dates.cast(pl.String).fill_null(texts)
    if not labels:
        return texts
    labels_by_number = {float(code): label for code, label in labels.items()}
    return numbers.replace_strict(labels_by_number, default=texts, return_dtype=pl.String)


def _format_numbers(numbers: pl.Series, storage_type: str) -> pl.Series:
    """Return the shortest text for each number, so that an id is `7` and not `7.0`."""
    is_integer = (numbers == numbers.floor()) & (numbers.abs() <= _MAX_EXACT_INTEGER)
    decimals = numbers.cast(pl.Float32 if storage_type == "float" else pl.Float64).cast(pl.String)
    integers = numbers.cast(pl.Int64, strict=False).cast(pl.String)
    return integers.zip_with(is_integer.fill_null(False), decimals)


def _convert_dates(numbers: pl.Series, variable: Variable) -> pl.Series | None:
    """Return `numbers` as dates, or None if the display format of `variable` is not a date's."""
    if period_match := _STATA_PERIOD_FORMAT.match(variable.display_format):
        return _convert_stata_periods(numbers, period_match[1])
    for package, pattern, units_per_day in _DATE_FORMATS:
        if package == variable.package and re.fullmatch(pattern, variable.display_format, re.I):
            days = numbers // units_per_day + (_EPOCHS[package] - dt.date(1970, 1, 1)).days
            days = days.set((days.abs() > _MAX_DAY_OFFSET).fill_null(False), None)
            return days.cast(pl.Int32).cast(pl.Date)
    return None


def _convert_stata_periods(numbers: pl.Series, unit: str) -> pl.Series:
    """Return the first day of each week, month, quarter or half-year, counted from 1960."""
    periods_per_year = _PERIODS_PER_YEAR[unit]
    periods = pl.lit(numbers.cast(pl.Int16, strict=False)).cast(pl.Int32)
    years = 1960 + periods // periods_per_year
    period_in_year = periods % periods_per_year
    if unit == "w":
        dates = pl.date(years, 1, 1) + pl.duration(weeks=period_in_year)
    else:
        dates = pl.date(years, 1 + period_in_year * (12 // periods_per_year), 1)
    return pl.select(dates).to_series()
