"""Reads the word lists of the Loughran-McDonald Master Dictionary from the user's copy."""

from pathlib import Path

import numpy as np

from softscore.arrays import Mask
from softscore.data.readers.cell_parsing import ParseOptions
from softscore.data.tape.loading import read_tape
from softscore.errors import SoftscoreError, format_values

_SENTIMENT_LISTS = ("negative", "positive", "uncertainty", "litigious")
_MODAL_LISTS = ("strong_modal", "weak_modal")
WORD_LIST_NAMES = (*_SENTIMENT_LISTS, *_MODAL_LISTS)


def read_master_dictionary(path: Path) -> dict[str, list[str]]:
    """Return the lower-case words of each list in `WORD_LIST_NAMES`.

    Args:
        path: The dictionary as CSV or xlsx. A list's column contains the year in which the word
            was added, negated if it was later removed. Older editions have a single `Modal`
            column, with 1 for strong and 3 for weak.
    """
    try:
        table = read_tape(path, ParseOptions()).table
    except SoftscoreError as error:
        raise SoftscoreError(f"The dictionary can't be read. {error}") from None
    has_single_modal_column = "modal" in table.columns
    modal_columns = ("modal",) if has_single_modal_column else _MODAL_LISTS
    list_columns = (*_SENTIMENT_LISTS, *modal_columns)
    missing_columns = [name for name in ("word", *list_columns) if name not in table.columns]
    if missing_columns:
        raise SoftscoreError(
            f"{path.name} lacks the columns {format_values(missing_columns)}. Use the "
            "Loughran-McDonald Master Dictionary, as CSV or xlsx."
        )
    values = {name: table.parse_numbers(name) for name in list_columns}
    is_member: dict[str, Mask] = {name: column > 0 for name, column in values.items()}
    if has_single_modal_column:
        is_member["strong_modal"] = values["modal"] == 1
        is_member["weak_modal"] = values["modal"] == 3
    if not np.any(list(is_member.values())):
        raise SoftscoreError(f"All word lists in {path.name} are empty.")
    words = table.get_strings("word").fill_null("").str.strip_chars().str.to_lowercase()
    has_word = (words != "").to_numpy()
    return {name: words.filter(is_member[name] & has_word).to_list() for name in WORD_LIST_NAMES}
