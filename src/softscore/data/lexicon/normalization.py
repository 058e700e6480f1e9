"""Splits headers and labels into words, without case, accents or punctuation."""

import re
import unicodedata
from functools import cache

from softscore.data.lexicon.data_files import read_data_file

# Thai, kana, Han and Hangul, in which spaces don't reliably separate words.
_UNSPACED = r"\u0e00-\u0e7f\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af"
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
# Devanagari's vowel signs are not in \w.
_WORD = re.compile(rf"\d+|[{_UNSPACED}]+|[\u0900-\u0963]+|[^\W\d_{_UNSPACED}]+")
_ACCENT = re.compile(r"[\u0300-\u036f\u0640\u064b-\u0655]")
_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])(?![A-Z]s\b)")


def normalize_name(name: str) -> str:
    """Convert `DateOfBirth`, `date_of_birth` or `Date of birth` to "date of birth"."""
    return " ".join(split_words(name))


def split_words(name: str) -> list[str]:
    """Split `name` at punctuation and at changes of case or script. A run of digits is a word."""
    return _WORD.findall(_CASE_BOUNDARY.sub(" ", fold_characters(name)).casefold())


def fold_characters(text: str) -> str:
    """Remove the accents from `text`, and simplify its traditional Chinese characters."""
    if text.isascii():
        return text
    unaccented_text = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", unaccented_text).translate(_load_character_map())


def is_unspaced_script(word: str) -> bool:
    """Return whether `word` is in a script that is written without spaces, such as Chinese."""
    return bool(_UNSPACED_CHARACTER.match(word))


@cache
def _load_character_map() -> dict[int, str]:
    pairs = read_data_file("basics")["character_pairs"].split()
    return {ord(variant): standard for variant, standard in pairs}
