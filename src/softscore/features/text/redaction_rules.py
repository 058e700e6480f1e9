"""Builds a preprocessor's deletion rules from `patterns.toml`, the word lists and a recipe."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from softscore.errors import SoftscoreError
from softscore.features.text import word_redaction
from softscore.features.text.normalization import (
    normalize_vietnamese_case,
    split_normalized_words,
)
from softscore.features.text.phrase_matcher import expand_alternatives
from softscore.features.text.vietnamese.redaction import VietnameseRedactor
from softscore.features.text.vietnamese.spelling import could_be_syllable, normalize_pattern
from softscore.features.text.word_redaction import (
    Lexicon,
    load_word_list,
    read_list_lines,
    substitute_parts,
)
from softscore.utils.config import read_toml

_ASCII_WORD_BOUNDARY = r"(?-u:\b)"
_MIN_POSSESSIVE_NAME_LENGTH = 4


def load_builtin_patterns() -> dict[str, Any]:
    return read_toml(Path(__file__).with_name("patterns.toml"))


def build_markup_pattern(
    builtin: dict[str, Any], boilerplate: Sequence[str], redact: bool, is_vietnamese: bool
) -> str:
    """Return the regular expression whose matches become `BREAK_MARK`.

    Args:
        builtin: The result of `load_builtin_patterns`.
        boilerplate: The user's regular expressions.
        redact: Whether to match email addresses, handles and URLs too.
        is_vietnamese: Whether the texts keep their Vietnamese accents.

    Raises:
        SoftscoreError: A `boilerplate` expression is invalid.
    """
    if is_vietnamese:
        boilerplate = [normalize_pattern(pattern) for pattern in boilerplate]
    alternatives = [*builtin["markup"], *boilerplate]
    if redact:
        if is_vietnamese:
            alternatives.append(builtin["accented_address"])
        alternatives += builtin["contacts"]
    pattern = "|".join([*alternatives, r"\n"])
    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.PolarsError as error:
        reason = " ".join(str(error).split("error:")[-1].split("\n\n")[0].split())
        raise SoftscoreError(f"A `boilerplate` pattern is not valid: {reason}.") from None
    return pattern


def build_phrase_pattern(builtin: dict[str, Any], protected_words: Sequence[str]) -> str:
    """Return the regular expression of the English phrases that become `DELETION_MARK`.

    Args:
        builtin: The result of `load_builtin_patterns`.
        protected_words: The user's entries. Only those of several words are used here.
    """
    phrases = [*builtin["phrases"], *builtin["traits"]]
    for words in map(split_normalized_words, protected_words):
        if len(words) > 1:
            phrases.append(" ".join(words))
    pattern = substitute_parts("|".join(phrases), builtin["parts"])
    pattern = pattern.replace(" ?", "[^a-z0-9]*").replace(" ", "[^a-z0-9]+")
    boundary = _ASCII_WORD_BOUNDARY
    return f"{builtin['empty_cell']}|{boundary}(?:{pattern})(?:{boundary}|$)"


def build_vietnamese_redactor(
    builtin: dict[str, Any], protected_words: Sequence[str]
) -> VietnameseRedactor:
    """Combine the Vietnamese rules, the English traits of `builtin` and `protected_words`."""
    custom_entries = [normalize_vietnamese_case(entry) for entry in protected_words]
    english_pattern = substitute_parts("|".join(builtin["traits"]), builtin["parts"])
    return VietnameseRedactor.from_builtin_rules(custom_entries, english_pattern)


def build_redaction_lexicon(protected_words: Sequence[str], is_vietnamese: bool) -> Lexicon:
    """Return the lexicon of English names and protected words and phrases.

    Args:
        protected_words: The user's entries. Only those of one word are used here.
        is_vietnamese: Whether to omit entries that could be unaccented Vietnamese syllables.
    """
    protected = load_word_list("protected")
    for words in map(split_normalized_words, protected_words):
        if len(words) == 1:
            protected += words
    names = load_word_list("names-census") + load_word_list("names-world")
    # Apostrophes are removed before lookup, so a final "s" covers possessives and plurals.
    names += [name + "s" for name in names if len(name) >= _MIN_POSSESSIVE_NAME_LENGTH]
    names += load_word_list("titles")
    protected += [word + "s" for word in protected]
    category_by_word = (
        dict.fromkeys(load_word_list("names-ambiguous"), word_redaction.AMBIGUOUS_NAME)
        | dict.fromkeys(names, word_redaction.NAME)
        | dict.fromkeys(protected, word_redaction.PROTECTED)
    )
    entries = ",".join(read_list_lines("protected-phrases")).split(",")
    phrases = [phrase for entry in filter(None, entries) for phrase in expand_alternatives(entry)]
    phrases += [phrase + "s" for phrase in phrases]
    if is_vietnamese:
        phrases = [phrase for phrase in phrases if not all(map(could_be_syllable, phrase.split()))]
        category_by_word = {
            word: category
            for word, category in category_by_word.items()
            if not could_be_syllable(word)
        }
    return word_redaction.build_lexicon(category_by_word, phrases)
