"""The text rule and knock-out rules, from the borrower's form to the operator's decision."""

import datetime as dt

import polars as pl
import pytest
from marketplace_harness import LOW_RISK_ANSWERS, make_application, make_decision_reference

import softscore
from softscore.marketplace.underwriter import ApplicationSubmission

ADVERSE = "I am desperate and behind on bills."
TEXT = f"The roof needs some work. {ADVERSE}"
RULE = {"column": "defaults", "above": 0, "decision": "decline", "reason": "You defaulted before."}


@pytest.fixture(scope="module")
def policy_model(tape_with_predictive_text, fast_recipe):
    """It has no cut-off, so only a rule or a price above the maximum rate declines."""
    signals = [{"kind": "splines"}, {"kind": "ngrams", "unit": "words", "sizes": [1, 2]}]
    recipe = fast_recipe | {
        "signals": signals,
        "policy": {"cut_off": 1.0, "rules": [RULE]},
        "money": {"max_rate": 0.11, "target_return": 0.05},
    }
    return softscore.train(tape_with_predictive_text.with_columns(defaults=pl.lit(0)), recipe)


@pytest.fixture
def policy_harness(open_harness, policy_model):
    return open_harness(model=policy_model)


def make_body(underwriter, **answers):
    body = make_application(**answers)
    answers = LOW_RISK_ANSWERS | {"defaults": 0} | answers
    body["answers"] = {
        question.key: answers[question.key] for question in underwriter.form.questions
    }
    return body


def find_marginal_body(harness):
    """Return an application with adverse text that would just be approved without it."""
    underwriter = harness.marketplace.underwriter
    today = dt.date.today()
    approved_answers = None
    for step in range(40):
        answers = {
            "credit_score": 780 - 3 * step,
            "debt_to_income": 5 + step * 0.7,
            "inquiries": step // 10,
        }
        submission = ApplicationSubmission(**make_body(underwriter, description=None, **answers))
        scored = underwriter.score_application(submission, today, "member", [])
        if scored.log_entry.decision.decision != "approve":
            return make_body(underwriter, description=TEXT, **approved_answers)
        approved_answers = answers
    raise AssertionError("Every application was approved.")


def test_text_that_would_make_loan_unpriceable_reaches_operator_with_sentence(policy_harness):
    borrower = policy_harness.create_member("borrower")
    application = borrower.post("/applications", find_marginal_body(policy_harness))
    assert application["state"] == "review"

    (case,) = policy_harness.operator.get("/operator/applications")["cases"]
    assessment = case["assessment"]
    assert assessment["notes"].endswith(f'"{ADVERSE}"')
    assert case["decline_codes"] == assessment["codes"]
    replay = policy_harness.marketplace.decision_log.replay(assessment["decision_id"])
    assert (replay.status, replay.decision) == ("same", "refer")

    declined = policy_harness.decide_application(application, "decline", "Your bills are overdue.")
    notice = " ".join(declined["notice"].split())
    assert "1. Your bills are overdue." in notice
    assert f"2. {assessment['reasons'][0]}" in notice


def test_operator_chooses_which_model_reasons_a_decline_gives(policy_harness):
    borrower = policy_harness.create_member("borrower")
    application = borrower.post("/applications", find_marginal_body(policy_harness))
    path = f"/operator/applications/{application['id']}/decision"
    body = make_decision_reference(application, decision="decline", note="Your bills are overdue.")
    policy_harness.operator.assert_error(422, path, body | {"note": " "})
    policy_harness.operator.assert_error(422, path, body | {"codes": ["age:too_high"]})

    assessment = application["assessment"]
    case = policy_harness.operator.post(path, body | {"codes": assessment["codes"][1:2]})

    notice = " ".join(case["notice"].split())
    assert f"2. {assessment['reasons'][1]}" in notice
    assert assessment["reasons"][0] not in notice


def test_form_asks_for_rule_column_and_notice_gives_rule_reason(policy_harness):
    borrower = policy_harness.create_member("borrower")
    (question,) = (item for item in borrower.get("/form")["questions"] if item["key"] == "defaults")
    assert (question["kind"], question["required"]) == ("number", True)
    body = make_body(policy_harness.marketplace.underwriter, defaults=1)
    application = borrower.post("/applications", body)
    assert application["state"] == "declined"
    assert "1. You defaulted before." in application["notice"]
