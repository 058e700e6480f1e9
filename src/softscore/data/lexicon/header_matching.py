"""Matches a header to a concept."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from softscore.data.lexicon.concepts import (
    Concept,
    Role,
    Rule,
    Unit,
    expand_senses,
    find_concept,
    parse_rule,
)
from softscore.data.lexicon.data_files import read_data_file
from softscore.data.lexicon.header_parsing import Phrase, parse_header
from softscore.data.lexicon.normalization import split_words

type HeaderStatus = Literal["understood", "unknown", "anonymous"]

_MAX_HEADER_WORDS = 40
_MAX_PREFIX_LENGTH = 4
_TIME_UNITS: tuple[Unit, ...] = ("days", "months", "years")


@dataclass(frozen=True)
class HeaderMatch:
    """What a header says about its column.

    Attributes:
        concept: The column's meaning, or None if the header names no concept.
        evidence: A clause that says why, for display.
        is_tentative: Whether the header has another plausible reading, so the values must decide.
        status: "unknown" if a protected trait could be hidden in a word that is not in the
            lexicon, and "anonymous" for a header such as `x1` or `Attr7`.
        words: The header's normalized words.
    """

    concept: Concept | None
    evidence: str
    is_tentative: bool
    status: HeaderStatus
    words: tuple[str, ...]

    @property
    def certain_concept(self) -> Concept | None:
        """The concept, unless the match is tentative."""
        return None if self.is_tentative else self.concept

    def has_role(self, *roles: Role) -> bool:
        """Return whether the header certainly names a concept with one of `roles`."""
        return self.certain_concept is not None and self.certain_concept.role in roles

    def has_concept(self, *names: str) -> bool:
        """Return whether the header certainly names a concept with one of `names`."""
        return self.certain_concept is not None and self.certain_concept.name in names


@lru_cache(maxsize=20_000)
def match_header(header: str) -> HeaderMatch:
    """Return the concept that `header` names, in any language of the lexicon."""
    words = tuple(split_words(header))
    if _is_anonymous(words):
        return HeaderMatch(None, "the header is anonymous", False, "anonymous", words)
    phrases = _parse_phrases(header)
    senses = _collect_senses(phrases)
    certain_senses = _collect_senses([item for item in phrases if not item.is_uncertain])
    if match := _match_phrases(phrases, words) or _match_without_affixes(phrases, words):
        return match
    if unknown_phrases := [item for item in phrases if "unknown_word" in item.senses]:
        evidence = f"the header has unknown words: {_quote_phrases(unknown_phrases)}"
        return HeaderMatch(None, evidence, False, "unknown", words)
    has_abbreviation = "letters" in senses or senses != certain_senses
    if has_abbreviation and certain_senses <= expand_senses("NEUTRAL|CODING") - {"amount"}:
        return HeaderMatch(None, "the header is an unclear abbreviation", False, "unknown", words)
    return HeaderMatch(None, "the header has only ordinary words", False, "understood", words)


def has_header_tag(tag: str, header: str) -> bool:
    """Return whether `header` has `tag`: "logarithm", or a key of `[tags]` in senses.toml."""
    if tag == "logarithm":  # Scoring reads this tag, so it must not load the language files.
        words = split_words(header)
        return words[-1:] == ["l"] or not set(words).isdisjoint(read_data_file("basics")[tag])
    senses = _collect_senses(_parse_phrases(header))
    return any(parse_rule(text).matches(senses) for text in read_data_file("senses")["tags"][tag])


def _match_phrases(phrases: list[Phrase], words: tuple[str, ...]) -> HeaderMatch | None:
    """Return the match of the header with `words`, if its `phrases` satisfy a rule."""
    senses = _collect_senses(phrases)
    if not (found := find_concept(senses)):
        return None
    concept, rule = found
    certain_senses = _collect_senses([item for item in phrases if not item.is_uncertain])
    is_tentative = rule.is_tentative or any(map(certain_senses.isdisjoint, rule.required))
    evidence = _describe_match(concept, rule, phrases)
    return HeaderMatch(_set_unit(concept, senses), evidence, is_tentative, "understood", words)


def _match_without_affixes(phrases: list[Phrase], words: tuple[str, ...]) -> HeaderMatch | None:
    """Match `phrases` without a table prefix, as in `xqz_income`, or a period suffix, as in `_6m`.

    The other phrases must name a subject: in `xqz_status`, the prefix could be a protected trait.
    A match with an excluded role is tentative, because an affix could refer to another debt.
    """
    start = int(len(phrases) > 1 and _is_table_prefix(phrases[0]))
    has_period_suffix = (
        len(phrases) > 2
        and "digits" in phrases[-2].senses
        and not phrases[-1].senses.isdisjoint(_TIME_UNITS)
    )
    if not (start or has_period_suffix):
        return None
    for end in (None, -2) if has_period_suffix else (None,):
        stem = phrases[start:end]
        certain_senses = _collect_senses([item for item in stem if not item.is_uncertain])
        if certain_senses - expand_senses("GENERIC") and (match := _match_phrases(stem, words)):
            return match if match.has_role("input") else replace(match, is_tentative=True)
    return None


def _is_table_prefix(phrase: Phrase) -> bool:
    is_unknown = phrase.is_uncertain or "unknown_word" in phrase.senses
    return is_unknown and phrase.text.isascii() and len(phrase.text) <= _MAX_PREFIX_LENGTH


@lru_cache(maxsize=20_000)
def _parse_phrases(header: str) -> list[Phrase]:
    return parse_header(split_words(header)[:_MAX_HEADER_WORDS])


def _collect_senses(phrases: list[Phrase]) -> frozenset[str]:
    return frozenset(sense for phrase in phrases for sense in phrase.senses)


def _is_anonymous(words: tuple[str, ...]) -> bool:
    """Return whether `words` are only numbers, single letters and words such as "feature"."""
    placeholders = read_data_file("senses")["placeholders"].split()
    return all(
        word.isdigit() or word in placeholders or (len(word) == 1 and word.isascii())
        for word in words
    )


def _set_unit(concept: Concept, senses: frozenset[str]) -> Concept:
    """Return `concept` with the unit of time that the header's `senses` state, if it has one."""
    if concept.unit not in _TIME_UNITS:
        return concept
    units = [unit for unit in _TIME_UNITS if unit in senses]
    if units == ["days"] and concept.unit != "days":
        # Some tapes count days backwards from the application, as negative numbers.
        return replace(concept, unit="days", direction=None)
    return replace(concept, unit=units[0] if len(units) == 1 else None)


def _describe_match(concept: Concept, rule: Rule, phrases: list[Phrase]) -> str:
    required_senses = frozenset[str]().union(*rule.required)
    matched_phrases = [phrase for phrase in phrases if phrase.senses & required_senses]
    return f"{_quote_phrases(matched_phrases)} in the header means {concept.name.replace('_', ' ')}"


def _quote_phrases(phrases: list[Phrase]) -> str:
    return '"' + " ".join(phrase.text for phrase in phrases) + '"'
