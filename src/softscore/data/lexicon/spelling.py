"""Resolves a word that is not in the dictionary: inflected, glued, abbreviated or misspelled."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import groupby, takewhile
from typing import NamedTuple

from softscore.data.lexicon.data_files import ENGLISH, read_language_files
from softscore.data.lexicon.dictionary import ORDINARY_SENSES, load_dictionary
from softscore.data.lexicon.initials import expand_initials
from softscore.data.lexicon.normalization import is_unspaced_script

_GERMAN = "german"
_MAX_WORD_LENGTH = 48
_MIN_MEAN_PART_LENGTH = 2.4
_MIN_PREFIX_LENGTH = 4
_MIN_MISSPELLING_LENGTH = 6
_VOWEL = re.compile("[aeiou]")


class Spelling(NamedTuple):
    """A word as the dictionary spells it, if it has it, and whether that spelling is a guess."""

    word: str
    is_guess: bool = False


class _Part(NamedTuple):
    """A dictionary word of `language`, with its range of indices in a compound."""

    start: int
    end: int
    text: str
    language: str


@lru_cache(maxsize=20_000)
def resolve_word(word: str) -> tuple[Spelling, ...]:
    """Return the dictionary's words that `word` stands for. An unknown word is returned as is."""
    if word in load_dictionary() or word.isdigit() or len(word) > _MAX_WORD_LENGTH:
        return (Spelling(word),)
    if is_unspaced_script(word):
        return tuple(map(Spelling, _split_unspaced_text(word)))
    if stem := _find_stem(word):
        return (Spelling(stem),)
    parts = _split_compound(word)
    if parts and all(map(_is_term, parts)):
        return tuple(map(Spelling, parts))
    # Short parts occur by chance in misspelled and abbreviated words.
    if not parts or min(map(len, parts)) < 4:
        spelling = _restore_vowels(word) or _complete_prefix(word) or _correct_misspelling(word)
        is_sensitive = spelling is not None and _is_sensitive(spelling.word)
        if not (parts or is_sensitive) and (expanded_words := expand_initials(word)):
            return tuple(map(Spelling, expanded_words))
        if spelling and (not parts or len(word) > 6 or is_sensitive):
            return (spelling,)
    if parts := parts or _split_at_sensitive_word(word):
        # A short sensitive part may be a coincidence, as "sons" is in "lessons".
        return tuple(Spelling(part, len(part) <= 5 and _is_sensitive(part)) for part in parts)
    return (Spelling(word),)


def _find_stem(word: str) -> str | None:
    """Return the dictionary word of which `word` is an inflection in the same language."""
    dictionary = load_dictionary()
    for language, suffix, replacement in _load_suffixes():
        if word.endswith(suffix):
            stem = word.removesuffix(suffix) + replacement
            if len(stem) >= 3 + (suffix != "s") and language in dictionary.get(stem, ()):
                return stem
    return None


@cache
def _load_suffixes() -> list[tuple[str, str, str]]:
    """Return the language, the suffix and the stem's ending of each inflection."""
    return [
        (language, suffix, ending)
        for language, contents in read_language_files().items()
        for inflection in contents.get("suffixes", "").split()
        for suffix, _, ending in [inflection.partition(">")]
    ]


def _split_compound(word: str) -> list[str] | None:
    """Split `word` into the fewest words of one language, as in "loanamount" and "Kontoalter".

    If no language has all of the parts, long English words are accepted among them.
    """
    parts = list(_find_parts(word))
    languages = sorted({part.language for part in parts})
    for loanword_language in (None, ENGLISH):
        splits = [_join_parts(word, parts, language, loanword_language) for language in languages]
        best_split = min(filter(None, splits), key=_compute_split_cost, default=None)
        if best_split and len(word) > _MIN_MEAN_PART_LENGTH * len(best_split):
            return best_split
    return None


def _find_parts(word: str) -> Iterator[_Part]:
    """Yield each dictionary word that occurs in `word`, in order of its start index."""
    dictionary = load_dictionary()
    for start in range(len(word) - 1):
        for end in range(start + 2, len(word) + 1):
            text = word[start:end]
            if end == len(word) and text not in dictionary:
                text = _find_stem(text) or text
            for language, reading in dictionary.get(text, {}).items():
                is_doubtful = reading.is_ambiguous or reading.senses == ORDINARY_SENSES
                if len(text) > 2 or not (is_doubtful or reading.is_sensitive):
                    yield _Part(start, end, text, language)
                # German adds a linking letter, as in "Kundenalter" and "Arbeitsvertrag".
                if language == _GERMAN and len(text) > 3 and word[end : end + 1] in ("s", "n"):
                    yield _Part(start, end + 1, text, language)
            # German also drops a final "e", as in "Mietkosten".
            if len(text) > 3 and _GERMAN in dictionary.get(text + "e", ()):
                yield _Part(start, end, text + "e", _GERMAN)


def _join_parts(
    word: str, parts: list[_Part], language: str, loanword_language: str | None
) -> list[str] | None:
    """Return the best sequence of `parts` in `language` that covers `word`, if there is one."""
    splits_by_end: dict[int, list[str]] = {0: []}
    for part in parts:
        is_loanword = part.language == loanword_language and len(part.text) >= 4
        if part.start in splits_by_end and (part.language == language or is_loanword):
            split = [*splits_by_end[part.start], part.text]
            best_split = splits_by_end.get(part.end, split)
            splits_by_end[part.end] = min(best_split, split, key=_compute_split_cost)
    return splits_by_end.get(len(word))


def _compute_split_cost(parts: list[str]) -> tuple[int, int]:
    return len(parts), -min(map(len, parts))


def _split_unspaced_text(text: str) -> list[str]:
    """Split `text` into the fewest dictionary words that leave the fewest characters unknown."""
    dictionary = load_dictionary()
    best: list[tuple[int, int, list[str]]] = [(0, 0, [])]
    for end in range(1, len(text) + 1):
        best.append(
            min(
                (unknown_count + (part not in dictionary), part_count + 1, [*parts, part])
                for start, (unknown_count, part_count, parts) in enumerate(best)
                if (part := text[start:end]) in dictionary or len(part) == 1
            )
        )
    return best[-1][2]


def _split_at_sensitive_word(word: str) -> list[str] | None:
    """Split off a long sensitive word that starts or ends `word`, as in "xqgender"."""
    for length in range(len(word) - 1, 4, -1):
        for part, rest in ((word[:length], word[length:]), (word[-length:], word[:-length])):
            if _is_sensitive(part):
                return [part, rest]
    return None


def _restore_vowels(word: str) -> Spelling | None:
    """Return the word that `word` abbreviates by dropping vowels, as "gndr" does "gender"."""
    skeleton = _get_skeleton(word)
    if len(skeleton) < 3 or not word.isascii() or len(_VOWEL.findall(word, 1)) > len(word) // 4:
        return None
    pattern = re.compile(".*".join(word))
    candidates = [
        item for item in _index_skeletons(word[0]).get(skeleton, ()) if pattern.match(item)
    ]
    if len(word) == 3:  # Too many words of all the languages have the same three consonants.
        dictionary = load_dictionary()
        candidates = [item for item in candidates if ENGLISH in dictionary[item]]
    spelling = _choose_candidate(candidates)
    if spelling and len(skeleton) > 3 and all(map(_is_sensitive, candidates)):
        return Spelling(spelling.word)
    return spelling


def _get_skeleton(word: str) -> str:
    return "".join(letter for letter, _ in groupby(word[0] + _VOWEL.sub("", word[1:])))


@cache
def _index_skeletons(first_letter: str) -> dict[str, list[str]]:
    words_by_skeleton: dict[str, list[str]] = {}
    for word in filter(str.isascii, _list_words(first_letter)):
        words_by_skeleton.setdefault(_get_skeleton(word), []).append(word)
    return words_by_skeleton


def _complete_prefix(word: str) -> Spelling | None:
    """Return the word that `word` abbreviates by truncation, as "relig" does "religion"."""
    if len(word) < _MIN_PREFIX_LENGTH:
        return None
    words = _sort_words()
    start = bisect_left(words, word)
    candidates = list(takewhile(lambda item: item.startswith(word), words[start : start + 30]))
    # A longer candidate is usually a phrase that starts with a shorter one.
    max_length = min(map(len, candidates), default=0) + 2
    return _choose_candidate(item for item in candidates if len(item) <= max_length)


@cache
def _sort_words() -> list[str]:
    return sorted(load_dictionary())


def _list_words(first_letter: str) -> list[str]:
    """Return the dictionary's words that start with `first_letter`, sorted."""
    words = _sort_words()
    next_letter = chr(ord(first_letter) + 1)
    return words[bisect_left(words, first_letter) : bisect_left(words, next_letter)]


def _correct_misspelling(word: str) -> Spelling | None:
    """Return a term that is one insertion, deletion, substitution or transposition from `word`."""
    if len(word) < _MIN_MISSPELLING_LENGTH:
        return None
    terms_by_deletion = _index_deletions(word[0])
    terms = {term for key in _list_deletions(word) for term in terms_by_deletion.get(key, ())}
    if len(word) == _MIN_MISSPELLING_LENGTH:  # A substitution often gives an unrelated word.
        terms = {term for term in terms if len(term) != len(word) or set(term) == set(word)}
    return _choose_candidate(terms)


def _list_deletions(word: str) -> list[str]:
    return [word[:index] + word[index + 1 :] for index in range(1, len(word) + 1)]


@cache
def _index_deletions(first_letter: str) -> dict[str, list[str]]:
    terms_by_deletion: dict[str, list[str]] = {}
    for word in _list_words(first_letter):
        if len(word) >= _MIN_MISSPELLING_LENGTH:
            for key in _list_deletions(word):
                terms_by_deletion.setdefault(key, []).append(word)
    return terms_by_deletion


def _choose_candidate(candidates: Iterable[str]) -> Spelling | None:
    """Prefer a sensitive word, which is the costlier to miss, then English, then a short word."""
    dictionary = load_dictionary()
    word = min(
        candidates,
        key=lambda item: (
            not _is_sensitive(item),
            ENGLISH not in dictionary[item],
            len(item),
            item,
        ),
        default=None,
    )
    return Spelling(word, is_guess=True) if word else None


def _is_term(word: str) -> bool:
    """Return whether `word` has at least three letters, and a sense that a rule can name."""
    readings = load_dictionary().get(word, {}).values()
    return len(word) > 2 and any(
        reading.senses.isdisjoint(("ordinary_word", "filler")) for reading in readings
    )


def _is_sensitive(word: str) -> bool:
    readings = load_dictionary().get(word, {}).values()
    return any(reading.is_sensitive and not reading.is_ambiguous for reading in readings)
