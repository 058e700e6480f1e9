"""Leaks and strong honest predictors, from a simulated tape to the model and its verdict."""

import re
import shlex

import numpy as np
import polars as pl
import pytest
from model_fitting import fit_model_without_report
from simulated_cases import simulate_loans

import softscore
from softscore import SoftscoreError

ROW_COUNT = 1500


def add_scores(headers, shift):
    """Return a tape with an independent score for each header, `shift` deviations lower if bad."""
    rng = np.random.default_rng(1)
    scores = {
        header: (700 + 50 * (pl.Series(rng.normal(size=ROW_COUNT)) - shift * pl.col("bad"))).round()
        for header in headers
    }
    return simulate_loans(ROW_COUNT).with_columns(**scores)


def list_messages(model, status):
    checks = model.metrics["fitness"]["checks"]
    return [check["says"] for check in checks if check["status"] == status]


@pytest.mark.parametrize("header", ["bureau_score", "x1"])
def test_bureau_score_with_an_auc_of_084_stays_an_input(header, fast_recipe):
    model = fit_model_without_report(add_scores([header], 1.41), fast_recipe, target="bad")
    assert header in model.used_columns


@pytest.mark.parametrize("header", ["payoff_time", "x1", "has_mortgage"])
def test_flag_that_only_repaid_loans_have_is_not_an_input(header, fast_recipe):
    is_drawn = pl.Series(np.random.default_rng(1).random(ROW_COUNT) < 0.35)
    tape = simulate_loans(ROW_COUNT).with_columns(
        (is_drawn & (pl.col("bad") == 0)).cast(int).alias(header)
    )
    model = fit_model_without_report(tape, fast_recipe, target="bad")
    assert header not in model.used_columns
    assert "income" in model.used_columns


@pytest.mark.integration
def test_doubtful_column_is_an_open_finding_with_both_aucs(fast_recipe):
    tape = add_scores(["x1"], 2.05)
    model = softscore.train(tape, fast_recipe, target="bad")
    allowed_model = softscore.train(tape, fast_recipe, target="bad", allow="x1")
    (finding,) = [message for message in list_messages(model, "warn") if "leak" in message]
    aucs = re.search(
        r"is (\S+) without it and (\S+) with it.*--allow x1 restores", finding
    ).groups()
    expected_aucs = [model.metrics["auc"], allowed_model.metrics["auc"]]
    assert list(map(float, aucs)) == pytest.approx(expected_aucs, abs=0.001)
    assert model.metrics["fitness"]["verdict"] == "Usable with care"
    assert "--allow x1 restores" in model.report
    assert "x1" in allowed_model.used_columns
    assert not any("leak" in message for message in list_messages(allowed_model, "warn"))
    assert 'declares "x1"' in list_messages(allowed_model, "pass")[-1]


@pytest.mark.integration
def test_borderline_column_and_allowed_leak_are_open_findings(fast_recipe):
    tape = add_scores(["x1"], 1.41).with_columns(x2=pl.col("bad") * (pl.col("loan_id") % 4 == 0))
    model = softscore.train(tape, fast_recipe, target="bad", allow="x2")
    findings = " ".join(list_messages(model, "warn"))
    assert 'kept "x1" (it alone has an AUC of 0.8' in findings
    assert '--allow kept "x2"' in findings


@pytest.mark.integration
def test_options_in_the_auc_error_are_sufficient(fast_recipe):
    tape = add_scores([f"x{index}" for index in range(12)], 0.9)
    with pytest.raises(SoftscoreError, match=r"AUC is 0\.9") as raised:
        softscore.train(tape, fast_recipe, target="bad")
    headers = shlex.split(raised.value.cli_message.partition("add: ")[2])[1::2]
    assert str(raised.value).endswith(f"allow={headers}".replace("'", '"'))
    model = softscore.train(tape, fast_recipe, target="bad", allow=headers)
    assert model.metrics["auc"] > 0.95
    assert any("above 0.95" in message for message in list_messages(model, "warn"))
    assert softscore.train(tape, fast_recipe, target="bad", ignore=headers).metrics["auc"] < 0.9


@pytest.mark.integration
def test_high_auc_from_well_known_fields_is_a_finding_and_not_a_stop(fast_recipe):
    tape = add_scores(["bureau_score", "fico", "credit_score"], 1.55)
    model = softscore.train(tape, fast_recipe, target="bad")
    assert model.metrics["auc"] > 0.95
    assert "bureau_score" in model.metrics["leakage"]["high_auc"]["strongest_columns"]
    assert model.metrics["fitness"]["verdict"] == "Usable with care"
