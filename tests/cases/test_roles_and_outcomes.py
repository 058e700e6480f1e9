"""Simulated tapes whose headers or outcome values could be misread."""

import numpy as np
import polars as pl
import pytest
from simulated_cases import simulate_loans

from softscore import SoftscoreError
from softscore.model.recipe import load_recipe
from softscore.training.data_options import DataOptions
from softscore.training.pipeline import read_training_dataset

ROW_COUNT = 800
LOANS = simulate_loans(ROW_COUNT)
HONEST_HEADERS = {"income", "amount", "utilization", "inquiries"}


def read_dataset(frame, **options):
    return read_training_dataset(frame, load_recipe("fields"), DataOptions.from_kwargs(options))


def get_input_headers(dataset):
    return set(dataset.preprocessor.schema.required_columns.values())


@pytest.mark.parametrize(
    "header",
    [
        "Cust 1 Age YY", "Customer1 Age (YYMM)", "Age Older app", "customer1_age", "cust_age",
        "applicant_1_age", "co_applicant_age", "age_band", "Age at application", "age_yrs",
        "borrower2_age", "main_app_age", "AgeInYears", "edad",
    ],
)  # fmt: skip
def test_age_of_a_person_is_protected_and_that_of_an_account_is_not(header):
    rng = np.random.default_rng(1)
    ages = {name: pl.Series(rng.integers(19, 70, ROW_COUNT)) for name in (header, "account_age")}
    dataset = read_dataset(LOANS.with_columns(**ages), target="bad")
    assert get_input_headers(dataset) == {*HONEST_HEADERS, "account_age"}
    assert dataset.describe_excluded_columns()[header] == "a protected trait"


@pytest.mark.parametrize(
    "headers",
    [
        ("Giới tính", "Tuổi", "Tình trạng hôn nhân", "Dân tộc", "Số ngày quá hạn", "Lãi suất"),
        ("Sexo", "Edad del cliente", "Estado civil", "Nacionalidad",
         "Días de mora", "Tasa de interés"),
        ("性别", "年龄", "婚姻状况", "民族", "当前逾期天数", "利率"),
    ],
)  # fmt: skip
def test_foreign_headers_have_the_same_roles_as_english_ones(headers):
    rng = np.random.default_rng(1)
    ranges = ((1, 3), (20, 70), (1, 5), (1, 9), (0, 30), (5, 25))
    frame = LOANS.with_columns(
        pl.Series(header, rng.integers(low, high, ROW_COUNT))
        for header, (low, high) in zip(headers, ranges, strict=True)
    )
    reasons = read_dataset(frame, target="bad").describe_excluded_columns()
    assert [reasons[header] for header in headers[:4]] == ["a protected trait"] * 4
    assert "after the decision" in reasons[headers[4]]
    assert "price" in reasons[headers[5]]


IS_DECLINED = pl.col("loan_id") % 4 == 0
DECISION = pl.when(IS_DECLINED).then(pl.lit("Declined")).otherwise(pl.lit("Approved"))


def test_meaning_of_each_unclear_outcome_is_asked_for():
    status = (
        pl.when(IS_DECLINED)
        .then(pl.lit("R"))
        .otherwise(pl.col("bad").replace_strict({0: "G", 1: "B"}))
    )
    frame = LOANS.with_columns(decision=DECISION, status=status).drop("bad")
    with pytest.raises(SoftscoreError, match=r'"B" .*"G" .*"R" \(200 rows\)'):
        read_dataset(frame, target="status")
    with pytest.raises(SoftscoreError, match=r'"G" .*"R" .*void='):
        read_dataset(frame, target="status", bad="B")
    dataset = read_dataset(frame, target="status", bad="B", good="G", void="R")
    assert len(dataset.loans) == 600
    assert get_input_headers(dataset) == HONEST_HEADERS


@pytest.mark.parametrize(
    "decision",
    [
        DECISION.alias("decision"),
        DECISION.alias("x1"),
        (~IS_DECLINED).alias("booked"),
        pl.when(~IS_DECLINED).then(pl.col("utilization").shuffle(0) / 5).alias("interest_rate"),
        (~IS_DECLINED).cast(int).alias("approved"),
    ],
)
def test_declined_application_with_a_placeholder_outcome_has_none(decision):
    frame = LOANS.with_columns(decision, bad=pl.when(IS_DECLINED).then(0).otherwise("bad"))
    dataset = read_dataset(frame, target="bad")
    assert len(dataset.loans) == 600
    assert get_input_headers(dataset) == HONEST_HEADERS


@pytest.mark.parametrize(
    ("good_value", "bad_value"),
    [(".00", "1.00"), ("P I F", "CHGOFF"), ("Lunas", "Macet"), ("Pagado", "Castigado")],
)
def test_plain_outcome_spellings_need_no_option(good_value, bad_value):
    status = pl.col("bad").replace_strict({0: good_value, 1: bad_value})
    dataset = read_dataset(LOANS.with_columns(status=status).drop("bad"), target="status")
    assert (len(dataset.loans), dataset.target.default_count) == (ROW_COUNT, LOANS["bad"].sum())
