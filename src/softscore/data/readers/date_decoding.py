"""Converts the normalized text of a date, or a number in a known format, to a `datetime.date`.

The functions raise `ValueError`, `KeyError` or `OverflowError` for an invalid date.
"""

import calendar
import datetime as dt
import math
import re
from typing import Literal

from softscore.data.readers.cell_vocabulary import load_cell_vocabulary

DateFormat = Literal[
    "excel", "sas", "unix", "yyyymm", "yyyymmdd", "ddmmyyyy", "mmddyyyy", "yymmdd", "ddmmyy",
    "mmddyy",
]  # fmt: skip
"""How a plain number encodes a date."""

EPOCH = dt.date(1970, 1, 1)
TIME_OF_DAY_PATTERN = (
    r"[ tT]\d{1,2}:\d\d[\d:.]* ?(?:[aApP][mM])? ?(?:[zZ]|utc|UTC|[-+]\d\d:?\d\d)?$"
)

_EXCEL_EPOCH = dt.date(1899, 12, 30)
_SAS_EPOCH = dt.date(1960, 1, 1)
_MAX_DAY_COUNT = 80_000
_SECONDS_PER_DAY = 86_400
_MIN_SECOND_COUNT = 1e8
_MIN_MILLISECOND_COUNT = 1e11

_TIME_OF_DAY = re.compile(TIME_OF_DAY_PATTERN)
_REWRITE_RULES = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        # 2019年3月5日, and Stata's 2019m3.
        (r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(?:(\d\d?) ?[日号일]?)?", r"\1 \2 \3"),
        (r"(\d{4})m(\d\d?)", r"\1 \2"),
        # ngày 5 tháng 3 năm 2019
        (
            r"(?:ngày )?(?:(\d\d?) )?(?:tháng|thang|thg) ?(\d\d?)(?: năm |[-/, ]+)(\d{4})",
            r"\3 \2 \1",
        ),
        # SAS's 05MAR2019, 05MAR19:10:30:00 and MAR2019.
        (r"(\d\d?)?([a-z]{3})(\d\d|\d{4})(?::[\d:.]+)?", r"\1 \2 \3"),
    )
)
_ORDINAL_DAY = re.compile(r"(?<=\d)(?=[a-z]{1,2}\b)")


def split_date(text: str) -> list[str]:
    """Split `text` into its numbers and its month name, without its time of day."""
    text = _TIME_OF_DAY.sub("", text)
    if re.fullmatch(r"\d{5,8}[.,]\d+", text):  # In an Excel serial, the fraction is the time.
        return re.split("[.,]", text)[:1]
    for pattern, replacement in _REWRITE_RULES:
        if match := pattern.fullmatch(text):
            return match.expand(replacement).split()
    parts = re.split(r"[-/., ]+", _ORDINAL_DAY.sub(" ", text).strip("."))
    if len(parts) < 4:
        return parts
    return [part for part in parts if part not in load_cell_vocabulary().date_fillers]


def build_date(parts: list[str], day_first: bool) -> dt.date:
    """Return the date of `parts`, which `split_date` gave. `day_first` orders two numbers."""
    vocabulary = load_cell_vocabulary()
    numbers = [part for part in parts if not part.isalpha()]
    words = [part for part in parts if part.isalpha()]
    if len(words) > 1:  # marzo de 2019
        words = [word for word in words if word not in vocabulary.date_fillers]
    match numbers, [vocabulary.month_numbers[word] for word in words]:
        case [serial], [] if len(serial) == 5:
            return decode_numeric_date(int(serial), "excel")
        case [digits], [] if len(digits) in (6, 8):
            return decode_numeric_date(int(digits), "yyyymm" if len(digits) == 6 else "yyyymmdd")
        case [year], [month_number]:
            return _get_last_day(_expand_year(year), month_number)
        case [first, second], [] if 4 in (len(first), len(second)):
            month, year = sorted(numbers, key=len)
            return _get_last_day(int(year), int(month))
        case [year, day], [month_number] if len(year) == 4:
            return dt.date(int(year), month_number, int(day))
        case [day, year], [month_number]:
            return dt.date(_expand_year(year), month_number, int(day))
        case [year, month, day], [] if len(year) == 4:
            return dt.date(int(year), int(month), int(day))
        case [day, month, year], [] if day_first:
            return dt.date(_expand_year(year), int(month), int(day))
        case [month, day, year], []:
            return dt.date(_expand_year(year), int(month), int(day))
    raise ValueError(parts)


def decode_numeric_date(number: float, date_format: DateFormat) -> dt.date:
    """Return the date that `number` encodes in `date_format`. Leading zeros may have been lost.

    A SAS count is in days or in seconds, and a Unix time is in seconds or in milliseconds.
    """
    if date_format == "unix" and number >= _MIN_SECOND_COUNT:
        seconds = number / 1000 if number >= _MIN_MILLISECOND_COUNT else number
        return EPOCH + dt.timedelta(seconds // _SECONDS_PER_DAY)
    if date_format == "sas" and number >= _MIN_SECOND_COUNT:
        return _SAS_EPOCH + dt.timedelta(number // _SECONDS_PER_DAY)
    if date_format in ("excel", "sas") and number < _MAX_DAY_COUNT:
        epoch = _EXCEL_EPOCH if date_format == "excel" else _SAS_EPOCH
        return epoch + dt.timedelta(math.floor(number))
    digits = f"{number:.0f}".zfill(len(date_format))
    if "mm" not in date_format or number % 1 or number < 0 or len(digits) != len(date_format):
        raise ValueError(number, date_format)
    year, month, day = (
        digits[date_format.find(letter) : date_format.rfind(letter) + 1] for letter in "ymd"
    )
    if not day:
        return _get_last_day(int(year), int(month))
    return dt.date(_expand_year(year), int(month), int(day))


def _expand_year(digits: str) -> int:
    if len(digits) > 2:
        return int(digits)
    year = 2000 + int(digits)
    return year - 100 if year > dt.date.today().year + 1 else year


def _get_last_day(year: int, month: int) -> dt.date:
    return dt.date(year, month, calendar.monthrange(year, month)[1])
