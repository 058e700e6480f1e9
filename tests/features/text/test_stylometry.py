import polars as pl
import pytest

from softscore import SoftscoreError
from softscore.features.text.loughran_mcdonald import read_master_dictionary
from softscore.features.text.stylometry import (
    compute_readability,
    compute_sentiment,
    count_syllables,
)


@pytest.mark.parametrize(
    ("word", "expected"), [("make", 1), ("table", 2), ("paid", 1), ("wanted", 2), ("family", 3)]
)
def test_count_syllables_handles_silent_endings(word, expected):
    assert count_syllables(word) == expected


def test_compute_readability_matches_flesch_and_fog_formulas():
    # The text has 2 sentences, 9 words, 11 syllables and 1 word of three syllables.
    flesch, fog = compute_readability(["the cat sat on the mat. a beautiful day!"])[0]
    assert flesch == pytest.approx(206.835 - 1.015 * 9 / 2 - 84.6 * 11 / 9)
    assert fog == pytest.approx(0.4 * (9 / 2 + 100 / 9))


@pytest.mark.integration
def test_compute_sentiment_matches_textblob():
    from textblob import TextBlob

    text = "a very good plan, after a terrible year"
    assert tuple(compute_sentiment([text])[0]) == TextBlob(text).sentiment


def test_read_master_dictionary_lists_current_members(master_dictionary_path):
    assert list(read_master_dictionary(master_dictionary_path).items()) == [
        ("negative", ["late"]),
        ("positive", ["good"]),
        ("uncertainty", ["maybe"]),
        ("litigious", ["null"]),
        ("strong_modal", []),
        ("weak_modal", ["maybe"]),
    ]


def test_read_master_dictionary_accepts_single_modal_column(master_dictionary_path):
    expected = read_master_dictionary(master_dictionary_path)
    frame = pl.read_csv(master_dictionary_path).drop("Strong_Modal", "Weak_Modal")
    frame.with_columns(Modal=pl.Series([0, 2, 0, 3, 0, 0])).write_csv(master_dictionary_path)
    assert read_master_dictionary(master_dictionary_path) == expected


def test_read_master_dictionary_names_missing_columns(master_dictionary_path):
    frame = pl.read_csv(master_dictionary_path).drop("Strong_Modal", "Weak_Modal")
    frame.write_csv(master_dictionary_path)
    with pytest.raises(SoftscoreError, match='lacks the columns "strong_modal"'):
        read_master_dictionary(master_dictionary_path)
