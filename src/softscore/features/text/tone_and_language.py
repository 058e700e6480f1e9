"""Approximate tone and language of texts, from word lists. Only drift monitoring uses them."""

from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from softscore.arrays import Ints
from softscore.features.text.phrase_matcher import PhraseMatcher
from softscore.features.text.utf8_buffer import Utf8Buffer
from softscore.utils.config import read_toml

TONE_NAMES = ("negative", "neutral", "positive")
_MAX_LATIN_BYTES_PER_CHARACTER = 1.5


def classify_tone(texts: Utf8Buffer) -> Ints:
    """Return the index in `TONE_NAMES` of each of the prepared `texts`."""
    negative_counts, positive_counts = _build_matcher("tone").count_matches(texts).T
    return np.sign(positive_counts - negative_counts) + 1


def get_language_names() -> list[str]:
    """Return the listed languages, then the labels of a non-Latin script and of no match."""
    return [*_load_word_lists()["languages"], "another script", "can't tell"]


def detect_language(prepared_texts: pl.Series, packed_texts: Utf8Buffer) -> Ints:
    """Return each text's index in `get_language_names()`.

    Args:
        prepared_texts: The texts.
        packed_texts: The same texts, from `pack_texts`.
    """
    counts = _build_matcher("languages").count_matches(packed_texts)
    other_script_index = counts.shape[1]
    unknown_index = other_script_index + 1
    language_indices = np.where(counts.any(axis=1), counts.argmax(axis=1), unknown_index)
    max_latin_bytes = _MAX_LATIN_BYTES_PER_CHARACTER * prepared_texts.str.len_chars()
    is_other_script = (prepared_texts.str.len_bytes() > max_latin_bytes).to_numpy()
    return np.where(is_other_script, other_script_index, language_indices)


@cache
def _load_word_lists() -> dict[str, dict[str, list[str]]]:
    return read_toml(Path(__file__).with_suffix(".toml"))


@cache
def _build_matcher(section: str) -> PhraseMatcher:
    phrase_lists = list(_load_word_lists()[section].values())
    return PhraseMatcher.from_phrase_lists(phrase_lists, negate=section == "tone")
