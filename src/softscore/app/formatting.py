"""Formats money, percentages, counts and dates for display."""

import datetime as dt

_CURRENCY_SYMBOLS = {"USD": "$", "EUR": "€", "GBP": "£"}


def get_currency_symbol(currency: str) -> str:
    """Return the symbol of an ISO 4217 code, or the code and a space if it has none here."""
    return _CURRENCY_SYMBOLS.get(currency, f"{currency} ")


def format_amount(cents: int, compact: bool = False) -> str:
    """Format non-negative `cents` as "1,200.50". With `compact`, a trailing ".00" is omitted."""
    amount = f"{cents // 100:,}.{cents % 100:02}"
    return amount.removesuffix(".00") if compact else amount


def format_money(cents: int, currency: str, compact: bool = False) -> str:
    """Format `cents` as "-$1,200.50". With `compact`, a trailing ".00" is omitted."""
    sign = "-" if cents < 0 else ""
    return sign + get_currency_symbol(currency) + format_amount(abs(cents), compact)


def format_percent(fraction: float | None, decimal_places: int = 1) -> str:
    """Format `fraction` as a percentage. None stands for a figure that has no data yet."""
    return "None yet" if fraction is None else f"{fraction:z.{decimal_places}%}"


def format_date(iso_date: str) -> str:
    """Format an ISO 8601 date or timestamp as "3 Mar 2015"."""
    date = dt.date.fromisoformat(iso_date[:10])
    return f"{date.day} {date:%b %Y}"


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular or the regular plural of `noun`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_days_left(deadline: str, today: str) -> str:
    """Format the number of days between two ISO 8601 dates, `today` and `deadline`."""
    day_count = (dt.date.fromisoformat(deadline) - dt.date.fromisoformat(today)).days
    return f"{format_count(day_count, 'day')} left" if day_count > 0 else "Last day"


def format_input_value(value: object) -> str:
    """Format a stored answer as the text of an input field, so that it parses back unchanged."""
    if value is None:
        return ""
    if not isinstance(value, float):
        return str(value)
    text = f"{value:.10f}".rstrip("0").rstrip(".")
    # `parse_number` rejects exactly three decimals, which could be a thousands group.
    has_three_decimals = round(value, 3) == value != round(value, 2)
    return f"{text}0" if has_three_decimals else text
