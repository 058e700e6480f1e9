"""How a reason quotes a number: its unit, its currency and its rounding."""

from math import floor, log10

import numpy as np

from softscore.arrays import Floats
from softscore.data.tape.loans import FieldSpec
from softscore.data.tape.one_hot import get_flag_true_value
from softscore.data.tape.profile import Profile
from softscore.data.tape.schema import mask_sentinels
from softscore.utils.config import ConfigModel

_TIME_UNITS = ("days", "weeks", "months", "years")
_MIN_WHOLE_VALUE = 1000
"""A value of this magnitude or more is shown without decimals."""


class ValueFormat(ConfigModel):
    """The format of one field's values in a reason."""

    unit: str | None = None
    """A profile's unit, the plural of the time unit that the cells name, or "flag"."""
    currency: str | None = None
    """The symbol of the currency of money, if it is known."""
    is_negated: bool = False
    """Whether the field is a duration that the tape counts backwards, as a negative number."""

    def format_number(self, value: float) -> str | None:
        """Return `value` with its unit, or None if it is a code."""
        if self.unit == "code":
            return None
        if self.unit == "flag":
            return "yes" if value else "no"
        if self.is_negated:
            value = -value
        if self.unit == "money":
            return self._format_money(value, abs(value) >= _MIN_WHOLE_VALUE or value.is_integer())
        return self._append_unit(_round_number(value))

    def format_exact_number(self, value: float) -> str:
        """Return `value` with its unit, and without rounding."""
        if self.unit == "money" and value != round(value, 2):
            return f"{value:,.15g}"
        if self.unit == "money":
            return self._format_money(value, value.is_integer())
        return self._append_unit(f"{value:z,.15g}")

    def _append_unit(self, number: str) -> str:
        if self.unit == "percent":
            return f"{number}%"
        if self.unit is None:
            return number
        return f"{number} {self.unit.removesuffix('s') if number == '1' else self.unit}"

    def _format_money(self, value: float, is_whole: bool) -> str:
        amount = f"{abs(value):,.{0 if is_whole else 2}f}"
        symbol = self.currency or ""
        prefix = f"{symbol} " if symbol[-1:].isalpha() else symbol
        return f"{'-' if value < 0 else ''}{prefix}{amount}"


def choose_value_format(field: FieldSpec, column: Floats, profile: Profile) -> ValueFormat:
    """Return the format of `field`, whose training values are `column`.

    A unit or a currency that the cells name takes precedence over that of `profile`.
    """
    unit: str | None = profile.units.get(field.key)
    if field.unit:
        unit = f"{field.unit}s"
    elif field.currency:
        unit = "money"
    elif not (unit or field.monotone_constraint) and get_flag_true_value(field, column) is not None:
        unit = "flag"
    currency = field.currency.upper() if field.currency else profile.currency
    quantities = mask_sentinels(field, column)
    return ValueFormat(
        unit=unit,
        currency=currency if unit == "money" else None,
        is_negated=bool(unit in _TIME_UNITS and np.sum(quantities < 0) > np.sum(quantities > 0)),
    )


def _round_number(value: float) -> str:
    """Round to two decimals, or to three significant digits if the magnitude is below 1."""
    if value.is_integer() or abs(value) >= _MIN_WHOLE_VALUE:
        return f"{value:z,.0f}"
    decimal_places = max(2, 2 - floor(log10(abs(value))))
    return f"{value:z,.{decimal_places}f}".rstrip("0").removesuffix(".")
