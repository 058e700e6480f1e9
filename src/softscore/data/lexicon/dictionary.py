"""An index of the phrases of all language files."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from softscore.data.lexicon.concepts import expand_senses
from softscore.data.lexicon.data_files import read_language_files
from softscore.data.lexicon.normalization import fold_characters

_UMLAUT_DIGRAPHS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})


@dataclass(frozen=True)
class Reading:
    """What a phrase means in one language.

    Attributes:
        senses: The phrase's senses.
        is_ambiguous: Whether the phrase has another, harmless meaning in that language.
        has_several_words: Whether the language file writes the phrase as several words.
    """

    senses: frozenset[str]
    is_ambiguous: bool = False
    has_several_words: bool = False

    @property
    def is_sensitive(self) -> bool:
        """Whether one of the senses names a protected trait or personal data."""
        return not self.senses.isdisjoint(expand_senses("SENSITIVE"))


ORDINARY_SENSES = frozenset({"ordinary_word"})

_make_reading = cache(Reading)  # The phrases of an entry share their readings.


@cache
def load_dictionary() -> dict[str, dict[str, Reading]]:
    """Return the readings by language of each phrase. A key has no spaces, as in "dateofbirth"."""
    dictionary: dict[str, dict[str, Reading]] = {}
    component_words = []
    for language, contents in read_language_files().items():
        entries = [(ORDINARY_SENSES, contents.get("vocabulary", ""))]
        entries += [(frozenset(key.split("-")), text) for key, text in contents["terms"].items()]
        for senses, phrases in entries:
            is_sensitive = Reading(senses).is_sensitive
            for phrase in split_phrases(phrases):
                words = phrase.removesuffix("?").split("_")
                reading = _make_reading(senses, phrase[-1] == "?", len(words) > 1)
                dictionary.setdefault("".join(words), {})[language] = reading
                if reading.has_several_words and not is_sensitive:
                    component_words += [(language, word) for word in words if len(word) > 1]
    # The words of a harmless phrase are harmless, unless a language gives them a meaning.
    for language, word in [item for item in component_words if item[1] not in dictionary]:
        dictionary.setdefault(word, {})[language] = _make_reading(ORDINARY_SENSES)
    return dictionary


def split_phrases(phrases: str) -> Iterator[str]:
    """Yield each of the space-separated `phrases`, folded. "ä" is also spelled as "ae"."""
    yield from fold_characters(phrases).casefold().split()
    if (transliterated := phrases.translate(_UMLAUT_DIGRAPHS)) != phrases:
        yield from fold_characters(transliterated).casefold().split()
