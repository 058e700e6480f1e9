"""Turns headers and concept names into labels that read well within a sentence."""

import re

from softscore.data.inference.concept_rules import read_concept_rules
from softscore.data.lexicon import match_header

_WORD_BOUNDARY = re.compile(
    r"[\s_./]+|(?<=[a-z])(?=[A-Z\d])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=\d)(?=[A-Za-z])"
)
_MONTH_COUNT = re.compile(r"(?<=\d )m\b")
_MAX_PHRASE_WORDS = 5


def expand_header(header: str) -> str:
    """Return `header` as lower-case words, with the usual abbreviations written out.

    "NumInqLast6M" becomes "number of inquiries in the last 6 months". An anonymous header, such as
    "x12", has no words to expand.
    """
    if match_header(header).status == "anonymous":
        return header.replace("_", " ")
    abbreviations = read_concept_rules()["abbreviations"]
    words = [word.lower() for word in _WORD_BOUNDARY.split(header) if word]
    expansions = []
    while words:
        phrases = (" ".join(words[:length]) for length in range(_MAX_PHRASE_WORDS, 0, -1))
        phrase = next((phrase for phrase in phrases if phrase in abbreviations), words[0])
        expansions.append(abbreviations.get(phrase, phrase))
        del words[: phrase.count(" ") + 1]
    label = _MONTH_COUNT.sub("months", " ".join(expansions)).replace(" of of ", " of ")
    # "inquiry_cnt" has its words in the other order.
    return re.sub(r"^(.+) (number of|percentage of)$", r"\2 \1", label)


def to_sentence_label(label: str) -> str:
    """Return a concept's `label` without its initial capital."""
    return label[0].lower() + label[1:]
