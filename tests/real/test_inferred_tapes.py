"""Public tapes that have no built-in profile, read with `target` and at most one answer."""

import pytest

from softscore import SoftscoreError
from softscore.model.recipe import load_recipe
from softscore.training.data_options import DataOptions
from softscore.training.leakage_screen import drop_leaks, screen_dataset
from softscore.training.pipeline import read_training_dataset

pytestmark = pytest.mark.integration


def read_screened_dataset(path, **options):
    recipe = load_recipe("fields")
    dataset = read_training_dataset(path, recipe, DataOptions.from_kwargs(options))
    return drop_leaks(dataset, screen_dataset(dataset, recipe))


@pytest.mark.parametrize(
    ("path", "target", "answers", "loan_count", "expected_inputs", "expected_exclusions"),
    [
        ("auto-loans/accepts.csv", "bad", {}, 5837, "age_oldest_tr bureau_score", "weight app_id"),
        ("hmeq/hmeq.sas7bdat", "BAD", {}, 5960, "DELINQ DEROG DEBTINC VALUE CLNO", ""),
        ("heloc/heloc_dataset_v1.csv", "RiskPerformance", {}, None, "ExternalRiskEstimate", ""),
        (
            "give-me-some-credit/cs-training.csv.zip", "SeriousDlqin2yrs", {}, 150_000,
            "NumberOfTimes90DaysLate", "age NumberOfDependents column_1",
        ),
        (
            "mortgage-panel/dcr.csv.gz", "default_time", {}, 5000,
            "FICO_orig_time", "payoff_time status_time lgd_time state_orig_time interest_rate_time",
        ),
        ("polish/1year.arff.gz", "class", {}, None, "Attr1 Attr27", ""),
        (
            "south-german/SouthGermanCredit.asc", "credit_risk", {"bad": "0"}, 1000,
            "status duration number_credits", "age personal_status_sex foreign_worker",
        ),
        ("thomas/loan-data.csv", "BAD", {"confirm_inputs": True}, None, "DAINC", "YOB NKID DEP"),
        (
            "sba/SBAcase.11.13.17.csv", "MIS_Status", {}, None,
            "NAICS NoEmp", "ChgOffDate ChgOffPrinGr Default Selected Zip Name",
        ),
    ],
)  # fmt: skip
def test_tape_is_understood_after_at_most_one_question(
    data_directory, path, target, answers, loan_count, expected_inputs, expected_exclusions
):
    if answers:
        with pytest.raises(SoftscoreError) as raised:
            read_screened_dataset(data_directory / path, target=target)
        assert all(f"--{name.replace('_', '-')}" in raised.value.cli_message for name in answers)
    dataset = read_screened_dataset(data_directory / path, target=target, **answers)
    assert loan_count in (None, len(dataset.loans))
    assert set(expected_inputs.split()) <= set(
        dataset.preprocessor.schema.required_columns.values()
    )
    assert set(expected_exclusions.split()) <= dataset.describe_excluded_columns().keys()
