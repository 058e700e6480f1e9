"""Checks the features that text signals compute from word vectors and word lists."""

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

from softscore.data.dataset.target import Target
from softscore.data.tape.loans import Loans
from softscore.signals import TrainingData
from softscore.signals.style import StyleSignal, compute_style_features
from softscore.signals.vectors import WordVectorSignal


def prefit_inputs(signal, texts):
    loans = Loans((), np.empty((len(texts), 0)), {"text": pl.Series(texts)})
    rows = np.arange(len(texts))
    training_data = TrainingData.create_unweighted(rows, Target(rows % 2), seed=0)
    _, inputs = signal.prefit(signal.prepare(loans), training_data)
    return inputs


def compute_reference_pooling(pooling, texts, vectors):
    weights = CountVectorizer().fit_transform(texts).toarray()
    if pooling == "tfidf":
        weights = TfidfTransformer(norm=None).fit_transform(weights).toarray()
    totals = weights.sum(axis=1, keepdims=True)
    if pooling != "sif":
        return weights @ vectors / totals
    word_frequencies = weights.sum(axis=0) / weights.sum()
    pooled = (weights * 1e-3 / (1e-3 + word_frequencies)) @ vectors / totals
    first_component = np.linalg.svd(pooled).Vh[0]
    return pooled - np.outer(pooled @ first_component, first_component)


@pytest.mark.parametrize("pooling", ["mean", "tfidf", "sif"])
def test_word_vector_pooling_matches_definition(pooling, tmp_path):
    rng = np.random.default_rng(0)
    words = [f"w{letter}" for letter in "abcdefgh"]
    vectors = rng.normal(size=(len(words), 4)).round(3)
    lines = [" ".join([word, *map(str, row)]) for word, row in zip(words, vectors, strict=True)]
    path = tmp_path / "glove.txt"
    path.write_text("\n".join(lines))
    texts = sorted({" ".join(rng.choice(words, rng.integers(3, 9))) for _ in range(60)})
    signal = WordVectorSignal(column="text", source="glove", file=str(path), pooling=pooling)
    expected = compute_reference_pooling(pooling, texts, vectors)
    assert prefit_inputs(signal, texts).text_vectors == pytest.approx(expected, abs=1e-6)


def test_weighted_tone_weights_words_by_idf(master_dictionary_path):
    signal = StyleSignal(
        column="text", measures=("tone", "weighted-tone"), dictionary=str(master_dictionary_path)
    )
    inputs = prefit_inputs(signal, ["late good", *(f"good {letter}" for letter in "abcdefgh")])
    rates = compute_style_features(inputs, inputs.word_lists)[0]
    late_idf = np.log(10) + 1
    assert rates[:2] == pytest.approx([0.5, 0.5])
    assert rates[6:8] == pytest.approx([late_idf / (late_idf + 1), 1 / (late_idf + 1)])
