"""Parses a header into phrases, each with its senses in the header's language."""

from collections import Counter
from dataclasses import dataclass, replace

from softscore.data.lexicon.concepts import expand_senses
from softscore.data.lexicon.data_files import ENGLISH
from softscore.data.lexicon.dictionary import ORDINARY_SENSES, Reading, load_dictionary
from softscore.data.lexicon.normalization import is_unspaced_script
from softscore.data.lexicon.spelling import Spelling, resolve_word

_MAX_PHRASE_WORDS = 6


@dataclass(frozen=True)
class Phrase:
    """Consecutive words of a header, with their senses and whether those are uncertain."""

    text: str
    senses: frozenset[str]
    is_uncertain: bool = False


def parse_header(words: list[str]) -> list[Phrase]:
    """Group `words` into the longest phrases that the dictionary has, and give each its senses."""
    dictionary = load_dictionary()
    unresolved_spans = _group_words([Spelling(word) for word in words])
    spellings = [
        spelling
        for span in unresolved_spans
        for spelling in (span if len(span) > 1 else resolve_word(span[0].word))
    ]
    spans = _group_words(spellings)
    language_scores: Counter[str] = Counter()
    for span in spans:
        key = _join_words(span)
        language_scores.update(dict.fromkeys(dictionary.get(key, ()), len(key)))
    phrases = [_read_span(span, language_scores) for span in spans]
    for apply_context in (
        _read_day_unit,
        _discard_unlikely_trait,
        _attach_age,
        _mark_inverse_ratio,
    ):
        phrases = [apply_context(phrases, index) for index in range(len(phrases))]
    return phrases


def _join_words(span: list[Spelling]) -> str:
    return "".join(spelling.word for spelling in span)


def _group_words(spellings: list[Spelling]) -> list[list[Spelling]]:
    """Partition `spellings` into the fewest spans that are each a phrase or a single word."""
    partitions: list[list[list[Spelling]]] = [[]]
    for end in range(1, len(spellings) + 1):
        candidates = [
            [*partitions[start], spellings[start:end]]
            for start in reversed(range(max(0, end - _MAX_PHRASE_WORDS), end))
            if start == end - 1 or _is_phrase(spellings[start:end])
        ]
        partitions.append(min(candidates, key=len))
    return partitions[-1]


def _is_phrase(span: list[Spelling]) -> bool:
    """Return whether the words of `span` form a phrase, or a long word written in parts."""
    key = _join_words(span)
    readings = load_dictionary().get(key, {}).values()
    return any(reading.has_several_words or len(key.encode()) > 5 for reading in readings)


def _read_span(span: list[Spelling], language_scores: Counter[str]) -> Phrase:
    """Read `span` in the language that explains most of the header, by `language_scores`."""
    text = " ".join(spelling.word for spelling in span)
    readings = load_dictionary().get(_join_words(span))
    if not readings:
        return Phrase(text, frozenset({_classify_unknown_word(text)}))
    best_score = max(language_scores[language] for language in readings)
    best_readings = {
        language: reading
        for language, reading in readings.items()
        if language_scores[language] == best_score
    }
    reading = _choose_reading(best_readings)
    # A short word of another language than the header's is more likely an abbreviation.
    is_foreign = ENGLISH not in readings and best_score < max(language_scores.values())
    is_guess = len(span) == 1 and span[0].is_guess
    is_uncertain = reading.is_ambiguous or is_guess or (is_foreign and len(text.encode()) <= 3)
    return Phrase(text, reading.senses, is_uncertain)


def _choose_reading(readings: dict[str, Reading]) -> Reading:
    """Choose among `readings` in equally likely languages: sensitive, then English, then a term."""
    english_reading = readings.get(ENGLISH)
    if english_reading and english_reading.is_sensitive:
        return english_reading
    for reading in readings.values():
        if reading.is_sensitive:
            return replace(reading, is_ambiguous=True) if english_reading else reading
    terms = [reading for reading in readings.values() if "ordinary_word" not in reading.senses]
    if english_reading in terms or not terms:
        return english_reading or next(iter(readings.values()))
    return terms[0]


def _classify_unknown_word(word: str) -> str:
    if word.isdigit():
        return "digits"
    return "letters" if len(word) <= 2 and not is_unspaced_script(word) else "unknown_word"


def _read_day_unit(phrases: list[Phrase], index: int) -> Phrase:
    """Return the phrase at `index`, with the sense `days` if it is the "d" or "j" of "90d"."""
    phrase = phrases[index]
    if phrase.text in ("d", "j") and index > 0 and phrases[index - 1].text.isdigit():
        return Phrase(phrase.text, frozenset({"days"}))
    return phrase


def _discard_unlikely_trait(phrases: list[Phrase], index: int) -> Phrase:
    """Return the phrase at `index`, as harmless if it is an uncertain trait in a financial header.

    For example, "dep" means dependants in `dep_count`, but deposits in `dep_balance`.
    """
    phrase = phrases[index]
    if phrase.is_uncertain and phrase.senses & expand_senses("SENSITIVE") - {"state"}:
        certain_phrases = [other for other in phrases if not other.is_uncertain]
        if any(other.senses & expand_senses("FINANCIAL") for other in certain_phrases):
            return replace(phrase, senses=ORDINARY_SENSES)
    return phrase


def _mark_inverse_ratio(phrases: list[Phrase], index: int) -> Phrase:
    """Return the phrase at `index`, with the sense `inverse` if it is "debt" in "income/debt"."""
    phrase = phrases[index]
    if phrase.senses & expand_senses("NUMERATOR") and any(
        other.senses & expand_senses("DENOMINATOR") for other in phrases[:index]
    ):
        return replace(phrase, senses=phrase.senses | {"inverse"})
    return phrase


def _attach_age(phrases: list[Phrase], index: int) -> Phrase:
    """Return the phrase at `index`, with `age` changed to `duration` if a thing has that age.

    An age belongs to the nearest person or thing. Words after "at" name an event, as in "age at
    account opening", and the owner of a thing is a person, as in "age of business owner".
    """
    phrase = phrases[index]
    if "age" not in phrase.senses or any("owner" in other.senses for other in phrases):
        return phrase
    subjects = []
    for other_index, other in enumerate(phrases):
        if other_index > index and "at" in other.senses:
            break
        is_thing = not other.senses.isdisjoint(expand_senses("THING"))
        if is_thing or "person" in other.senses:
            subjects.append((abs(other_index - index), is_thing))
    if subjects and min(subjects)[1]:
        return replace(phrase, senses=phrase.senses - {"age"} | {"duration"})
    return phrase
