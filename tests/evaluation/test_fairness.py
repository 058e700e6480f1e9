"""Group metrics, proxy detection and the selection of a fairer candidate."""

import numpy as np
import polars as pl
import pytest

import softscore
from softscore import SoftscoreError
from softscore.evaluation.fairness.candidate_selection import (
    Candidate,
    choose_objective,
    select_candidate,
)
from softscore.evaluation.fairness.candidates import NO_CHANGE
from softscore.evaluation.fairness.disparity import approve_lowest_risk, find_largest_disparity
from softscore.metrics.confidence_intervals import estimate_rate_ratio


def get_trait(metrics, name):
    return next(trait for trait in metrics["fairness"] if trait["trait"] == name)


def make_candidate(auc, approval_ratio, has_ties=False):
    return Candidate(NO_CHANGE, auc, approval_ratio, has_ties, np.empty(0), seconds=0)


@pytest.mark.integration
def test_group_metrics_agree_with_fairlearn(model, holdout_tape):
    from fairlearn import metrics as fairlearn

    # Without texts, a fixed approval rate refers nobody.
    holdout_tape = holdout_tape.with_columns(description=pl.lit(""))
    gender = get_trait(softscore.validate(model, holdout_tape), "gender")
    scores = model.score(holdout_tape)
    pd = scores["pd"].to_numpy()
    is_repaid = (holdout_tape["status"] == "Fully Paid").to_numpy()
    labels = holdout_tape["gender"].str.to_lowercase().to_numpy()
    approvals = {"70%": pd <= np.quantile(pd, 0.7), "policy": scores["decision"] == "approve"}
    # A referred application is neither approved nor declined.
    non_declines = approvals | {"policy": scores["decision"] != "decline"}
    for name, rate_function, predictions in (
        ("approved", fairlearn.selection_rate, approvals),
        ("repaid_declined", fairlearn.false_negative_rate, non_declines),
        ("defaults_approved", fairlearn.false_positive_rate, approvals),
    ):
        for cut_off, y_pred in predictions.items():
            expected = fairlearn.MetricFrame(
                metrics=rate_function,
                y_true=is_repaid,
                y_pred=np.asarray(y_pred),
                sensitive_features=labels,
            ).by_group
            for group in gender["groups"]:
                rate = group["cut_offs"][cut_off][name]["value"]
                assert rate == pytest.approx(expected.loc[group["group"]])
    expected_ratio = fairlearn.demographic_parity_ratio(
        is_repaid, approvals["policy"].to_numpy(), sensitive_features=labels
    )
    assert gender["ratio"]["value"] == pytest.approx(expected_ratio)


@pytest.mark.integration
def test_rate_ratio_interval_agrees_with_statsmodels():
    from statsmodels.stats.proportion import confint_proportions_2indep

    ratio = estimate_rate_ratio(40, 90, 300, 420)
    expected = confint_proportions_2indep(40, 90, 300, 420, method="log-adjusted", compare="ratio")
    assert (ratio.low, ratio.high) == pytest.approx(expected)


def test_approve_lowest_risk_breaks_ties():
    assert approve_lowest_risk(np.zeros(100), 0.7).sum() == 70


def test_largest_disparity_ignores_the_extremes_of_small_groups():
    sizes = {"majority": 1000, "minority": 1000, "small, high": 30, "small, low": 30}
    approved_counts = {"majority": 800, "minority": 600, "small, high": 30, "small, low": 17}
    labels = np.repeat(list(sizes), list(sizes.values()))
    is_approved = np.concatenate([np.arange(sizes[name]) < approved_counts[name] for name in sizes])
    disparity = find_largest_disparity({name: labels == name for name in sizes}, is_approved)
    assert disparity.reference_group == "majority"
    assert disparity.group == "minority"
    assert disparity.approval_ratio.value == pytest.approx(0.75)


def test_no_input_is_a_proxy_for_a_random_trait(model):
    proxies = get_trait(model.metrics, "gender")["proxies"]
    assert {proxy["kind"] for proxy in proxies} == {"field", "signal", "theme", "text"}
    assert proxies[0]["auc"] < 0.56


def test_select_candidate_prefers_accuracy_among_the_fairest_eligible():
    baseline = make_candidate(0.700, 0.6)
    exceeds_auc_cost = make_candidate(0.680, 1.0)
    tied = make_candidate(0.700, 1.0, has_ties=True)
    fairest = make_candidate(0.692, 0.9)
    nearly_as_fair = make_candidate(0.695, 0.89)
    less_fair = make_candidate(0.699, 0.8)
    candidates = [baseline, exceeds_auc_cost, tied, fairest, nearly_as_fair, less_fair]
    assert select_candidate(candidates, max_auc_cost=0.01) is nearly_as_fair


def test_select_candidate_keeps_the_baseline_unless_another_is_clearly_fairer():
    baseline = make_candidate(0.70, 0.8)
    assert select_candidate([baseline, make_candidate(0.72, 0.81)], max_auc_cost=0.01) is baseline


def test_choose_objective_accepts_only_a_group_that_both_samples_have():
    protected_groups = {"gender": pl.Series(["f", "m"] * 100 + ["x"] * 40)}
    samples = (np.arange(100, 240), np.arange(100))
    is_approved = np.ones(140, dtype=bool)
    objective = choose_objective(protected_groups, "M", *samples, is_approved)
    assert (objective.group, objective.reference_group) == ("m", "f")
    with pytest.raises(SoftscoreError, match=r'no group "x".*"f", "m"'):
        choose_objective(protected_groups, "x", *samples, is_approved)


@pytest.mark.integration
@pytest.mark.parametrize(
    ("penalty", "expected_message"),
    [
        ({"trait": "home", "group": "rent"}, "not a protected column"),
        ({"trait": "gender", "group": "x"}, 'groups are "f", "m"'),
    ],
)
def test_train_rejects_a_penalty_for_an_unknown_group(tape, fast_recipe, penalty, expected_message):
    with pytest.raises(SoftscoreError, match=expected_message):
        softscore.train(tape, fast_recipe | {"fairness": [penalty | {"strength": 1}]})


@pytest.mark.integration
@pytest.mark.parametrize(("day_first", "expected_fraction"), [(True, 0.25), (False, 0.5)])
def test_age_groups_follow_day_first(
    tape_without_profile, fast_recipe, day_first, expected_fraction
):
    """On 1 June 2015, someone born on 1 December 1953 is 61, and one born on 12 January is 62."""
    birth_dates = ["01/12/1953", "02/03/1940", "03/02/1980", "03/02/1980"]
    loans = tape_without_profile.head(1000).select(
        "credit_score",
        "status",
        decided=pl.lit("2015-06-01"),
        birth_date=pl.Series(birth_dates * 250),
    )
    model = softscore.train(
        loans, fast_recipe, target="status", date="decided", day_first=day_first
    )
    (trait,) = model.metrics["fairness"]
    loan_counts = {group["group"]: group["loans"] for group in trait["groups"]}
    assert loan_counts["62 and over"] == expected_fraction * len(loans)
