import numpy as np
import polars as pl
import pytest
from model_fitting import fit_model_without_report
from simulated_cases import simulate_loans

from softscore.model.reasons.concept_sentences import find_concept_sentences
from softscore.model.reasons.templates import FeatureGroupWording, Wording

ROW_COUNT = 3000
RECIPE = {"folds": 2, "signals": [{"kind": "splines"}]}


@pytest.fixture(scope="module")
def auto_loans():
    """Simulated loans in which blanks, zero prices and the purpose "other" are risky."""
    rng = np.random.default_rng(5)
    is_thin, has_no_employment, has_no_price = rng.random((3, ROW_COUNT)) < 0.08
    price = rng.uniform(5000, 40_000, ROW_COUNT).round(-1)
    purposes = rng.choice(["car", "other", "medical"], ROW_COUNT, p=[0.6, 0.3, 0.1])
    effects = 1.5 * (is_thin * 1 + has_no_employment + has_no_price) + (purposes != "car")
    loans = simulate_loans(ROW_COUNT, extra_log_odds=effects - price / 20_000)
    return loans.with_columns(
        total_accounts=pl.Series(np.where(is_thin, np.nan, rng.poisson(9, ROW_COUNT))),
        open_accounts=pl.Series(np.where(is_thin, np.nan, rng.poisson(4, ROW_COUNT))),
        years_employed=pl.Series(np.where(has_no_employment, np.nan, rng.poisson(6, ROW_COUNT))),
        msrp=np.where(has_no_price, 0, price),
        purchase_price=np.where(has_no_price, 0, price + rng.integers(0, 9000, ROW_COUNT)),
        purpose=purposes,
    ).fill_nan(None)


@pytest.fixture(scope="module")
def auto_model(auto_loans):
    return fit_model_without_report(auto_loans, RECIPE, target="bad")


def list_reason_rows(model, loans, prefix="reason"):
    rows = model.score(loans).select(f"^{prefix}_\\d$").rows()
    return [[cell for cell in row if cell] for row in rows]


@pytest.mark.parametrize(
    ("header", "label", "case", "expected"),
    [
        ("msrp", "list price", "too_low", "collateral is not sufficient"),
        ("x1", "number of credit accounts", "too_low", "limited credit experience"),
        ("tot_rev_tr", "total number of revolving accounts", "missing", "on revolving accounts"),
        ("bc_util", "bank card credit in use", "missing", "on bank card accounts"),
    ],
)
def test_sentence_follows_concept_of_header_or_label(header, label, case, expected):
    assert expected in find_concept_sentences(header, label).sentences[case]


def test_unknown_concept_has_no_sentences():
    assert find_concept_sentences("x1", "x1") == ({}, False)


def test_changed_general_template_replaces_only_unchanged_factor_templates():
    factor = FeatureGroupWording(sentences={"too_low": "A", "missing": "B"})
    defaults = Wording(sentences={"too_low": "C"}, factors={"x": factor, "y": factor})
    edited_factor = FeatureGroupWording(sentences={"too_low": "D"})
    changes = Wording(sentences={"too_low": "E"}, factors={"x": factor, "y": edited_factor})
    factors = changes.merge_over(defaults).factors
    assert factors["x"].sentences == {"missing": "B"}
    assert factors["y"].sentences == {"too_low": "D", "missing": "B"}
    assert defaults.merge_over(defaults) == defaults


def test_thin_file_gives_one_reason(auto_model, auto_loans):
    rows = list_reason_rows(auto_model, auto_loans.filter(pl.col("total_accounts").is_null()))
    for sentences in rows:
        assert sum("recent information" in sentence for sentence in sentences) == 1
    assert "Your credit file has too little recent information on your accounts." in rows[0]


def test_zero_price_is_one_reason_without_a_quantity(auto_model, auto_loans):
    for sentences in list_reason_rows(auto_model, auto_loans.filter(msrp=0)):
        assert [sentence for sentence in sentences if "collateral" in sentence] == [
            "We could not establish the value of the collateral from your application."
        ]


def test_blank_employment_length_scores_as_median_and_gives_no_reason(auto_model, auto_loans):
    loans = auto_loans.filter(pl.col("years_employed").is_null())
    median_loans = loans.with_columns(years_employed=auto_loans["years_employed"].median())
    expected_pds = auto_model.score(median_loans)["pd"].to_numpy()
    assert auto_model.score(loans)["pd"].to_numpy() == pytest.approx(expected_pds, abs=0.02)
    assert "years_employed" not in str(list_reason_rows(auto_model, loans, "code"))


def test_pooled_purpose_scores_as_safe_level_and_gives_no_reason(auto_model, auto_loans):
    loans = auto_loans.filter(purpose="medical")
    expected_pds = auto_model.score(loans.with_columns(purpose=pl.lit("car")))["pd"]
    assert auto_model.score(loans)["pd"].equals(expected_pds)
    assert "purpose" not in str(list_reason_rows(auto_model, loans, "code"))
