"""The sentences that the pages and the terminal share."""

import pytest

from softscore.evaluation.data_summary import NEW_LOANS, SplitDetail, SplitSummary
from softscore.model.decisioning.policy import Policy
from softscore.reporting.narrative import describe_policy, describe_test_sample


def make_split(method, fit_count=1, linked_loan_count=0):
    detail = SplitDetail(
        test_start="2020-01",
        fit_count=fit_count,
        training_loan_count=4000,
        linked_loan_count=linked_loan_count,
    )
    return SplitSummary(method=method, detail=detail)


@pytest.mark.parametrize(
    ("split", "expected_text"),
    [
        (SplitSummary(method=NEW_LOANS), "1,000 loans that were not used in training."),
        (make_split("cross-validated"), "1,000 loans drawn at random"),
        (make_split("cross-validated", fit_count=5), "5-fold cross-validation."),
        (make_split("out of time"), "from 2020-01 on, scored by a model fitted on 4,000 earlier"),
        (make_split("out of time", linked_loan_count=7), "Another 7 were excluded"),
    ],
)
def test_describe_test_sample_names_the_method(split, expected_text):
    assert expected_text in describe_test_sample(split, 1000)


@pytest.mark.parametrize(
    ("cut_off", "min_return", "expected_ending"),
    [
        (1, None, "declines no application."),
        (0.25, None, "with a PD above 25.0%."),
        (1, 0.0, "with an expected annual return below 0.00%."),
        (0.25, 0.03, "with a PD above 25.0%, or an expected annual return below 3.00%."),
    ],
)
def test_describe_policy_lists_each_condition(cut_off, min_return, expected_ending):
    policy = Policy(
        cut_off=cut_off, min_return=min_return, grade_bounds=(), is_default_policy=False
    )
    assert describe_policy(policy).endswith(expected_ending)
