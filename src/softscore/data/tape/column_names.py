"""Chooses between a column's header and its SAS, SPSS or Stata variable label."""

from softscore.data.lexicon import match_header
from softscore.data.readers.raw_table import RawTable


def get_descriptive_name(table: RawTable, key: str) -> str:
    """Return the variable label of the column `key` if it is more informative than the header."""
    header = table.headers[key]
    label = table.variable_labels.get(key)
    return max(header, label, key=_rank_name) if label else header


def _rank_name(name: str) -> tuple[bool, bool, bool]:
    match = match_header(name)
    is_understood = match.status == "understood"
    return match.certain_concept is not None, match.concept is not None, is_understood
