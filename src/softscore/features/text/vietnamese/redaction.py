"""Deletes names, contact details and protected traits from Vietnamese texts."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Self

from softscore.features.text.phrase_matcher import expand_alternatives
from softscore.features.text.vietnamese.spelling import (
    TOKEN_PATTERN,
    normalize_pattern,
    split_syllables,
    strip_accents,
)
from softscore.features.text.word_redaction import DELETION_MARK, substitute_parts
from softscore.utils.config import ConfigModel, map_stored_keys, read_toml

_MAX_MIXED_ACCENT_SYLLABLES = 5
"""A longer phrase has too many combinations of accented and unaccented syllables to enumerate."""


class VietnameseRedactor(ConfigModel):
    """The phrase lists and patterns of `redaction.toml`, in the form that a model stores."""

    model_config = map_stored_keys(
        phrases="deleted", exact_phrases="deleted_as_spelt", exempt_phrases="kept"
    )

    phrases: tuple[str, ...]
    """Phrases to delete, even if some or all syllables are typed without accents."""
    exact_phrases: tuple[str, ...]
    """Phrases to delete only if their accents match."""
    exempt_phrases: tuple[str, ...]
    """Common phrases whose syllables are never deleted."""
    patterns: tuple[str, ...]
    """Regular expressions over space-separated syllables. `<name>` refers to `parts[name]`."""
    parts: dict[str, str]

    @classmethod
    def from_builtin_rules(cls, custom_entries: list[str], english_pattern: str) -> Self:
        """Extend the built-in rules.

        Args:
            custom_entries: The user's words and phrases to delete, in normalized lower case.
                They override any exempt phrase that contains them.
            english_pattern: A regular expression for English phrases to delete.
        """
        rules = read_toml(Path(__file__).with_suffix(".toml"))
        custom_phrases = [
            " ".join(syllables) for syllables in map(split_syllables, custom_entries) if syllables
        ]
        protected = [*_parse_phrase_lists(*rules["protected"].values()), *custom_phrases]
        single_syllables = [phrase for phrase in protected if " " not in phrase]
        return cls(
            phrases=tuple(phrase for phrase in protected if " " in phrase),
            exact_phrases=(*single_syllables, *_parse_phrase_lists(rules["exact_phrases"])),
            exempt_phrases=tuple(
                phrase
                for phrase in _parse_phrase_lists(rules["exempt_phrases"])
                if not any(f" {custom} " in f" {phrase} " for custom in custom_phrases)
            ),
            patterns=(*map(normalize_pattern, rules["patterns"]), english_pattern),
            parts=_build_pattern_parts(rules["parts"]),
        )

    def mark_deletions(self, text: str) -> str:
        """Replace each redacted syllable of the normalized `text` with `DELETION_MARK`."""
        syllables = split_syllables(text)
        exempt_indices = self._exempt_phrase_set.find_indices(syllables)
        deleted_indices = self._deleted_phrase_set.find_indices(syllables, exempt_indices)
        deleted_indices |= self._find_pattern_indices(syllables, exempt_indices)
        is_deleted = (index in deleted_indices for index in range(len(syllables)))
        return TOKEN_PATTERN.sub(
            lambda token: chr(DELETION_MARK) if next(is_deleted) else token[0], text
        )

    def _find_pattern_indices(self, syllables: list[str], exempt_indices: set[int]) -> set[int]:
        """Return the indices of the syllables that any pattern matches."""
        line = " ".join(
            "_" if index in exempt_indices else syllable for index, syllable in enumerate(syllables)
        )
        matched_indices: set[int] = set()
        for pattern in self._compiled_patterns:
            # Count spaces only since the previous match, to keep the time linear.
            first_index = 0
            previous_start = 0
            for match in pattern.finditer(line):
                first_index += line.count(" ", previous_start, match.start())
                previous_start = match.start()
                matched_indices.update(range(first_index, first_index + match[0].count(" ") + 1))
        return matched_indices

    @cached_property
    def _compiled_patterns(self) -> list[re.Pattern[str]]:
        expanded_patterns = (substitute_parts(pattern, self.parts) for pattern in self.patterns)
        return [re.compile(rf"(?<!\S)(?:{pattern})(?!\S)") for pattern in expanded_patterns]

    @cached_property
    def _exempt_phrase_set(self) -> _PhraseSet:
        return _PhraseSet(_iter_accent_variants(self.exempt_phrases))

    @cached_property
    def _deleted_phrase_set(self) -> _PhraseSet:
        return _PhraseSet([*_iter_accent_variants(self.phrases), *self.exact_phrases])


class _PhraseSet:
    """Phrases indexed by their first syllable."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self._phrases = {tuple(phrase.split()) for phrase in phrases}
        self._lengths_by_first_syllable: dict[str, set[int]] = {}
        for phrase in self._phrases:
            self._lengths_by_first_syllable.setdefault(phrase[0], set()).add(len(phrase))

    def find_indices(self, syllables: list[str], exempt_indices: Iterable[int] = ()) -> set[int]:
        """Return the indices in `syllables` of each phrase that avoids all `exempt_indices`."""
        exempt = set(exempt_indices)
        matched_indices: set[int] = set()
        for start, syllable in enumerate(syllables):
            for length in self._lengths_by_first_syllable.get(syllable, ()):
                candidate = tuple(syllables[start : start + length])
                indices = range(start, start + len(candidate))
                if candidate in self._phrases and exempt.isdisjoint(indices):
                    matched_indices.update(indices)
        return matched_indices


def _parse_phrase_lists(*phrase_lists: str) -> list[str]:
    """Split `phrase_lists` at commas and line breaks, and expand each `a|b`."""
    entries = re.split(r"[,\n]", normalize_pattern(",".join(phrase_lists)))
    return [phrase for entry in entries if entry.strip() for phrase in expand_alternatives(entry)]


def _build_pattern_parts(phrase_lists: dict[str, str]) -> dict[str, str]:
    """Convert each list to an alternation `<name>`, and `<any_name>` with unaccented forms too."""
    phrases_by_name = {name: _parse_phrase_lists(text) for name, text in phrase_lists.items()}
    phrases_by_name |= {
        f"any_{name}": [*phrases, *map(strip_accents, phrases)]
        for name, phrases in phrases_by_name.items()
    }
    parts = {}
    for name, phrases in phrases_by_name.items():
        longest_first = sorted(set(phrases), key=lambda phrase: (-len(phrase), phrase))
        parts[name] = f"(?:{'|'.join(longest_first)})"
    return parts


def _iter_accent_variants(phrases: Iterable[str]) -> Iterator[str]:
    """Yield each phrase with every combination of accented and unaccented syllables."""
    for phrase in phrases:
        syllables = phrase.split()
        if len(syllables) > _MAX_MIXED_ACCENT_SYLLABLES:
            yield phrase
            yield strip_accents(phrase)
            continue
        variants = [
            {syllable, strip_accents(syllable), syllable.replace("đ", "d")}
            for syllable in syllables
        ]
        yield from map(" ".join, product(*variants))
