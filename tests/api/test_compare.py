"""`compare` ranks recipes on one test sample."""

import pytest

import softscore
from softscore import SoftscoreError


@pytest.mark.integration
def test_compare_ranks_recipes_on_the_split_that_train_uses(model, tape, tmp_path):
    best, second = softscore.compare(tape, ["fields", "default"], tmp_path)["ranking"]
    aucs = {entry["recipe"]: entry["auc"]["value"] for entry in (best, second)}
    expected_difference = second["auc"]["value"] - best["auc"]["value"]
    assert expected_difference < 0
    assert second["against_best"]["gain"]["value"] == pytest.approx(expected_difference)
    assert aucs["default"] == pytest.approx(model.metrics["auc"])
    assert "DeLong" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("recipes", "expected_message"),
    [
        ("default", "at least two recipes"),
        (["default"], "at least two recipes"),
        (["default", "default"], "distinct `name`"),
    ],
)
def test_compare_needs_two_distinct_recipes(tape, recipes, expected_message):
    with pytest.raises(SoftscoreError, match=expected_message):
        softscore.compare(tape, recipes)
