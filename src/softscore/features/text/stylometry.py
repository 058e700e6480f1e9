"""Measures of writing style: readability, sentiment and deception cues."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from softscore.arrays import Floats
from softscore.utils.config import read_toml

WORD_PATTERN = re.compile(r"[^\W_]+(?:['.,][^\W_]+)*")
_SENTENCE_END = re.compile(r"[.!?]+(?:\s|$)")
_VOWEL_GROUP = re.compile("[aeiouy]+")
_SILENT_ENDING = re.compile(r"(?:[^aeiouyl]e|[aeiouy]le|[^aeiouydt]ed|[^aeiouyscgxzhl]es)$")
_COMPLEX_WORD_SYLLABLES = 3


def load_deception_cues() -> list[list[str]]:
    """Return the words of each category in `cues.toml`, in file order."""
    categories = read_toml(Path(__file__).with_name("cues.toml"))
    return [words.split() for words in categories.values()]


@lru_cache(maxsize=100_000)
def count_syllables(word: str) -> int:
    """Estimate the number of syllables in `word` from English spelling rules."""
    syllable_count = len(_VOWEL_GROUP.findall(word))
    if _SILENT_ENDING.search(word):
        syllable_count -= 1
    return max(syllable_count, 1)


def compute_readability(texts: Sequence[str]) -> Floats:
    """Return a row of Flesch reading ease and Gunning fog index for each of lower-case `texts`.

    Both are 0 for a text without words.
    """
    scores = np.zeros((len(texts), 2))
    for row, text in enumerate(texts):
        syllable_counts = [count_syllables(word) for word in WORD_PATTERN.findall(text)]
        word_count = len(syllable_counts)
        if not word_count:
            continue
        sentences = [part for part in _SENTENCE_END.split(text) if WORD_PATTERN.search(part)]
        words_per_sentence = word_count / len(sentences)
        complex_word_count = sum(count >= _COMPLEX_WORD_SYLLABLES for count in syllable_counts)
        flesch = 206.835 - 1.015 * words_per_sentence - 84.6 * sum(syllable_counts) / word_count
        fog = 0.4 * (words_per_sentence + 100 * complex_word_count / word_count)
        scores[row] = (flesch, fog)
    return scores


def compute_sentiment(texts: Sequence[str]) -> Floats:
    """Return a row of TextBlob's polarity (-1 to 1) and subjectivity (0 to 1) for each text."""
    from textblob.en import sentiment

    return np.array([tuple(sentiment(text)) for text in texts]).reshape(-1, 2)
