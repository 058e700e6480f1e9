import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from softscore.features.text.passages import TextPassages
from softscore.features.text.preprocessing import TextOptions, TextPreprocessor
from softscore.features.text.quotation_masking import mask_possible_names
from softscore.features.text.word_redaction import load_word_list

PREPROCESSOR = TextPreprocessor.from_options(TextOptions())
ORDINARY_WORDS = st.lists(
    st.sampled_from(["need", "the", "loan", "for", "overdue", "Rent.", "quickly,", "<br>"]),
    max_size=18,
)
LISTED_WORDS = st.sampled_from(
    sorted({*load_word_list("protected"), *load_word_list("names-world")} - {"my"})
)
LISTED_PHRASES = st.sampled_from(["part-time", "Air Force", "passed away", "food stamps"])
UNLISTED_NAMES = st.sampled_from(["Oluwadamilare", "Przybylski", "Xiomberly", "Ó'Súilleabháin"])


def list_quotes(text, whole_sentences=False):
    passages = TextPassages.from_texts(PREPROCESSOR, [text], None, whole_sentences)
    return [passages.format_quote(index, text) for index in range(len(passages.marked_texts))]


@given(
    ORDINARY_WORDS,
    ORDINARY_WORDS,
    LISTED_WORDS | LISTED_PHRASES | UNLISTED_NAMES,
    st.sampled_from([str, str.upper, str.lower, str.title]),
    st.booleans(),
)
def test_format_quote_shows_no_name_or_trait(before, after, secret, change_case, whole_sentences):
    text = change_case(" ".join(["We", *before, secret, *after]))
    quoted_words = re.findall(r"\w+", " ".join(list_quotes(text, whole_sentences)).lower())
    assert set(quoted_words) <= {"we", "need", "the", "loan", "for", "overdue", "rent", "quickly"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Oluwadamilare will pay me back.", "[...] will pay me back."),
        ("I owe my wife xiomberly some money.", "I owe my [...] some money."),
        ("I still owe Bill and Quartzite a lot.", "I still owe [...] and [...] a lot."),
        ("We are Zoroastrian and we save.", "We are [...] and we save."),
        ("Refinancing my Credit Cards is urgent.", "Refinancing my Credit Cards is urgent."),
        ("I DON'T MISS PAYMENTS EVER", "I DON'T [...] PAYMENTS EVER"),
        ("I'm buying a cheap snowplough today.", "I'm buying a cheap snowplough today."),
    ],
)
def test_format_quote_masks_only_possible_names(text, expected):
    assert list_quotes(text) == [expected]


def test_mask_possible_names_masks_capitalized_vietnamese_syllables():
    text = "Cần trả nợ cho Tùng Lâm. Minh Khuê bảo lãnh."
    assert mask_possible_names(text, text, True) == "Cần trả nợ cho [...]. [...] bảo lãnh."
