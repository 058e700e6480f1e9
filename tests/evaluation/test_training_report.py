"""The figures in the training report of the default recipe."""

import numpy as np
import pytest

from softscore.evaluation.training_report import describe_policy_warnings
from softscore.model.decisioning.policy import Policy


def make_policy(**fields):
    return Policy(grade_bounds=(0.1,), is_default_policy=False, **fields)


def test_each_segmentation_covers_the_test_sample(model):
    assert {"Vintage", "Term", "Purpose", "Thin file"} <= model.metrics["segments"].keys()
    for segments in model.metrics["segments"].values():
        assert sum(segment["loans"] for segment in segments) == model.metrics["measured_loans"]


def test_stress_tests_match_scoring_the_changed_applications(model, tape):
    stress_tests = model.metrics["stress"]
    test_loans = tape.tail(stress_tests["loans"])
    mean_pds = {scenario["scenario"]: scenario["mean_pd"] for scenario in stress_tests["scenarios"]}
    shock_name = next(name for name in mean_pds if name.startswith("credit_score down"))
    shock_size = float(shock_name.split()[-1])
    credit_scores = test_loans["credit_score"]
    changes_by_scenario = {
        shock_name: {"credit_score": (credit_scores - shock_size).clip(credit_scores.min())},
        "Every text empty": {"description": None},
    }
    for name, changes in changes_by_scenario.items():
        expected = model.score(test_loans.with_columns(**changes), reasons=False)["pd"].mean()
        assert mean_pds[name] == pytest.approx(expected, abs=1e-4)


def test_gaming_reaches_the_text_cap_and_flips_no_decline(model):
    gaming = model.metrics["stress"]["gaming"]
    assert gaming["largest_text_effect"] == pytest.approx(0.2)
    assert gaming["flipped"] == 0
    assert 0 < gaming["referred"] < gaming["declined"]


def test_policy_warnings_are_empty_for_distinct_pds():
    assert describe_policy_warnings(make_policy(cut_off=0.2), np.linspace(0, 1, 101)) == []


def test_policy_warnings_report_ties_at_the_cut_off():
    (warning,) = describe_policy_warnings(make_policy(cut_off=0.2), np.array([0.1, 0.2, 0.2, 0.3]))
    assert warning.startswith("50% of the loans have a PD equal to the cut-off")


def test_policy_warnings_report_a_return_threshold_without_a_cut_off():
    policy = make_policy(cut_off=1, min_return=0.02)
    (warning,) = describe_policy_warnings(policy, np.array([0.1, 0.2]))
    assert "no cut_off" in warning
