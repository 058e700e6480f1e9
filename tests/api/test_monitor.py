"""`monitor` finds planted drift, and raises no false alarm."""

import polars as pl
import pytest

import softscore
from softscore import SoftscoreError
from softscore.simulate.tape import simulate_tape

TEXT = pl.col("description")
EVERY_THIRD_ROW = pl.int_range(pl.len()) % 3 == 0
TEXT_WITH_NEW_WORD = pl.when(EVERY_THIRD_ROW).then(TEXT + " crypto").otherwise(TEXT)
TEXT_IN_SPANISH = pl.when(~EVERY_THIRD_ROW).then(TEXT).otherwise(pl.lit("Necesito el dinero"))


@pytest.fixture(scope="module")
def applications():
    return simulate_tape(4000, seed=5).drop("status")


def find_largest_alarms(model, applications):
    """Return the alarm with the highest PSI for each variable."""
    alarms = softscore.monitor(model, applications)["alarms"]
    return {alarm["gauge"]: alarm for alarm in reversed(alarms)}


@pytest.mark.parametrize("row_count", [60, 400, 4000])
def test_monitor_raises_no_alarm_without_drift(model, applications, row_count):
    assert find_largest_alarms(model, applications.sample(row_count, seed=0)) == {}


@pytest.mark.parametrize(
    ("change", "expected_variable", "expected_bin_text"),
    [
        (pl.col("credit_score") - 30, "PD", "%"),
        (pl.col("debt_to_income") * 1.4, "debt_to_income", "over"),
        (pl.col("home").replace("OWN", "BOAT"), "home", "rare or unseen"),
        (pl.when(~EVERY_THIRD_ROW).then("inquiries"), "inquiries", "empty"),
        (pl.when(~EVERY_THIRD_ROW).then(TEXT), "description: empty share", "empty"),
        (TEXT + " " + TEXT, "description: length", "over"),
        (TEXT + " Terrible awful trouble.", "description: tone", "negative"),
        (TEXT_IN_SPANISH, "description: language", "Spanish"),
        (TEXT_WITH_NEW_WORD, "description: unseen words", "unseen"),
        (TEXT_WITH_NEW_WORD, "description: word frequencies", "crypto"),
        (TEXT.str.replace_all("budget", "payment"), "description: word frequencies", "budget"),
    ],
)
def test_monitor_names_the_variable_and_bin_that_drifted(
    model, applications, change, expected_variable, expected_bin_text
):
    alarm = find_largest_alarms(model, applications.with_columns(change))[expected_variable]
    assert any(expected_bin_text in shift["bin"] for shift in alarm["moved"])


def test_monitoring_page_shows_the_alarms(model, applications, tmp_path):
    missing_inquiries = pl.when(~EVERY_THIRD_ROW).then("inquiries")
    softscore.monitor(model, applications.with_columns(missing_inquiries), tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "Drift found" in page
    assert "<b>inquiries</b>" in page
    assert "missing: 0.0% in training, 33." in page


def test_monitor_rejects_too_few_applications_and_an_invalid_threshold(model, applications):
    with pytest.raises(SoftscoreError, match="49 applications, but a drift test needs 50"):
        softscore.monitor(model, applications.head(49))
    with pytest.raises(SoftscoreError, match="`threshold` is 0"):
        softscore.monitor(model, applications, threshold=0)


def test_monitor_command_exits_with_3_for_drift_in_one_month(
    run_cli_subprocess, run_cli_in_process, model_directory, applications, tmp_path
):
    is_march = pl.col("issue_date").dt.strftime("%Y-%m") == "2019-03"
    drifted_applications = applications.with_columns(pl.col("credit_score") - 60 * is_march)
    applications.write_csv(tmp_path / "stable.csv")
    drifted_applications.write_csv(tmp_path / "drifted.csv")
    stable_run = run_cli_in_process("monitor", model_directory, "stable.csv", "--out", "out")
    assert stable_run.returncode == 0
    drifted_run = run_cli_subprocess("monitor", model_directory, "drifted.csv", "--out", "out")
    assert drifted_run.returncode == 3
    assert "credit_score (2019-03" in drifted_run.stdout


@pytest.mark.integration
def test_monitor_finds_drift_for_an_undated_model(tape_without_profile, fast_recipe):
    loans = tape_without_profile.drop("issue_date", "first_credit_line", "last_payment")
    model = softscore.train(loans, fast_recipe, target="status")
    alarms = find_largest_alarms(model, loans.with_columns(pl.col("accounts") + 4))
    assert list(alarms) == ["accounts"]


@pytest.mark.integration
def test_monitor_raises_no_alarm_for_a_model_with_few_distinct_pds(
    tape_without_profile, applications, fast_recipe
):
    loans = tape_without_profile.select("purpose", "status")
    model = softscore.train(loans, fast_recipe, target="status")
    assert find_largest_alarms(model, applications) == {}
