"""Deep trees as the meta-learner of a trained model."""

import numpy as np
import polars as pl
import pytest
from model_fitting import fit_model_without_report

import softscore
from softscore.metrics.logistic import to_log_odds

pytestmark = pytest.mark.integration

EMPTY_TEXT = pl.lit("").alias("description")


@pytest.fixture(scope="module")
def genetic_model(tape_with_predictive_text):
    recipe = {
        "signals": [{"kind": "ngrams"}],
        "fusion": {"method": "genetic", "search": {"population": 4, "generations": 1}},
        "folds": 3,
        "challengers": [],
        "monotone": {"credit_score": "falls"},
    }
    return fit_model_without_report(tape_with_predictive_text, recipe)


def test_genetic_model_is_calibrated_capped_and_explained(
    genetic_model, tape_with_predictive_text, tmp_path
):
    loans = tape_with_predictive_text
    genetic_model.save(tmp_path)
    scores = softscore.load(tmp_path).score(loans, contributions=True)
    log_odds = to_log_odds(scores["pd"].to_numpy())
    contributions = scores.select("base", "^contribution: .*$").to_numpy()
    assert contributions.sum(axis=1) == pytest.approx(log_odds, abs=1e-6)

    pds_without_text = genetic_model.score(loans.with_columns(EMPTY_TEXT))["pd"].to_numpy()
    text_effects = log_odds - to_log_odds(pds_without_text)
    assert text_effects == pytest.approx(scores["contribution: description"].to_numpy(), abs=1e-6)
    assert 0.3 < np.abs(text_effects).max() <= 0.5 + 1e-6

    assert scores["pd"].mean() == pytest.approx((loans["status"] == "Charged Off").mean(), abs=0.03)
    assert scores["code_1"].str.starts_with("credit_score").any()
    assert genetic_model.score_one(loans.row(5, named=True)).pd == scores["pd"][5]


def test_genetic_model_respects_monotone_constraint(genetic_model, holdout_tape):
    applications = holdout_tape.head(200).with_columns(EMPTY_TEXT)
    pds = [
        genetic_model.score(applications.with_columns(credit_score=score), reasons=False)["pd"]
        for score in range(600, 820, 20)
    ]
    assert np.diff(pds, axis=0).max() <= 1e-9
    assert np.ptp(pds, axis=0).max() > 0.01
