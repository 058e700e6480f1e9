"""The currencies, time units and month names that a cell may contain, from cell_vocabulary.toml."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from softscore.utils.config import read_toml


@dataclass(frozen=True)
class Currency:
    """A currency symbol, word or code.

    Attributes:
        symbol: How the cell writes it, in lower case.
        codes: The ISO codes of the currencies that it may stand for.
        grouping_marks: The marks that group thousands if exactly three digits follow them.
    """

    symbol: str
    codes: frozenset[str]
    grouping_marks: str


@dataclass(frozen=True)
class CellVocabulary:
    """Lookup tables by normalized word. cell_vocabulary.toml describes each."""

    currencies: dict[str, Currency]
    time_units: dict[str, str]
    multipliers: dict[str, float]
    ambiguous_multipliers: frozenset[str]
    month_numbers: dict[str, int]
    date_fillers: frozenset[str]
    quantity_words: frozenset[str]
    date_suffixes: frozenset[str]


@cache
def load_cell_vocabulary() -> CellVocabulary:
    """Read cell_vocabulary.toml."""
    content = read_toml(Path(__file__).with_suffix(".toml"))
    codes_by_symbol = {code.lower(): code for code in content["currency_codes"].split()}
    codes_by_symbol |= _split_keys(content["currency_symbols"])
    three_decimal_codes = frozenset(content["three_decimal_currencies"].split())
    decimal_point_codes = frozenset(content["decimal_point_currencies"].split())
    currencies = {}
    for symbol, code_list in codes_by_symbol.items():
        codes = frozenset(code_list.split())
        grouping_marks = "," if codes & decimal_point_codes else ".,"
        currencies[symbol] = Currency(
            symbol, codes, "" if codes & three_decimal_codes else grouping_marks
        )
    return CellVocabulary(
        currencies=currencies,
        time_units=_split_keys({words: unit for unit, words in content["time_units"].items()}),
        multipliers=_split_keys(content["multipliers"]),
        ambiguous_multipliers=frozenset(content["ambiguous_multipliers"].split()),
        month_numbers=_split_keys(
            {names: number for number, names in enumerate(content["months"], 1)}
        ),
        date_fillers=frozenset(content["date_fillers"]),
        quantity_words=frozenset(content["quantity_words"].split()),
        date_suffixes=frozenset(content["date_suffixes"]),
    )


def _split_keys[Value](values_by_words: dict[str, Value]) -> dict[str, Value]:
    """Give each of the space-separated words of a key its own entry."""
    return {word: value for words, value in values_by_words.items() for word in words.split()}
