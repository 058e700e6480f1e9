"""The text signals that need no torch, called without the training pipeline."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from softscore.features.text.out_of_vocabulary import VocabularyFilter
from softscore.features.text.tokenization import TokenizedTexts
from softscore.signals.ngrams import NgramSignal
from softscore.signals.style import StyleSignal
from softscore.signals.themes import ThemeSignal


@pytest.fixture(scope="module")
def loans(tape, make_text_loans):
    return make_text_loans(tape["description"])


@pytest.fixture(scope="module")
def training_data(tape, make_training_data):
    """The offset is a rough log-odds from the credit score, as a field signal would give."""
    credit_scores = tape["credit_score"].fill_null(strategy="mean").to_numpy()
    return replace(make_training_data(tape), offset=-1.5 - (credit_scores - 700) / 100)


@pytest.mark.parametrize(
    "options",
    [
        {"weighting": "bm25"},
        {"stop_words": "english", "stem": "english"},
        {"offset": 1.0},
        {"max_characters": 150_000},
    ],
    ids=str,
)
def test_ngram_option_ranks_adverse_text_higher(loans, training_data, make_text_loans, options):
    signal = NgramSignal(column="text", prior=0.3, **options)
    arrays = signal.fit(signal.prepare(loans), training_data).to_arrays()
    reloaded_signal = NgramSignal.model_validate_json(signal.model_dump_json())
    texts = pl.Series(["I have never missed a payment.", "I have fallen behind on a few bills."])
    prepared = reloaded_signal.prepare(make_text_loans(texts))
    favorable, adverse = reloaded_signal.load(arrays).score(prepared, np.arange(2)).log_odds
    assert favorable < adverse


@pytest.mark.parametrize(
    "signal",
    [
        NgramSignal(column="text"),
        ThemeSignal(column="text", themes={"topics": 0}),
        StyleSignal(column="text"),
    ],
    ids=lambda signal: signal.kind,
)
def test_loaded_scorer_equals_fitted_scorer(signal, loans, training_data):
    loans = loans.take(slice(1000))
    row_indices = np.arange(1000)
    training_data = training_data.take(row_indices)
    signal, inputs = signal.prefit(signal.prepare(loans), training_data)
    scorer = signal.fit(inputs, training_data)
    loaded_scorer = signal.load(scorer.to_arrays())

    scores = loaded_scorer.score(signal.prepare(loans), row_indices, explain=True)

    np.testing.assert_equal(loaded_scorer.to_arrays(), scorer.to_arrays())
    np.testing.assert_array_equal(scores.log_odds, scorer.score(inputs, row_indices).log_odds)
    np.testing.assert_array_equal(scores.contributions[:, 0], scores.log_odds)
    is_empty = (loans.texts["text"] == "").to_numpy()
    assert is_empty.any()
    assert not scores.log_odds[is_empty].any()
    assert scores.log_odds[~is_empty].any()


def test_load_for_short_texts_scores_a_single_word(loans, training_data, make_text_loans):
    signal = StyleSignal(column="text")
    signal, inputs = signal.prefit(signal.prepare(loans), training_data)
    arrays = signal.fit(inputs, training_data).to_arrays()
    prepared = signal.prepare(make_text_loans(pl.Series(["bills"])))
    assert signal.load(arrays).score(prepared, np.arange(1)).log_odds == 0
    assert signal.load_for_short_texts(arrays).score(prepared, np.arange(1)).log_odds != 0


def test_vocabulary_filter_accepts_a_column_of_single_words():
    words = TokenizedTexts.from_texts(["bills", "car", "roof work"] * 5, 10)
    assert VocabularyFilter.fit(words, np.arange(15)).apply(words, np.ones(15)).all()
