"""Parses the numbers, amounts and dates that a user types.

Each parser raises `ValueError` with a message that is shown below the input field.
"""

import datetime as dt
import re
from decimal import Decimal

_GROUPED_NUMBER = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_UNGROUPED_NUMBER = re.compile(r"-?(\d{1,12}(\.\d*|,\d{1,2})?|\.\d+)")
_AMBIGUOUS_NUMBER = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
"""In "1.200", the point could be a decimal point or a thousands separator."""

_COMPACT_DATE = re.compile(r"^(\d{4})(\d\d)(\d\d)$")
_SEPARATED_DATE = re.compile(r"(\d{4})[-/. ](\d\d?)(?:[-/. ](\d\d?))?")
_INVALID_DATE_MESSAGE = "Give it as year-month-day, such as 2015-03-28."


def parse_number(text: str) -> float:
    """Parse a number, ignoring white space, currency symbols and a percent sign."""
    return float(_parse_decimal(text))


def parse_cents(text: str) -> int:
    """Parse a positive amount with at most two decimals, and return it in cents."""
    cents = _parse_decimal(text) * 100
    if cents <= 0 or cents % 1:
        raise ValueError("Give an amount above zero, with two decimals at most.")
    return int(cents)


def parse_date(text: str) -> str:
    """Parse a date and return it in ISO 8601. Without a day, it is the first of the month.

    The year must come first, so that the order of month and day is unambiguous.
    """
    match = _SEPARATED_DATE.fullmatch(_COMPACT_DATE.sub(r"\1-\2-\3", text.strip()))
    if match is None:
        raise ValueError(_INVALID_DATE_MESSAGE)
    year, month, day = map(int, match.groups(default="1"))
    try:
        return dt.date(year, month, day).isoformat()
    except ValueError:
        raise ValueError(_INVALID_DATE_MESSAGE) from None


def _parse_decimal(text: str) -> Decimal:
    """A comma before one or two digits is a decimal mark, because some keypads have no point."""
    digits = "".join(text.split()).strip("$€£%")
    if _AMBIGUOUS_NUMBER.fullmatch(digits):
        integer_reading = digits.replace(".", "")
        raise ValueError(f"Write {integer_reading} if you mean that, or use fewer decimals.")
    if _GROUPED_NUMBER.fullmatch(digits):
        digits = digits.replace(",", "")
    if not _UNGROUPED_NUMBER.fullmatch(digits):
        raise ValueError("Give a number, in digits.")
    return Decimal(digits.replace(",", "."))
