"""Neutralizes the scores of texts unlike the training texts, such as those in another language."""

from dataclasses import dataclass

import numpy as np

from softscore.arrays import Floats, Ints, NamedArrays
from softscore.features.text.tokenization import TokenizedTexts, hash_vocabulary

_MIN_DOCUMENT_COUNT = 5
"""A word is in the vocabulary if at least this many training texts contain it."""
_THRESHOLD_QUANTILE = 0.01
"""Each threshold is this quantile of the training texts, up to the caps below."""
_KNOWN_FRACTION_CAP = 0.5
_WORD_COUNT_CAP = 4
_MIN_WORD_COUNT_KEY = "fewest_words"


@dataclass(frozen=True)
class VocabularyFilter:
    """Sets the log-odds of a text to 0 if it is too short or has too many unknown words.

    Attributes:
        word_hashes: The sorted hashes of the vocabulary.
        min_known_fraction: The minimum fraction of a text's words that are in the vocabulary.
            It is below its cap only in columns, such as names, where many training texts are.
        min_word_count: The minimum number of words, or None for no minimum. The mean vector of
            one or two words is far from that of any longer text, so its score is unreliable.
    """

    word_hashes: Ints
    min_known_fraction: float
    min_word_count: int | None

    @classmethod
    def fit(cls, texts: TokenizedTexts, train_indices: Ints) -> VocabularyFilter:
        """Fit the vocabulary and both thresholds to the `texts` at `train_indices`."""
        word_ids = np.flatnonzero(texts.count_documents(train_indices) >= _MIN_DOCUMENT_COUNT)
        word_hashes, _ = hash_vocabulary([texts.vocabulary[word_id] for word_id in word_ids])
        if not len(train_indices):
            return cls(word_hashes, min_known_fraction=0.0, min_word_count=0)
        known_fractions = _compute_known_fractions(texts, word_hashes)[train_indices]
        word_counts = texts.word_ids.lengths[train_indices]
        low_fraction = float(np.quantile(known_fractions, _THRESHOLD_QUANTILE))
        low_count = int(np.quantile(word_counts, _THRESHOLD_QUANTILE, method="lower"))
        return cls(
            word_hashes, min(low_fraction, _KNOWN_FRACTION_CAP), min(low_count, _WORD_COUNT_CAP)
        )

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> VocabularyFilter:
        stored_count = arrays.get(_MIN_WORD_COUNT_KEY)
        min_word_count = None if stored_count is None else int(stored_count[0])
        return cls(arrays["familiar"], float(arrays["familiar_share"][0]), min_word_count)

    def to_arrays(self) -> NamedArrays:
        arrays: NamedArrays = {
            "familiar": self.word_hashes,
            "familiar_share": np.array([self.min_known_fraction]),
        }
        if self.min_word_count is not None:
            arrays[_MIN_WORD_COUNT_KEY] = np.array([self.min_word_count], np.float64)
        return arrays

    def apply(self, texts: TokenizedTexts, log_odds: Floats) -> Floats:
        """Return `log_odds` with 0, as for an empty text, for each of `texts` that fails."""
        passes = _compute_known_fractions(texts, self.word_hashes) >= self.min_known_fraction
        if self.min_word_count is not None:
            passes &= texts.word_ids.lengths >= self.min_word_count
        return np.where(passes, log_odds, 0)


def remove_min_word_count(signal_arrays: NamedArrays) -> NamedArrays:
    """Return `signal_arrays` without the filter's minimum length, to score single words."""
    return {key: array for key, array in signal_arrays.items() if key != _MIN_WORD_COUNT_KEY}


def _compute_known_fractions(texts: TokenizedTexts, word_hashes: Ints) -> Floats:
    is_known = texts.lookup_words(word_hashes) < len(word_hashes)
    known_counts = texts.sum_word_values(is_known.astype(np.float64))
    return known_counts / np.maximum(texts.word_ids.lengths, 1)
