"""The keys of metrics.json, for each function other than `train` that writes one."""

import pytest
from snapshots import list_key_paths

import softscore

pytestmark = pytest.mark.integration

REPORT_FUNCTIONS = {
    "validate": softscore.validate,
    "monitor": softscore.monitor,
    "themes": softscore.themes,
    "words": softscore.words,
    "explain": lambda model, tape: softscore.explain(model, tape, loans=20, refits=1),
}


def format_keys(metrics):
    return "\n".join(list_key_paths(metrics)) + "\n"


@pytest.mark.parametrize("name", REPORT_FUNCTIONS)
def test_report_keeps_its_keys(name, model, holdout_tape, assert_snapshot):
    metrics = REPORT_FUNCTIONS[name](model, holdout_tape)
    assert_snapshot(f"keys/report-{name}.txt", format_keys(metrics))


def test_comparison_keeps_its_keys(tape, fast_recipe, assert_snapshot):
    recipes = [fast_recipe | {"name": "first"}, fast_recipe | {"name": "second"}]
    recipes[1]["ignore"] = ["home"]
    metrics = softscore.compare(tape.head(2000), recipes)
    assert_snapshot("keys/report-compare.txt", format_keys(metrics))


def test_documentation_keeps_its_keys(model, tmp_path, assert_snapshot):
    metrics = softscore.document(model, tmp_path)
    assert_snapshot("keys/report-document.txt", format_keys(metrics))


def test_fairness_search_keeps_its_keys(tape, fast_recipe, assert_snapshot):
    metrics = softscore.search_fairness(tape.head(2500), fast_recipe, trait="gender")
    assert_snapshot("keys/report-fairness.txt", format_keys(metrics))
