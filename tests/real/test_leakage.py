"""The leak screen on public tapes, with their columns shuffled and renamed x1, x2 and so on."""

import numpy as np
import polars as pl
import pytest
from model_fitting import create_experiment

from softscore.training.leakage_screen import drop_leaks, screen_dataset
from softscore.training.model_builder import fit_model

pytestmark = pytest.mark.integration


def screen_anonymously(frame, outcome_header, is_bad):
    """Return the original headers of the remaining inputs, and of the columns that were leaks."""
    inputs = frame.drop(outcome_header)
    headers = np.random.default_rng(0).permutation(inputs.columns).tolist()
    headers_by_key = {f"x{number}": header for number, header in enumerate(headers, 1)}
    tape = frame.select(
        *(pl.col(header).alias(key) for key, header in headers_by_key.items()),
        bad=is_bad.cast(int),
    )
    experiment = create_experiment(tape, "fields", target="bad", bad="1", day_first=False)
    findings = screen_dataset(experiment.dataset, experiment.recipe)
    schema = drop_leaks(experiment.dataset, findings).preprocessor.schema
    return (
        {headers_by_key[key] for key in schema.required_columns},
        {headers_by_key[finding.key] for finding in findings if finding.is_excluded},
    )


def read_as_text(path, **options):
    return pl.read_csv(path, infer_schema=False, **options)


@pytest.mark.parametrize("path", ["loans-2007-2011.csv.gz", "layouts/kaggle-sample.csv"])
def test_lending_club_loses_its_servicing_columns_and_no_others(data_directory, path):
    frame = read_as_text(data_directory / "lending-club" / path).drop("desc")
    frame = frame.filter(pl.col("loan_status").str.contains("Charged Off|Fully Paid"))
    headers = frame.columns
    later_headers = {
        *headers[headers.index("out_prncp") : headers.index("last_fico_range_low") + 1],
        *(header for header in headers if "settlement" in header),
    }
    is_bad = pl.col("loan_status").str.contains("Charged Off")
    inputs, leaks = screen_anonymously(frame, "loan_status", is_bad)
    assert not inputs & later_headers
    assert leaks <= later_headers | {"funded_amnt_inv"}
    assert {"loan_amnt", "term", "annual_inc", "fico_range_low"} <= inputs


def test_prosper_loses_its_payment_columns_and_no_others(data_directory):
    content = (data_directory / "prosper/prosperLoanData.csv").read_bytes()
    frame = read_as_text(content.rpartition(b"\n")[0])  # The last row is cut off.
    frame = frame.filter(pl.col("LoanStatus").is_in(["Chargedoff", "Defaulted", "Completed"]))
    later_headers = {header for header in frame.columns if header.startswith("LP_")}
    later_headers |= {"LoanCurrentDaysDelinquent", "LoanFirstDefaultedCycleNumber"}
    inputs, leaks = screen_anonymously(frame, "LoanStatus", pl.col("LoanStatus") != "Completed")
    assert not inputs & later_headers
    assert leaks <= later_headers


@pytest.mark.parametrize(
    ("path", "outcome_header", "bad_value"),
    [
        ("hmeq/hmeq.csv", "BAD", "1"),
        ("heloc/heloc_dataset_v1.csv", "RiskPerformance", "Bad"),
    ],
)
def test_honest_tape_loses_no_column(data_directory, path, outcome_header, bad_value):
    frame = read_as_text(data_directory / path)
    _, leaks = screen_anonymously(frame, outcome_header, pl.col(outcome_header) == bad_value)
    assert not leaks


@pytest.mark.parametrize(
    ("path", "target"),
    [
        ("sme/final_dataset_smes.xlsx", "status"),
        ("give-me-some-credit/cs-training.csv.zip", "SeriousDlqin2yrs"),
    ],
)
def test_ratios_and_delinquency_counts_give_no_finding(data_directory, path, target):
    experiment = create_experiment(data_directory / path, "fields", target=target)
    assert experiment.dataset.unverified_keys
    assert not screen_dataset(experiment.dataset, experiment.recipe)


def test_hmeq_exceeds_the_auc_limit_without_a_question(data_directory):
    recipe = {"folds": 2, "leaks": {"model_auc": 0.88}}
    experiment = create_experiment(data_directory / "hmeq/hmeq.csv", recipe, target="BAD")
    all_rows = np.arange(len(experiment.dataset.loans))
    model = fit_model(experiment.drop_leaking_columns(all_rows)).model
    assert {"DELINQ", "DEROG", "DEBTINC", "VALUE", "CLNO"} <= set(model.used_columns)
    assert "DEBTINC" in experiment.leakage_guard.accepted.strongest_columns
