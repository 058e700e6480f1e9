"""Sentences as borrowers write them, about the topics that must not reach a model."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from softscore.features.text.preprocessing import TextOptions, TextPreprocessor
from softscore.features.text.utf8_buffer import pack_texts, unpack_texts
from softscore.features.text.word_redaction import (
    PROTECTED,
    build_lexicon,
    mask_listed_words,
    remove_listed_words,
)

PREPROCESSOR = TextPreprocessor.from_options(TextOptions())
SMALL_VOCABULARY = st.sampled_from(["aa", "bb", "cc", "dd"])


def prepare_text(text, preprocessor=PREPROCESSOR):
    return preprocessor.transform({"text": pl.Series([text])}, None)["text"][0].replace("_", " ")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("US Army", ""),
        ("U.S. Air Force Reserve", ""),
        ("United States Marine Corps", ""),
        ("Dept. of Veterans Affairs", ""),
        ("Staff Sergeant, Army National Guard", ""),
        ("I served in the Navy for 8 years and get VA disability", "i for 8 years and get"),
        ("I'm active duty, deployed until spring", "im until spring"),
        ("The GI Bill covers tuition", "the covers tuition"),
        ("I work part-time at a shop", "i work at a shop"),
        ("I work full time at a shop", "i work at a shop"),
        ("Cashier (parttime)", "cashier"),
        ("My pension income and an annuity cover it", "and a cover it"),
        ("We live on a fixed income", "we live"),
        ("My mother passed away and the funeral cost 9000", "and the cost 9000"),
        ("I lost my husband in March", "i in march"),
        ("These were my late wife's cards", "these were cards"),
        ("We had a death in the family", "we had a"),
        ("I am in remission and back at work", "i am and back at work"),
        ("Diagnosed with stage 3 breast cancer, now cancer-free", "with now"),
        ("I had an appendectomy and have colitis", "i had a and have"),
        ("Bills from knee replacement and physical therapy", "bills from and"),
        ("I see a therapist for panic attacks", "i see a for"),
        ("I am clean and sober after drug abuse", "i am after"),
        ("We are expecting our first in the third trimester", "we are in the third"),
    ],
)
def test_transform_deletes_protected_topic(text, expected):
    assert prepare_text(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "i pay on time and was never late",
        "part of the loan pays the balance in full",
        "i lost a job and had a loss of income",
        "i passed the exam and cash reserves cover six months",
        "real estate in good condition at a fixed rate",
        "credit counseling helped me recover and stay current",
        "the payment is due in a week and i am expecting a raise",
        "a security guard with 10 years of service and a 401k loan",
        "the operation of the business will break even",
    ],
)
def test_transform_keeps_ordinary_credit_language(text):
    assert prepare_text(text) == text


@pytest.mark.integration
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Cựu chiến binh, đã xuất ngũ, cần vốn", "đã cần vốn"),
        ("bo doi xuat ngu can von", "can von"),
        ("Làm bán thời gian và có lương hưu", "làm và có"),
        ("Chồng mới mất, cần tiền lo đám tang", "cần tiền lo"),
        ("Ung thư đã thuyên giảm, không di căn", "đã không"),
        ("US Army, part-time", ""),
        ("Lãi suất linh hoạt, thời gian vay 12 tháng", "lãi suất linh hoạt thời gian vay 12 tháng"),
        ("mất mùa va can tra no", "mất mùa va can tra no"),
    ],
)
def test_transform_deletes_protected_topic_in_vietnamese(text, expected):
    pytest.importorskip("underthesea_core")
    preprocessor = TextPreprocessor.from_options(TextOptions(language="vietnamese"))
    assert prepare_text(text, preprocessor) == expected


@given(
    st.lists(st.lists(SMALL_VOCABULARY, max_size=10), min_size=1, max_size=3),
    st.lists(st.lists(SMALL_VOCABULARY, min_size=2, max_size=4), max_size=5),
)
def test_phrase_deletion_matches_brute_force(word_lists, phrases):
    expected = []
    for words in word_lists:
        is_kept = np.array([word != "dd" for word in words], dtype=bool)
        for phrase in phrases:
            for start in range(len(words)):
                if words[start : start + len(phrase)] == phrase:
                    is_kept[start : start + len(phrase)] = False
        expected.append(" ".join(np.array(words, dtype=str)[is_kept]))
    lexicon = build_lexicon({"dd": PROTECTED}, map(" ".join, phrases))
    texts = [", ".join(words) for words in word_lists]

    masked_texts = unpack_texts(mask_listed_words(pack_texts(texts).data, lexicon))

    assert remove_listed_words(texts, lexicon) == expected
    assert remove_listed_words(masked_texts, lexicon) == expected


def test_from_arrays_deletes_no_phrase_that_model_does_not_store():
    arrays = {"lexicon": build_lexicon({"wife": PROTECTED}).words}
    stored_preprocessor = TextPreprocessor.from_arrays(PREPROCESSOR.patterns, arrays)
    assert prepare_text("Wife: part-time, Army", stored_preprocessor) == "part time army"
