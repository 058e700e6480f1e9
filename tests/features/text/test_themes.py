import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import softscore
from softscore.features.text.passages import TextPassages
from softscore.features.text.phrase_matcher import PhraseMatcher, expand_alternatives
from softscore.features.text.preprocessing import TextOptions, TextPreprocessor
from softscore.features.text.themes import ThemeOptions
from softscore.features.text.utf8_buffer import pack_texts

PREPROCESSOR = TextPreprocessor.from_options(TextOptions())
WORDS = st.sampled_from(["late", "bills", "bill", "pay", "off", "lately"])
TEXT_FRAGMENTS = st.sampled_from(
    [
        *("I", "pay", "my", "bills.", "on time,", "$1,200.50", "don't", "É", "\n"),
        *("wife", "Mary", "<br>", "a@b.co"),
    ]
)


def prepare_text(text):
    return PREPROCESSOR.transform({"text": pl.Series([text])}, None)["text"][0]


def count_matches_by_brute_force(words, phrases):
    prefixes = tuple(f"{variant} " for phrase in phrases for variant in expand_alternatives(phrase))
    suffixes = [" ".join(words[start:]) + " " for start in range(len(words))]
    return sum(suffix.startswith(prefixes) for suffix in suffixes)


@given(st.lists(st.lists(WORDS, max_size=8), min_size=1, max_size=4))
def test_phrase_matcher_agrees_with_brute_force(documents):
    phrase_lists = [["late bill|bills"], ["pay off", "bills"]]
    expected = [
        [count_matches_by_brute_force(words, phrases) for phrases in phrase_lists]
        for words in documents
    ]
    texts = pack_texts([" ".join(words) for words in documents])
    assert PhraseMatcher.from_phrase_lists(phrase_lists).count_matches(texts).tolist() == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I've fallen behind, and need the money fast!", {"overdue_bills", "urgency"}),
        ("I have never fallen behind", set()),
        ("I have never missed one. My job is very stable.", {"clean_record", "stable_job"}),
        ("My rent is $950 a month", {"concrete_figures"}),
    ],
)
def test_builtin_themes_match_unnegated_phrases(text, expected):
    themes = ThemeOptions().get_themes()
    matcher = PhraseMatcher.from_phrase_lists([theme.phrases for theme in themes.values()])
    counts = matcher.count_matches(pack_texts([prepare_text(text)]))[0]
    assert {name for name, count in zip(themes, counts, strict=True) if count} == expected


@given(st.lists(TEXT_FRAGMENTS, max_size=60).map(" ".join))
def test_passages_cover_prepared_text_and_quote_no_redacted_word(text):
    passages = TextPassages.from_texts(PREPROCESSOR, [text], None)
    assert " ".join(passages.prepared_texts).split() == prepare_text(text).split()
    for index in range(len(passages.prepared_texts)):
        quote = passages.format_quote(index, text).lower()
        assert not any(redacted in quote for redacted in ("wife", "mary", "@", "<br>"))


@pytest.mark.integration
def test_themes_signal_scores_only_themes_and_reports_them(tape, holdout_tape):
    recipe = {
        "signals": [{"kind": "splines"}, {"kind": "themes"}],
        "folds": 2,
        "challengers": ["default"],
        "themes": {"own": {"refused": {"label": "a refusal", "phrases": ["The bank's already"]}}},
    }
    model = softscore.train(tape, recipe)
    application = holdout_tape.row(0, named=True)

    def score_description(text):
        return model.score_one(application | {"description": text}).pd

    assert score_description(None) == score_description("I have, on a, as of that.")
    assert score_description(None) < score_description("fallen behind")
    assert score_description("fallen behind") == score_description("I have, on a, fallen behind!")
    assert "Reading only themes" in model.report
    themes = {theme["name"]: theme for theme in model.metrics["themes"]}
    overdue_loans = tape.filter(pl.col("description").str.contains("fallen behind"))
    expected_bad_rate = (overdue_loans["status"] == "Charged Off").mean()
    assert themes["overdue_bills"]["bad_rate"]["value"] == pytest.approx(expected_bad_rate)
    assert themes["refused"]["phrases"] == ["the banks already"]
    assert any(name.startswith("topic") for name in themes)


@pytest.mark.integration
def test_themes_command_quotes_redacted_examples(model, holdout_tape, tmp_path):
    themes = softscore.themes(model, holdout_tape, tmp_path)["themes"]
    examples = {theme["name"]: theme["examples"] for theme in themes}
    assert examples["overdue_bills"] == ["I have fallen behind on a few bills."]
    assert "wife" not in (tmp_path / "report.html").read_text()
