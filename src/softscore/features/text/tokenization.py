"""Prepared texts as ragged arrays of integer ids, and deduplication of texts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from softscore.arrays import Ints
from softscore.features.text.word_hashing import hash_words

_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)


def replace_digits_with_zero(text: str) -> str:
    """Replace each digit with "0", so that a model can use a number's magnitude but not an age."""
    return text.translate(_DIGITS_TO_ZERO)


@dataclass(frozen=True)
class RaggedArray:
    """Rows of different lengths. Row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: Any
    offsets: Ints

    @classmethod
    def from_sequences(cls, sequences: Sequence[Sequence[int]]) -> RaggedArray:
        offsets = np.cumsum([0, *map(len, sequences)])
        return cls(np.fromiter(chain.from_iterable(sequences), np.int32, offsets[-1]), offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Any:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)


@dataclass(frozen=True)
class UniqueTexts:
    """The deduplicated texts of a column.

    Attributes:
        texts: The unique non-empty texts, with each digit replaced by "0".
        inverse_indices: For each row of the column, its index in `texts`, or -1 if it is empty.
    """

    texts: list[str]
    inverse_indices: Ints

    @classmethod
    def from_column(cls, prepared_texts: pl.Series) -> UniqueTexts:
        index_by_text = {"": -1}
        inverse_indices = [
            index_by_text.setdefault(replace_digits_with_zero(text), len(index_by_text) - 1)
            for text in prepared_texts.to_list()
        ]
        return cls(list(index_by_text)[1:], np.array(inverse_indices, dtype=np.int64))

    def get_text_indices(self, rows: Ints) -> Ints:
        """Return the sorted, unique indices in `texts` of the column's `rows`."""
        text_indices = np.unique(self.inverse_indices[rows])
        return text_indices[text_indices >= 0]

    def expand_to_rows(self, rows: Ints, text_values: Any) -> Any:
        """Return a value for each of `rows`. An empty text gets 0.

        Args:
            rows: Row indices of the column.
            text_values: An array with a value for each index of `get_text_indices(rows)`.
        """
        # The extra last element stays 0, and is selected by the index -1.
        all_values = np.zeros((len(self.texts) + 1, *text_values.shape[1:]), text_values.dtype)
        all_values[self.get_text_indices(rows)] = text_values
        return all_values[self.inverse_indices[rows]]


@dataclass(frozen=True)
class TokenizedTexts:
    """Texts split at whitespace.

    Attributes:
        vocabulary: The unique words, in order of first appearance.
        word_ids: For each text, the index in `vocabulary` of each of its words.
    """

    vocabulary: list[str]
    word_ids: RaggedArray

    @classmethod
    def from_texts(cls, texts: Iterable[str], max_words: int) -> TokenizedTexts:
        """Tokenize the first `max_words` words of each of `texts`."""
        id_by_word: dict[str, int] = {}
        word_ids = []
        for text in texts:
            words = text.split(None, max_words)[:max_words]
            word_ids.append([id_by_word.setdefault(word, len(id_by_word)) for word in words])
        return cls(list(id_by_word), RaggedArray.from_sequences(word_ids))

    def build_count_matrix(self) -> Any:
        """Return a sparse matrix of counts, with a row for each text and a column for each word."""
        from scipy.sparse import csr_array

        word_ids = self.word_ids
        # `sum_duplicates` works in place, so the matrix needs its own copies of the index arrays.
        matrix = csr_array(
            (np.ones(len(word_ids.values)), word_ids.values.copy(), word_ids.offsets.copy()),
            (len(word_ids), len(self.vocabulary)),
        )
        matrix.sum_duplicates()
        return matrix

    def count_documents(self, text_indices: Ints) -> Ints:
        """Return, for each vocabulary word, how many of the texts at `text_indices` contain it."""
        counts = self.build_count_matrix()[text_indices]
        return np.bincount(counts.indices, minlength=len(self.vocabulary))

    def sum_word_values(self, word_values: Any) -> Any:
        """Sum `word_values`, which has a row for each vocabulary word, over each text's words."""
        totals = np.zeros((len(self.word_ids), *word_values.shape[1:]))
        has_words = self.word_ids.lengths > 0
        if has_words.any():
            starts = self.word_ids.offsets[:-1][has_words]
            totals[has_words] = np.add.reduceat(word_values[self.word_ids.values], starts)
        return totals

    def lookup_words(self, sorted_hashes: Ints) -> Ints:
        """Return each vocabulary word's index in `sorted_hashes`, or their number if absent."""
        word_hashes = hash_words(self.vocabulary)
        indices = np.searchsorted(sorted_hashes, word_hashes)
        is_present = np.append(sorted_hashes, np.uint64(0))[indices] == word_hashes
        return np.where(is_present, indices, len(sorted_hashes))


def hash_vocabulary(words: list[str]) -> tuple[Ints, Ints]:
    """Return the sorted, unique hashes of `words`, and the index of each hash's word.

    A model stores these hashes instead of the borrowers' words.
    """
    return np.unique(hash_words(words), return_index=True)
