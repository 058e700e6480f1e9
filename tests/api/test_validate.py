"""`validate` evaluates a saved model on new loans."""

import json

import polars as pl
import pytest
from scipy.stats import beta
from sklearn.metrics import roc_auc_score

import softscore
from softscore import SoftscoreError
from softscore.evaluation.model_report import ValidationReport


@pytest.fixture(scope="module")
def metrics(model, holdout_tape):
    return softscore.validate(model, holdout_tape)


@pytest.fixture(scope="module")
def scores(model, holdout_tape):
    is_bad = holdout_tape["status"] == "Charged Off"
    return model.score(holdout_tape, reasons=False).with_columns(is_bad=is_bad)


def test_validate_auc_matches_the_scores(metrics, scores):
    assert metrics["auc"] == pytest.approx(roc_auc_score(scores["is_bad"], scores["pd"]))


def test_validate_tests_each_grade_and_the_concentration(metrics, scores):
    *grade_tests, _ = metrics["grades"]["jeffreys"]
    assert len(grade_tests) == scores["grade"].n_unique()
    for grade_test in grade_tests:
        grade_scores = scores.filter(grade=grade_test["grade"])
        bad_count = grade_scores["is_bad"].sum()
        good_count = len(grade_scores) - bad_count
        expected = beta.cdf(grade_scores["pd"].mean(), bad_count + 0.5, good_count + 0.5)
        assert grade_test["p_value"] == pytest.approx(expected)
    grade_fractions = scores["grade"].value_counts(normalize=True)["proportion"]
    assert metrics["grades"]["herfindahl"] == pytest.approx((grade_fractions**2).sum())


def test_validate_finds_no_deterioration_on_similar_loans(metrics):
    assert metrics["development"]["p_value"] > 0.01
    assert metrics["cautions"] == []


def test_validate_warns_of_deterioration(model, holdout_tape):
    shuffled_tape = holdout_tape.with_columns(pl.col("status").shuffle(0))
    checks = softscore.validate(model, shuffled_tape)["fitness"]["checks"]
    messages = " ".join(check["says"] for check in checks)
    assert "AUC has fallen" in messages
    assert "too low in grade A" in messages


def test_validation_report_round_trips_the_metrics(metrics):
    assert ValidationReport.from_dict(metrics).to_dict() == metrics


@pytest.mark.integration
def test_validate_writes_its_files_and_never_overwrites_others(
    model, model_directory, holdout_tape, tmp_path
):
    softscore.validate(model, holdout_tape, tmp_path)
    metrics = softscore.validate(model, holdout_tape, tmp_path)
    assert json.loads((tmp_path / "metrics.json").read_text()) == metrics
    assert "validation report" in (tmp_path / "report.html").read_text()
    (tmp_path / "report.html").write_text("The user's own page")
    for output_directory in (model_directory, tmp_path):
        with pytest.raises(SoftscoreError, match="would be overwritten"):
            softscore.validate(model, holdout_tape, output_directory)


def test_validate_rejects_training_loans_in_any_form(model, tape, simulated_tape, tmp_path):
    tape.write_csv(tmp_path / "training.csv")
    reordered_subset = tape.reverse().head(500).drop("simulated_loan_id")
    partly_new = simulated_tape.tail(1500)
    for loans in (tmp_path / "training.csv", reordered_subset, partly_new):
        with pytest.raises(SoftscoreError, match="was fitted on"):
            softscore.validate(model, loans)


@pytest.mark.integration
def test_validate_warns_of_changed_units_and_of_older_loans(model, tape):
    rescaled_tape = tape.head(1000).with_columns(pl.col("debt_to_income") / 100)
    unit_warning, date_warning = softscore.validate(model, rescaled_tape)["cautions"]
    assert "looks like a fraction" in unit_warning
    assert "older than the newest training loan" in date_warning


@pytest.mark.integration
def test_validate_needs_bad_for_an_unknown_status(model, holdout_tape, metrics):
    relabelled_tape = holdout_tape.with_columns(pl.col("status").replace("Charged Off", "Sold on"))
    with pytest.raises(SoftscoreError, match=r'"Sold on".*Pass bad='):
        softscore.validate(model, relabelled_tape)
    assert softscore.validate(model, relabelled_tape, bad="Sold on")["auc"] == metrics["auc"]
