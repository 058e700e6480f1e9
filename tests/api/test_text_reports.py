"""`themes` and `words` show what a model reads in the texts."""

import html

import pytest

import softscore
from softscore import SoftscoreError


def test_themes_page_quotes_examples(model, holdout_tape, tmp_path):
    themes = softscore.themes(model, holdout_tape, tmp_path)["themes"]
    page = html.unescape((tmp_path / "report.html").read_text())
    examples = [example for theme in themes for example in theme["examples"]]
    assert [theme["name"] for theme in themes] == [
        theme["name"] for theme in model.metrics["themes"]
    ]
    assert len(examples) > 10
    assert all(f"<q>{example}</q>" in page for example in examples)


def test_words_page_shows_an_attribution_for_each_word(model, holdout_tape, tmp_path):
    texts = softscore.words(model, holdout_tape, tmp_path, loans=3)["texts"]
    page = (tmp_path / "report.html").read_text()
    assert len(texts) == 3
    for text in texts:
        assert text["id"] == holdout_tape["simulated_loan_id"][text["row"] - 1]
        assert len(text["methods"]["Occlusion"]) == len(text["words"])
    assert page.count("<span title=") == sum(len(text["words"]) for text in texts)


def test_words_needs_a_text(model, holdout_tape):
    with pytest.raises(SoftscoreError, match="No application on this tape has a text"):
        softscore.words(model, holdout_tape.with_columns(description=None))
