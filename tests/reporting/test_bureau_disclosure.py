from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from model_fitting import fit_model_without_report
from simulated_cases import simulate_loans

import softscore
from softscore import SoftscoreError
from softscore.model.decision_batch import Decision
from softscore.reporting.bureau_disclosure import select_key_factors

BUREAU = {"name": "Example Bureau", "address": "2 Side Street", "phone": "555-0199"}
FACTORS = ["High balances", "Short history", "New accounts", "Late payments", "Few accounts"]
INQUIRIES = "Too many inquiries"


def make_decline(*headers):
    contributions = dict.fromkeys(headers, 0.1)
    return Decision(0.4, 500, "E", "decline", ["Your income is too low."], "", 0, contributions)


@pytest.mark.parametrize(
    "headers",
    [["fico_range_low"], ["income", "delinq_2yrs"], ["x17"], ["ext_source_2"], ["credit_file"], []],
)
def test_notice_shows_blanks_if_input_may_come_from_bureau(headers):
    notice = softscore.notice(make_decline(*headers))
    for rendered in (notice.text, notice.html):
        for expected in ("Fair Credit", "[The credit bureau]", "[The score]", "first key factor"):
            assert expected in " ".join(rendered.split())
    assert notice.bureau_blanks == ("bureau", "score", "range", "date", "source", "key factors")


def test_notice_omits_disclosure_if_all_inputs_are_applicants_own():
    decline = make_decline("annual_income", "loan_amount", "loan_amount / annual_income", "desc")
    assert "consumer report" not in softscore.notice(decline).html
    assert "Example Bureau" in softscore.notice(decline, {"bureaus": [BUREAU]}).html


def test_notice_discloses_bureau_data_that_only_rule_tests():
    decline = replace(make_decline("annual_income"), codes=["bankruptcies:rule_above"])
    assert "consumer report" in softscore.notice(decline).html


def test_notice_omits_what_lender_states_it_does_not_use():
    without_score = softscore.notice(make_decline("x17"), {"uses_credit_score": False}).html
    assert "consumer report" in without_score
    assert "credit score" not in without_score
    lender = {"uses_bureau_data": False}
    assert "consumer report" not in softscore.notice(make_decline("x17"), lender).html
    with pytest.raises(SoftscoreError, match="reads bureau records"):
        softscore.notice(make_decline("credit_file"), lender)


@pytest.mark.parametrize(
    ("factors", "expected"),
    [
        (["", "High balances", "High balances"], ["High balances"]),
        (FACTORS, FACTORS[:4]),
        ([INQUIRIES, *FACTORS], [INQUIRIES, *FACTORS[:4]]),
        ([*FACTORS, INQUIRIES], [*FACTORS[:4], INQUIRIES]),
    ],
)
def test_select_key_factors_gives_fifth_only_with_inquiries(factors, expected):
    assert list(select_key_factors(factors)) == expected


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        (612, "612"),
        ("612.0", "612"),
        (None, "[The score]"),
        (-9, "[The score]"),
        (9999, "[The score]"),
    ],
)
def test_notice_prints_only_possible_score(score, expected):
    lender = {"credit_score": {"column": "FICO", "range": [300, 850]}}
    notice = softscore.notice(make_decline("FICO"), lender, application={"FICO": score})
    assert f"Your credit score: {expected}\n" in notice.text


@pytest.mark.parametrize(
    ("headers", "is_printed"),
    [(["FICO"], True), (["fico_range_low"], False), (["FICO", "vantage_score"], False)],
)
def test_notice_prints_score_only_of_single_exact_input(headers, is_printed):
    notice = softscore.notice(make_decline(*headers), application=dict.fromkeys(headers, 612))
    assert ("Your credit score: 612" in notice.text) == is_printed


def test_notice_prints_score_on_the_scale_of_the_training_loans():
    scores = np.random.default_rng(0).integers(30, 95, 600)
    loans = simulate_loans(600).with_columns(credit_score=scores)
    recipe = {"folds": 2, "signals": [{"kind": "splines"}]}
    model = fit_model_without_report(loans, recipe, target="bad")
    for score, expected in ((54, "54"), (999, "[The score]"), (0, "[The score]")):
        application = {"credit_score": score}
        notice = softscore.notice(make_decline("x"), model=model, application=application)
        assert f"Your credit score: {expected}\n" in notice.text


def test_notices_command_fills_score_disclosure(
    run_cli_in_process, model_directory, holdout_tape, tmp_path
):
    applications = holdout_tape.head(60).with_columns(
        pulled=pl.lit("2027-01-05"), factor_1=pl.lit("<b>High balances"), factor_2=pl.lit(INQUIRIES)
    )
    applications.write_csv(tmp_path / "new.csv")
    (tmp_path / "lender.toml").write_text(
        'bureaus = [{ name = "Example Bureau", address = "2 Side Street", phone = "555-0199" }]\n'
        '[credit_score]\nrange = [300, 850]\ndate_column = "pulled"\n'
        'factor_columns = ["factor_1", "factor_2"]\n'
    )
    command = ("notices", model_directory, "new.csv", "--out")

    filled_result = run_cli_in_process(*command, "filled", "--lender", "lender.toml")
    blank_result = run_cli_in_process(*command, "blank")

    path = min(tmp_path.glob("filled/*.txt"))
    score = applications["credit_score"][int(path.name.split("-")[0]) - 1]
    for expected in (f"score: {score:.0f}", "300 to 850", "2027-01-05", f"2. {INQUIRIES}"):
        assert expected in path.read_text()
    assert "&lt;b&gt;High balances" in path.with_suffix(".html").read_text()
    assert "Reporting Act" not in filled_result.stdout
    assert "bureau, range, date, source, key factors" in " ".join(blank_result.stdout.split())
