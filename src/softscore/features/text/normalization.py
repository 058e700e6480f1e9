"""Normalization of case, HTML entities, accents and Unicode compatibility forms."""

import html
import re
import unicodedata
from functools import lru_cache

from softscore.features.text.vietnamese import spelling as vietnamese_spelling
from softscore.features.text.word_redaction import build_lexicon, remove_listed_words

# Some exports escape twice, as in "&amp;quot;".
_HTML_ENTITY = re.compile(r"&(?:amp;)?#?\w{1,10};")
_NON_ASCII_RUN = re.compile(r"[^\x00-\x7f]+")
_TO_ASCII_APOSTROPHE = str.maketrans(dict.fromkeys("\u2018\u2019\u02bc\x92\xb4", "'"))
_MAX_DECOMPOSED_LENGTH = 4
"""A character with a longer decomposition is a ligature of a whole phrase."""


def normalize_case(text: str) -> str:
    """Return `text` in lower case, with entities decoded and accents and symbols removed."""
    text = text.lower()
    if "&" in text:
        text = _unescape_entities(text)
    if not text.isascii():
        text = _NON_ASCII_RUN.sub(lambda match: _strip_accents_and_symbols(match[0]), text)
    return text.replace("`", "'")


def normalize_vietnamese_case(text: str) -> str:
    """Like `normalize_case`, but keep Vietnamese accents, in their canonical spelling."""
    characters = map(_decompose_vietnamese_character, _unescape_entities(text.lower()))
    return vietnamese_spelling.normalize_spelling("".join(characters))


def split_normalized_words(phrase: str) -> list[str]:
    """Return the words of `phrase` as they appear in a prepared English text, unredacted."""
    single_line = " ".join(normalize_case(phrase).split())
    return remove_listed_words([single_line], build_lexicon({}))[0].split()


def _unescape_entities(text: str) -> str:
    return _HTML_ENTITY.sub(lambda match: html.unescape(html.unescape(match[0])), text)


@lru_cache(maxsize=50_000)
def _decompose_vietnamese_character(character: str) -> str:
    """Decompose one character, and drop combining marks that are not Vietnamese accents.

    Decomposing a whole text would sort each run of combining marks, which takes quadratic time.
    """
    decomposed = _decompose_and_casefold(character)
    if len(decomposed) > _MAX_DECOMPOSED_LENGTH:
        # Expanding such ligatures would make word segmentation slow.
        return " "
    components = []
    for component in decomposed.translate(vietnamese_spelling.HOMOGLYPHS).replace("`", "'"):
        if component in vietnamese_spelling.ACCENTS:
            components.append(component)
        elif not unicodedata.category(component).startswith("M"):
            components.append(_clean_character(component))
    return "".join(components)


def _decompose_and_casefold(text: str) -> str:
    return unicodedata.normalize("NFKD", text.translate(_TO_ASCII_APOSTROPHE)).casefold()


def _strip_accents_and_symbols(text: str) -> str:
    return "".join(map(_clean_character, _decompose_and_casefold(text)))


@lru_cache(maxsize=50_000)
def _clean_character(character: str) -> str:
    """Delete an accent or invisible character, and replace a non-ASCII symbol with a space.

    The deleted characters leave no space, so they cannot be used to hide a listed word.
    """
    category = unicodedata.category(character)
    is_accent = "\u0300" <= character <= "\u036f"
    is_variation_selector = "\ufe00" <= character <= "\ufe0f"
    if category == "Cf" or is_accent or is_variation_selector:
        return ""
    return character if character.isascii() or category[0] in "LNM" else " "
