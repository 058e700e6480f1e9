import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from softscore import SoftscoreError
from softscore.data.readers.cell_parsing import parse_date
from softscore.features.text.preprocessing import TextOptions, TextPreprocessor
from softscore.features.text.word_redaction import load_word_list

DEFAULT_PREPROCESSOR = TextPreprocessor.from_options(TextOptions())
WORD_LISTS = st.lists(
    st.sampled_from(["loan", "pay", "cards", "my", "job", "500", "i", "a", "will"]), max_size=8
)


def prepare_text(text, decision_date=None, preprocessor=DEFAULT_PREPROCESSOR):
    decision_days = np.array([parse_date(decision_date)]) if decision_date else None
    columns = {"text": pl.Series([text], dtype=pl.String)}
    return preprocessor.transform(columns, decision_days)["text"][0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (None, ""),
        ("<br/> <p class='x'>&nbsp;</p>", ""),
        ("N/A", ""),
        pytest.param("&#" + "9" * 5000 + ";", "", id="an entity too long to be a number"),
        ("🙂🙂", ""),
        ("Pay&amp;quot;off<br>cards", "pay off cards"),
        ("<script>alert(1)</script>fine", "fine"),
        ("here <1 year and >2 jobs", "here 1 year and 2 jobs"),
        (
            "  Borrower added on 10/21/10 > Thanks.<br/> 123456 added on 10/22/10 > More",
            "thanks more",
        ),
        ("I’m owed $7,500.50!", "im owed 750050"),
        ("Café ＬＯＡＮ", "cafe loan"),
        ("Нужен кредит", "нужен кредит"),
        ("write to jo.b@example.com or www.example.com/a today", "write to or today"),
        ("call (415) 555-0199 or 555-0199, SSN 123-45-6789 ok", "call or ssn ok"),
        ("pay GB82 WEST 1234 5698 7654 32 from card ending in 4242", "pay from card"),
        ("I live at 12 Mulberry Street, apt 4 and work", "i live at and work"),
        ("My name is Xiomberly Quartzite and I pay", "and i pay"),
        (
            "Ask Lakisha Washington or MR. WOOD about wood for Jane's shop",
            "ask or about wood for shop",
        ),
        ("I pay on time. Sincerely, Xiomberly Q.", "i pay on time"),
        ("a 53-year-old welder, twenty five years old, aged 40", "a welder"),
        ("I am 45 and I work. I am 45% done", "i work i am 45 done"),
        ("An Asian engineer, a father of three in a wheelchair", "a engineer a"),
        ("My wife's Social Security and food-stamps", "and"),
        ("fiancée hus\u200bband CANCER Catholic Mexican", ""),
    ],
)
def test_transform_normalizes_and_redacts(text, expected):
    assert prepare_text(text) == expected


@pytest.mark.parametrize(
    ("decision_date", "expected"),
    [("Dec-2011", "first second"), ("2011-12-29", "first"), (None, "first second third")],
)
def test_transform_removes_text_added_after_decision(decision_date, expected):
    text = "First. Borrower added on 12/30/11 > Second. Borrower added on 01/02/12 > Third."
    assert prepare_text(text, decision_date) == expected


@given(WORD_LISTS, WORD_LISTS, st.sampled_from(load_word_list("protected")))
def test_transform_is_invariant_to_inserted_protected_word(before, after, protected_word):
    prefix = " ".join(["a", *before, "loan"])
    suffix = " ".join(["pay", *after])
    assert prepare_text(f"{prefix} {protected_word} {suffix}") == prepare_text(f"{prefix} {suffix}")


@given(WORD_LISTS, st.sampled_from([", ", "!!! ", " - ", "\n", " … ", "  "]))
def test_transform_is_invariant_to_case_and_punctuation(words, separator):
    assert prepare_text(separator.join(words).upper() + separator) == prepare_text(" ".join(words))


@given(st.lists(st.text(max_size=40), min_size=1, max_size=5))
def test_transform_gives_single_spaced_words_independently_of_batch(texts):
    batch = DEFAULT_PREPROCESSOR.transform({"text": pl.Series(texts)}, None)["text"].to_list()
    assert batch == [prepare_text(text) for text in texts]
    assert all(text == " ".join(text.split()) for text in batch)


def test_from_options_adds_protected_words_and_boilerplate():
    options = TextOptions(
        boilerplate=(r"form v\d",), protected_words=("Zoroastrian", "war veteran")
    )
    preprocessor = TextPreprocessor.from_options(options)
    text = "Form V2: a zoroastrian War-Veteran asks"
    assert prepare_text(text, preprocessor=preprocessor) == "a asks"


def test_from_options_rejects_invalid_boilerplate_pattern():
    with pytest.raises(SoftscoreError, match=r"boilerplate.*unclosed"):
        TextPreprocessor.from_options(TextOptions(boilerplate=("(",)))


def test_text_options_reject_punctuation_for_vietnamese():
    with pytest.raises(SoftscoreError, match="punctuation = true is for English"):
        TextOptions.parse_config({"language": "vietnamese", "punctuation": True}, "recipe")


def test_from_options_names_missing_vietnamese_extra(monkeypatch):
    monkeypatch.setattr("softscore.utils.optional_dependencies.find_spec", lambda name: None)
    with pytest.raises(SoftscoreError, match=r"softscore\[vietnamese\]"):
        TextPreprocessor.from_options(TextOptions(language="vietnamese"))
