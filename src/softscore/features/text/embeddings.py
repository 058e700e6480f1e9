"""Word vectors, trained on a tape's texts or read from a GloVe file."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from softscore.arrays import Floats
from softscore.errors import SoftscoreError, format_value
from softscore.features.text.tokenization import replace_digits_with_zero

SUBWORD_BUCKET_COUNT = 1 << 17
_MIN_SUBWORD_LENGTH = 3
_MAX_SUBWORD_LENGTH = 6
_MAX_HASHED_WORD_LENGTH = 100
_FNV32_OFFSET_BASIS = 2166136261
_FNV32_PRIME = 16777619
_GLOVE_HEAD_LINES = 100_000
"""A GloVe file is sorted by frequency. After this many lines, only the tape's words are loaded."""


@dataclass(frozen=True)
class WordEmbedding:
    """Word vectors.

    Attributes:
        words: The vocabulary.
        vectors: A row for each word.
        subword_vectors: For FastText, a row for each bucket of `hash_subwords`. Otherwise empty.
    """

    words: list[str]
    vectors: Floats
    subword_vectors: Floats


def train_embedding(
    texts: list[list[str]],
    word_counts: dict[str, int],
    use_subwords: bool,
    seed: int,
    *,
    vector_size: int,
    window: int,
    epochs: int,
) -> WordEmbedding:
    """Train skip-gram vectors with gensim.

    Args:
        texts: The words of each training text.
        word_counts: The vocabulary, with each word's frequency.
        use_subwords: Whether to train FastText instead of Word2Vec.
        seed: The random seed.
        vector_size: The number of dimensions.
        window: The maximum distance between a word and a context word.
        epochs: The number of passes over `texts`.
    """
    from gensim.models import FastText, Word2Vec

    no_vectors = np.zeros((0, vector_size), np.float32)
    if not word_counts:
        return WordEmbedding([], no_vectors, no_vectors)
    parameters = {
        "vector_size": vector_size,
        "window": window,
        "epochs": epochs,
        "sg": 1,
        "min_count": 1,
        "workers": 1,  # Training with several workers is not deterministic.
        "seed": seed,
    }
    if use_subwords:
        model = FastText(
            bucket=SUBWORD_BUCKET_COUNT,
            min_n=_MIN_SUBWORD_LENGTH,
            max_n=_MAX_SUBWORD_LENGTH,
            **parameters,
        )
    else:
        model = Word2Vec(**parameters)
    model.build_vocab_from_freq(word_counts)
    model.train(texts, total_examples=len(texts), epochs=model.epochs)
    subword_vectors = model.wv.vectors_ngrams if use_subwords else no_vectors
    return WordEmbedding(list(model.wv.index_to_key), model.wv.vectors, subword_vectors)


@lru_cache(maxsize=100_000)
def hash_subwords(word: str) -> list[int]:
    """Return FastText's bucket for each character n-gram of `word`, without importing gensim."""
    delimited_word = f"<{word[:_MAX_HASHED_WORD_LENGTH]}>"
    buckets = []
    for length in range(_MIN_SUBWORD_LENGTH, _MAX_SUBWORD_LENGTH + 1):
        for start in range(len(delimited_word) - length + 1):
            subword_hash = _FNV32_OFFSET_BASIS
            for byte in delimited_word[start : start + length].encode():
                sign_extended = byte | 0xFFFFFF00 if byte > 127 else byte
                subword_hash = (subword_hash ^ sign_extended) * _FNV32_PRIME & 0xFFFFFFFF
            buckets.append(subword_hash % SUBWORD_BUCKET_COUNT)
    return buckets


def read_glove(path: Path, tape_words: Collection[str]) -> WordEmbedding:
    """Read word vectors from a text file.

    Args:
        path: A file with a word and its numbers on each line. It may start with word2vec's
            header of two counts.
        tape_words: The tape's common words, which are loaded wherever they are in the file.

    Raises:
        SoftscoreError: The file is unreadable or malformed, or has none of `tape_words`.
    """
    vector_by_word: dict[str, Floats] = {}
    vector_size = 0
    for line_number, line in _iter_nonblank_lines(path):
        if not vector_size:
            tokens = line.split()
            is_header = len(tokens) == 2 and "".join(tokens).isdigit()
            if is_header:
                continue
            vector_size = len(tokens) - 1
        if line_number > _GLOVE_HEAD_LINES and line.split(None, 1)[0].lower() not in tape_words:
            continue
        parsed_line = _parse_glove_line(line, vector_size)
        if parsed_line is None:
            raise SoftscoreError(
                f"{path.name}, line {line_number}: {format_value(line, 40)} is not a word and "
                f"{vector_size or 'its'} numbers separated by spaces, as the GloVe format requires."
            )
        word, vector = parsed_line
        # Prepared texts have no digit other than "0".
        if word == replace_digits_with_zero(word):
            vector_by_word.setdefault(word.lower(), vector)
    if not vector_by_word.keys() & tape_words:
        raise SoftscoreError(f"{path.name} has a vector for none of the tape's common words.")
    vectors = np.array(list(vector_by_word.values()))
    return WordEmbedding(list(vector_by_word), vectors, np.zeros((0, vector_size), np.float32))


def _parse_glove_line(line: str, vector_size: int) -> tuple[str, Floats] | None:
    """Return the word, which may contain spaces, and its vector; or None if `line` is malformed."""
    word, *numbers = line.rsplit(None, vector_size)
    try:
        vector = np.array(numbers, dtype=np.float32)
    except ValueError:
        return None
    has_extra_number = " " in word and word[-1].isdigit() and "." in word.rpartition(" ")[2]
    has_valid_size = 0 < len(vector) == vector_size and not has_extra_number
    return (word, vector) if has_valid_size and np.isfinite(vector).all() else None


def _iter_nonblank_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the number and stripped content of each non-blank line of `path`."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            for line_number, line in enumerate(map(str.strip, file), 1):
                if line:
                    yield line_number, line
    except UnicodeDecodeError:
        raise SoftscoreError(
            f"{path.name} is not text in UTF-8. Decompress it, or save the vectors as UTF-8 text."
        ) from None
    except OSError as error:
        raise SoftscoreError(f"The word vectors {path} can't be read: {error.strerror}.") from None
