"""Directions, blanks and rare history on simulated tapes, tested on the fitted model."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from model_fitting import create_experiment, fit_model_without_report
from simulated_cases import simulate_loans

RECIPE = {"folds": 2, "signals": [{"kind": "splines"}, {"kind": "trees"}]}
ROW_COUNT = 4000


@pytest.fixture(scope="module")
def loans():
    """Simulated loans in which a clean record, and a blank in old vintages, default more often."""
    rng = np.random.default_rng(1)
    has_bankruptcy = rng.random(ROW_COUNT) < 0.15
    months = np.where(rng.random(ROW_COUNT) < 0.4, rng.integers(0, 80, ROW_COUNT), np.nan)
    is_old = np.arange(ROW_COUNT) < 800
    hidden_score = rng.normal(size=ROW_COUNT)
    effects = -0.6 * has_bankruptcy + 0.4 * np.isnan(months) + 0.5 * is_old + 0.6 * hidden_score
    first_day = dt.date(2015, 1, 1)
    return simulate_loans(ROW_COUNT, extra_log_odds=effects).with_columns(
        application_date=pl.Series(
            [first_day + dt.timedelta(days=index // 4) for index in range(ROW_COUNT)]
        ),
        bankruptcy=has_bankruptcy.astype(int),
        foreclosure=np.where(rng.random(ROW_COUNT) < 0.2, "Y", "N"),
        months_since_last_delinquency=pl.Series(months).fill_nan(None),
        open_accounts=pl.Series(np.where(is_old, np.nan, rng.poisson(8, ROW_COUNT))).fill_nan(None),
        delinquencies=rng.poisson(0.2, ROW_COUNT),
        x1=hidden_score.round(3),
    )


@pytest.fixture(scope="module")
def fitted_model(loans):
    return fit_model_without_report(loans, RECIPE, target="bad", confirm_inputs=True)


@pytest.fixture(scope="module")
def applications(loans):
    return loans.tail(600)


def score_with_value(model, applications, column, value):
    changed = applications.with_columns(pl.lit(value, applications[column].dtype).alias(column))
    return model.score(changed)


def list_codes(scores):
    return scores.select("^code_.*$").unpivot()["value"].drop_nulls().to_list()


def test_having_no_bankruptcy_is_never_a_reason(fitted_model, applications):
    codes = list_codes(score_with_value(fitted_model, applications, "bankruptcy", 0))
    assert "income:too_low" in codes
    assert not any(code.startswith("bankruptcy") for code in codes)


@pytest.mark.parametrize(
    ("column", "values_from_best"),
    [
        ("bankruptcy", [0, 1]),
        ("foreclosure", ["N", "Y"]),
        ("income", [150_000, 60_000, 45_000, 30_000, 15_000]),
        ("months_since_last_delinquency", [None, 79, 40, 12, 0]),
        ("x1", [-3, -1, -0.1, 0, 0.1, 1, 3]),
    ],
)
def test_pd_is_monotone(fitted_model, applications, column, values_from_best):
    pds = [
        score_with_value(fitted_model, applications, column, value)["pd"]
        for value in values_from_best
    ]
    assert (np.diff(pds, axis=0) >= -1e-9).all()


@pytest.mark.parametrize("column", ["months_since_last_delinquency", "open_accounts"])
def test_never_and_blank_in_old_vintages_give_no_reason(fitted_model, applications, column):
    codes = list_codes(score_with_value(fitted_model, applications, column, None))
    assert not any(code.startswith(column) for code in codes)


def test_blank_in_old_vintages_scores_as_an_average_value(fitted_model, applications):
    blank_pds = score_with_value(fitted_model, applications, "open_accounts", None)["pd"]
    assert blank_pds.mean() == pytest.approx(fitted_model.score(applications)["pd"].mean(), rel=0.1)


@pytest.mark.parametrize("columns", [["income"], ["x1"], ["amount"], ["utilization", "inquiries"]])
def test_blanks_turn_no_decline_into_an_approval(fitted_model, applications, columns):
    declines = applications.filter(fitted_model.score(applications)["decision"] == "decline")
    blanked = declines.with_columns(pl.lit(None, pl.Float64).alias(column) for column in columns)
    assert len(declines) > 50
    assert "approve" not in fitted_model.score(blanked)["decision"]


def test_ordinary_applicants_are_rarely_referred(fitted_model, applications):
    assert (fitted_model.score(applications)["decision"] == "refer").mean() < 0.02


def test_rare_adverse_history_is_referred_with_a_note(fitted_model, applications):
    scores = score_with_value(fitted_model, applications, "delinquencies", 3)
    assert "approve" not in scores["decision"]
    assert "delinquencies is above 2" in scores.filter(decision="refer")["notes"][0]


def test_recipe_switches_default_directions_off(loans):
    recipe = RECIPE | {"default_directions": False, "monotone": {"income": "falls"}}
    fields = create_experiment(
        loans, recipe, target="bad", confirm_inputs=True
    ).dataset.loans.fields
    constrained_keys = {field.key for field in fields if field.monotone_constraint}
    assert constrained_keys <= {"income", "amount / income"}
    assert "income" in constrained_keys
    assert not any(field.follows_default_rates for field in fields)


def test_flattened_predictor_is_an_open_finding(loans):
    recipe = RECIPE | {"monotone": {"x1": "falls"}}
    dataset = create_experiment(loans, recipe, target="bad", confirm_inputs=True).dataset
    assert any('only fall as "x1"' in finding for finding in dataset.data_summary.findings)
