import numpy as np
import polars as pl
import pytest

from softscore.features.text.out_of_vocabulary import VocabularyFilter, remove_min_word_count
from softscore.features.text.token_encoding import SubwordTokenizer, WordTokenizer
from softscore.features.text.tokenization import TokenizedTexts, UniqueTexts, hash_vocabulary


def test_unique_texts_merge_equal_texts_and_give_empty_ones_zero():
    unique_texts = UniqueTexts.from_column(pl.Series(["pay 25", "", "car", "pay 64"]))
    assert unique_texts.texts == ["pay 00", "car"]
    assert unique_texts.expand_to_rows(np.arange(4), np.array([7, 9])).tolist() == [7, 0, 9, 7]


def test_word_tokenizer_truncates_and_pads_after_round_trip():
    word_hashes, _ = hash_vocabulary(["pay"])
    arrays = WordTokenizer(word_hashes, max_words=3).to_arrays()
    assert arrays.keys() == {"hashes", "most"}
    token_ids = WordTokenizer.from_arrays(arrays).encode(["pay the pay pay", ""])
    assert token_ids[0].tolist() == [1, 2, 1, 0, 0, 0, 0, 0]
    assert token_ids[1].tolist() == []


def test_subword_tokenizer_reads_and_writes_stored_keys():
    stored = {"tokenizer": np.frombuffer(b"{}", np.uint8), "unknown": np.array([30, 4])}
    tokenizer = SubwordTokenizer.from_arrays(stored | {"graph": np.zeros(1)})
    assert tokenizer.vocabulary_size == 30
    assert tokenizer.unknown_id == 4
    np.testing.assert_equal(tokenizer.to_arrays(), stored)


@pytest.fixture
def filter_arrays():
    texts = TokenizedTexts.from_texts(["pay off the cards"] * 5, max_words=10)
    return VocabularyFilter.fit(texts, np.arange(5)).to_arrays()


def apply_filter(arrays, texts):
    tokenized_texts = TokenizedTexts.from_texts(texts, max_words=10)
    return VocabularyFilter.from_arrays(arrays).apply(tokenized_texts, np.ones(len(texts))).tolist()


def test_vocabulary_filter_zeroes_short_and_unknown_texts(filter_arrays):
    texts = ["pay off las tarjetas", "pay todas las tarjetas", "pay cards"]
    assert apply_filter(filter_arrays, texts) == [1, 0, 0]


def test_vocabulary_filter_without_min_word_count_accepts_single_words(filter_arrays):
    arrays = remove_min_word_count(filter_arrays)
    assert apply_filter(arrays, ["pay", "pagar"]) == [1, 0]
    assert VocabularyFilter.from_arrays(arrays).to_arrays().keys() == arrays.keys()
