"""Canonical spelling of Vietnamese syllables."""

import re
import unicodedata
from functools import lru_cache

_TONE_MARKS = "\u0300\u0301\u0303\u0309\u0323"
"""Grave, acute, tilde, hook above and dot below."""
_MODIFIERS_BY_VOWEL = {"a": "\u0302\u0306", "e": "\u0302", "o": "\u0302\u031b", "u": "\u031b"}
"""The marks that make another vowel: circumflex, breve and horn."""
ACCENTS = _TONE_MARKS + "\u0302\u0306\u031b"
HOMOGLYPHS = str.maketrans(
    "\u00f0\u0256\u030c\u0131\u03bf\u0430\u0435\u043e\u0440\u0441\u0443\u0445\u0456",
    "đđ\u0306ioaeopcyxi",
)
"""Maps eth, African D, caron, dotless i and Greek and Cyrillic letters to what they resemble."""
_STRIP_ACCENTS = str.maketrans("đ", "d", ACCENTS)
_LETTER_RUN = re.compile(f"[a-zđ{ACCENTS}]+")
_LETTER_AND_MARKS = re.compile(f"([a-zđ])([{ACCENTS}]*)")
_NUCLEUS_AND_CODA = re.compile("(?:qu|gi|[^aeiouy]*)([aeiouy]{1,3})([^aeiouy]*)")
_UNACCENTED_SYLLABLE = re.compile(
    "(?:ngh?|[cgknpt]h|tr|qu|gi|[bcdghklmnprstvx])?"
    "(?:(?:[aeiouy]|[iy]e|o[aeo]|u[aeoy]|uye)(?:ch|n[gh]|[cmnpt])?"
    "|a[iouy]|e[ou]|i[au]|[ou]i|uu|[iy]eu|oa[ioy]|oeo|uay|uo[iu]|uy[au])"
)
_WORD_CHARACTERS = "0-9a-z\x80-\U0010ffff"
TOKEN_PATTERN = re.compile(
    f"[{_WORD_CHARACTERS}](?:[{_WORD_CHARACTERS}']|(?<=[0-9])[.,](?=[0-9]))*"
)
"""Has the word boundaries of `word_redaction`, so that its lexicon deletes whole tokens."""
_STRIP_INNER_PUNCTUATION = str.maketrans("", "", "'.,")


def normalize_spelling(text: str) -> str:
    """Return lower-case NFD `text` in NFC, with tone marks in canonical position (hoà, thuỷ)."""
    if text.isascii():
        return text
    normalized = _LETTER_RUN.sub(lambda match: _normalize_syllable(match[0]), text)
    return unicodedata.normalize("NFC", normalized)


def normalize_pattern(pattern: str) -> str:
    """Respell a lower-case phrase list or regular expression like the texts that it must match."""
    return normalize_spelling(unicodedata.normalize("NFD", pattern))


def strip_accents(text: str) -> str:
    """Return `text` as it would be typed without Vietnamese accents."""
    return unicodedata.normalize("NFD", text).translate(_STRIP_ACCENTS)


def could_be_syllable(word: str) -> bool:
    """Return whether `word` could be an unaccented Vietnamese syllable, as "son" and "man" can."""
    return bool(_UNACCENTED_SYLLABLE.fullmatch(strip_accents(word)))


def split_syllables(text: str) -> list[str]:
    """Return the matches of `TOKEN_PATTERN` in `text`, without their inner punctuation."""
    return [token.translate(_STRIP_INNER_PUNCTUATION) for token in TOKEN_PATTERN.findall(text)]


@lru_cache(maxsize=20_000)
def _normalize_syllable(syllable: str) -> str:
    """Reposition the tone mark, and drop marks that are repeated or invalid for their letter."""
    letters_and_marks = _LETTER_AND_MARKS.findall(syllable)
    letters = [
        letter + _select_mark(marks, _MODIFIERS_BY_VOWEL.get(letter, ""))
        for letter, marks in letters_and_marks
    ]
    structure = _NUCLEUS_AND_CODA.fullmatch("".join(letter for letter, _ in letters_and_marks))
    if structure:
        letters[_find_tone_index(letters, structure)] += _select_mark(syllable, _TONE_MARKS)
    else:
        # This is not a single syllable, so each vowel keeps its own tone mark.
        for index, (letter, marks) in enumerate(letters_and_marks):
            if letter in "aeiouy":
                letters[index] += _select_mark(marks, _TONE_MARKS)
    return "".join(letters)


def _select_mark(text: str, allowed_marks: str) -> str:
    """Return the first of `allowed_marks` that occurs in `text`, or an empty string."""
    return next((mark for mark in allowed_marks if mark in text), "")


def _find_tone_index(letters: list[str], structure: re.Match[str]) -> int:
    """Return the index of the vowel that carries the tone mark.

    Args:
        letters: The syllable's letters, each followed by its vowel modifier if it has one.
        structure: The match of `_NUCLEUS_AND_CODA` on the unaccented syllable.
    """
    nucleus, coda = structure.groups()
    vowel_indices = range(*structure.span(1))
    modified_indices = [index for index in vowel_indices if len(letters[index]) > 1]
    if modified_indices:
        return modified_indices[-1]
    if coda or len(nucleus) == 1 or nucleus in ("oa", "oe", "uy"):
        return vowel_indices[-1]
    return vowel_indices[-2]
