"""Tokenizers that convert prepared texts to the input ids of a neural network.

A model stores its own copy of its tokenizer.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from softscore.arrays import Ints, NamedArrays
from softscore.features.text.tokenization import RaggedArray, TokenizedTexts

PADDING_MULTIPLE = 8
"""Texts are padded to a multiple of this many tokens."""


class TextTokenizer(Protocol):
    def encode(self, texts: list[str]) -> RaggedArray:
        """Return the token ids of each of the prepared `texts`."""

    def to_arrays(self) -> NamedArrays:
        """Return the arrays that a model stores."""


@dataclass(frozen=True)
class SubwordTokenizer:
    """The tokenizer of a pretrained encoder.

    Attributes:
        tokenizer_json: The UTF-8 bytes of a serialized `tokenizers.Tokenizer`.
        vocabulary_size: The number of tokens for which the encoder has an embedding.
        unknown_id: The id that replaces any id of `vocabulary_size` or more.
    """

    tokenizer_json: Ints
    vocabulary_size: int
    unknown_id: int

    @classmethod
    def from_tokenizer(
        cls, tokenizer: Any, vocabulary_size: int, unknown_id: int
    ) -> SubwordTokenizer:
        """Serialize `tokenizer`, a `tokenizers.Tokenizer` with truncation enabled."""
        tokenizer_json = np.frombuffer(tokenizer.to_str().encode(), dtype=np.uint8)
        return cls(tokenizer_json, vocabulary_size, unknown_id)

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> SubwordTokenizer:
        vocabulary_size, unknown_id = arrays["unknown"].tolist()
        return cls(arrays["tokenizer"], vocabulary_size, unknown_id)

    def to_arrays(self) -> NamedArrays:
        return {
            "tokenizer": self.tokenizer_json,
            "unknown": np.array([self.vocabulary_size, self.unknown_id]),
        }

    @cached_property
    def tokenizer(self) -> Any:
        """The deserialized `tokenizers.Tokenizer`."""
        from tokenizers import Tokenizer

        return Tokenizer.from_str(self.tokenizer_json.tobytes().decode())

    @property
    def max_tokens(self) -> int:
        return self.tokenizer.truncation["max_length"]

    def encode(self, texts: list[str]) -> RaggedArray:
        """Return the token ids of each of `texts`, truncated to `max_tokens`."""
        encodings = self.tokenizer.encode_batch_fast(self._truncate_words(texts))
        token_ids = RaggedArray.from_sequences([encoding.ids for encoding in encodings])
        token_ids.values[token_ids.values >= self.vocabulary_size] = self.unknown_id
        return token_ids

    def get_word_indices(self, text: str) -> Ints:
        """Return the index in `text` of each token's word, or -1 for a special token."""
        encoding = self.tokenizer.encode(self._truncate_words([text])[0])
        word_indices = [text.count(" ", 0, end - 1) for _, end in encoding.offsets]
        return np.where(encoding.special_tokens_mask, -1, word_indices)

    def _truncate_words(self, texts: list[str]) -> list[str]:
        """Keep the first `max_tokens` words. Each word is at least one token, so none is lost."""
        max_words = self.max_tokens
        return [" ".join(text.split(" ", max_words)[:max_words]) for text in texts]


@dataclass(frozen=True)
class WordTokenizer:
    """Gives each word one id. 0 is padding, and `len(word_hashes) + 1` is any unknown word.

    Attributes:
        word_hashes: The sorted hashes of the vocabulary. The word at index `i` has the id `i + 1`.
        max_words: Texts are truncated to this many words.
    """

    word_hashes: Ints
    max_words: int

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> WordTokenizer:
        return cls(arrays["hashes"], int(arrays["most"][0]))

    def to_arrays(self) -> NamedArrays:
        return {"hashes": self.word_hashes, "most": np.array([self.max_words])}

    def encode(self, texts: list[str]) -> RaggedArray:
        """Return the ids of each of `texts`, padded to a multiple of `PADDING_MULTIPLE`.

        Because the padding is the same in training and scoring, the network needs no mask.
        """
        tokenized = TokenizedTexts.from_texts(texts, self.max_words)
        word_ids = tokenized.word_ids
        lengths = word_ids.lengths
        padded_lengths = (lengths + PADDING_MULTIPLE - 1) // PADDING_MULTIPLE * PADDING_MULTIPLE
        padded_offsets = np.r_[0, padded_lengths.cumsum()]
        shifts = np.repeat(padded_offsets[:-1] - word_ids.offsets[:-1], lengths)
        token_id_by_word = tokenized.lookup_words(self.word_hashes) + 1
        token_ids = np.zeros(padded_offsets[-1], dtype=np.int32)
        token_ids[np.arange(len(shifts)) + shifts] = token_id_by_word[word_ids.values]
        return RaggedArray(token_ids, padded_offsets)
