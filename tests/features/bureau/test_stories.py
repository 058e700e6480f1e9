"""Credit stories of records in the built-in layout `home-credit`."""

import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import softscore
from softscore.data.tape.credit_files import AttributeSpec, SegmentSchema
from softscore.features.bureau.layout import load_layout
from softscore.features.bureau.text_rendering import render_sentences

ACCOUNT_FIELDS = load_layout("home-credit").records["bureau"].fields
DEFAULT_ACCOUNT = {field.name: None for field in ACCOUNT_FIELDS} | {
    "sk_id_curr": 1,
    "sk_id_bureau": 7,
    "credit_type": "Credit card",
    "days_credit": -400,
    "days_credit_update": -3,
}
DAYS_PER_UNIT = {"day": 1, "month": 365.25 / 12, "year": 365.25}


def make_account(**overrides):
    return DEFAULT_ACCOUNT | overrides


def make_months(*months_and_statuses):
    """Return the default account's rows of `bureau_balance`."""
    return [
        {"sk_id_bureau": 7, "months_balance": month, "status": status}
        for month, status in months_and_statuses
    ]


def build_stories(accounts, months=(), **options):
    return softscore.stories({"bureau": accounts, "bureau_balance": list(months)}, **options)


def test_story_includes_history_and_excludes_data_after_run_date():
    account = make_account(
        amt_credit_sum=120_000,
        amt_credit_sum_debt=91_234.4,
        credit_day_overdue=1,
        days_credit_enddate=1000,
        days_enddate_fact=9,
    )
    future_account = make_account(sk_id_bureau=8, credit_type="Mortgage", days_credit_update=1)
    months = make_months((0, "0"), (-3, 2), (-1, "1"), (-3, "2"), (-2, "X"), (1, "5"))
    assert build_stories([account, future_account], months)["trades"].to_list() == [
        "Credit card, opened 13 months ago, due to end in 2 years, amount 120,000, balance "
        "91,234, 76% still owed, 1 day past due, rated for 3 months, late in 2 of them, at worst "
        "31 to 60 days late, last late 31 days ago, reported 3 days ago."
    ]


def test_temporal_features_are_minimum_maximum_and_mean_age():
    accounts = [make_account(sk_id_bureau=age, days_credit=-age) for age in (10, 20, 60)]
    row = build_stories(accounts, temporal=True).row(0, named=True)
    assert row["trades: least age of days_credit"] == 10
    assert row["trades: greatest age of days_credit"] == 60
    assert row["trades: mean age of days_credit"] == 30
    assert row["trades: mean age of days_enddate_fact"] is None


def test_story_has_all_entries_up_to_limit_and_rejects_more():
    accounts = [make_account(sk_id_bureau=number) for number in range(5001)]
    assert build_stories(accounts[1:])["trades"][0].count("Credit card") == 5000
    with pytest.raises(softscore.SoftscoreError, match="5,001 accounts, over the limit"):
        build_stories(accounts)


@given(st.integers(-(10**15), 10**15), st.integers(-80_000, 80_000))
def test_render_sentences_formats_numbers_and_ages(number, age_days):
    attributes = (AttributeSpec("amount", "number", "é {}"), AttributeSpec("opened", "date", "{}"))
    segment = SegmentSchema("trades", "account", "accounts", attributes)
    (sentence,) = render_sentences(segment, np.array([[number, age_days]], dtype=float))
    number_clause, age_clause = sentence.split(", ")
    assert number_clause == f"é {number:,}"
    duration = re.search(r"(\d+) (day|month|year)", age_clause)
    if age_days == 0:
        assert age_clause == "today."
    elif duration:
        assert int(duration[1]) == abs(age_days) // DAYS_PER_UNIT[duration[2]]
        assert age_clause.startswith("in") == (age_days < 0)
    else:
        assert "centuries" in age_clause
        assert abs(age_days) > 73_000


@pytest.mark.parametrize(
    ("accounts", "months", "message"),
    [
        (
            [make_account(credit_active="Gone")],
            [],
            'bureau, row 1, column "credit_active": "Gone" is not',
        ),
        (
            [make_account(), make_account(amt_annuity="x")],
            [],
            'row 2, column "amt_annuity": "x" is not a num',
        ),
        ([make_account(amt_annuity=1e20)], [], "is too large"),
        ([make_account(sk_id_curr=None)], [], 'row 1: "sk_id_curr" is empty'),
        ([make_account(days_credit_update=None)], [], '"days_credit_update" is empty'),
        (
            [make_account(), make_account(amt_annuity=5)],
            [],
            'row 2 reports the same .* "amt_annuity"',
        ),
        (
            [make_account()],
            make_months((0, "0"), (-1, "0"), (0, "1")),
            "row 3 gives another status",
        ),
        ([make_account(sk_id_bureau="4.1E+15")], [], "a spreadsheet has rounded"),
        (
            [make_account(sk_id_bureau=-number) for number in range(100)],
            make_months((0, "0")),
            "No bureau_balance row matches any account",
        ),
        ([make_account()], make_months((0, "Q")), 'bureau_balance, row 1, column "status": "Q"'),
        ([make_account()], [{"sk_id_bureau": 7, "status": "0"}], 'lacks "months_balance"'),
    ],
)
def test_malformed_row_error_names_row_and_cause(accounts, months, message):
    with pytest.raises(softscore.SoftscoreError, match=message):
        build_stories(accounts, months)


def test_identical_duplicate_reports_count_once():
    assert build_stories([make_account()] * 2).equals(build_stories([make_account()]))


def test_applicant_without_records_gets_empty_story():
    applications = pl.DataFrame({"sk_id_curr": ["=2", " 1.0"]})
    unmatched, matched = build_stories([make_account()], applications=applications)["trades"]
    assert unmatched == "No accounts on file."
    assert "Credit card" in matched


@pytest.mark.parametrize(
    ("applicant_ids", "message"),
    [(["01"], '"01" is in the records only with other'), (range(2, 50), "nor is any other appl")],
)
def test_probable_id_mismatch_is_rejected(applicant_ids, message):
    with pytest.raises(softscore.SoftscoreError, match=message):
        build_stories([make_account()], applications=pl.DataFrame({"sk_id_curr": applicant_ids}))


def test_stories_do_not_depend_on_row_order_or_file_format(data_directory, tmp_path):
    table_names = ("bureau", "bureau_balance")
    parquet_paths = [data_directory / f"home-credit/{name}.parquet" for name in table_names]
    for path in parquet_paths:
        frame = pl.read_parquet(path).sample(fraction=1, shuffle=True, seed=0).rename(str.upper)
        if path.stem == "bureau_balance":
            frame = frame.drop("SK_ID_CURR")  # Kaggle's original file lacks this column.
        frame.write_csv(tmp_path / f"{path.stem}.csv", separator=";", decimal_comma=True)
    expected = softscore.stories(parquet_paths).sort("id")
    assert expected["trades"].str.count_matches("reported").sum() == 48_250
    csv_paths = sorted(tmp_path.iterdir(), reverse=True)
    assert softscore.stories(csv_paths).sort("id").equals(expected)


def test_extended_layout_adds_to_builtin_code_table():
    layout = {"extends": "home-credit", "codes": {"types": {"Leasing": "car lease"}}}
    accounts = [make_account(), make_account(sk_id_bureau=8, credit_type="Leasing")]
    story = build_stories(accounts, layout=layout)["trades"][0]
    assert "Car lease" in story
    assert "Credit card" in story


def test_stories_command_writes_text_and_escapes_formula_ids(run_cli_in_process, tmp_path):
    accounts = [make_account(sk_id_curr="=1", sk_id_bureau=number) for number in (7, 8)]
    pl.DataFrame(accounts).write_csv(tmp_path / "records.csv")
    for output_name in ("stories.txt", "stories.csv"):
        assert run_cli_in_process("stories", "records.csv", "--out", output_name).returncode == 0
    line = "  Credit card, opened 13 months ago, reported 3 days ago.\n"
    assert (tmp_path / "stories.txt").read_text() == f"id: =1\ntrades:\n{line}{line}\n"
    assert pl.read_csv(tmp_path / "stories.csv")["id"][0] == "'=1"


def test_stories_command_refuses_to_overwrite_its_input(run_cli_in_process, tmp_path):
    pl.DataFrame([make_account()]).write_csv(tmp_path / "records.csv")
    process = run_cli_in_process("stories", "records.csv", "--out", "records.csv")
    assert "would be overwritten" in process.stderr
