import polars as pl
import pytest

pytestmark = pytest.mark.integration


def test_train_prints_column_roles_and_auc(run_cli_in_process, tape, tmp_path):
    tape.head(2500).write_csv(tmp_path / "loans.csv")
    result = run_cli_in_process(
        "train", "loans.csv", "--out", "out", "--recipe", "fields", "--ignore", "home"
    )
    assert "ignored on request" in result.stderr
    assert "AUC 0." in result.stdout
    assert (tmp_path / "out/report.html").is_file()


def test_validate_prints_auc(run_cli_in_process, model_directory, holdout_tape, tmp_path):
    holdout_tape.write_csv(tmp_path / "new.csv")
    result = run_cli_in_process("validate", model_directory, "new.csv", "--out", "out")
    assert "AUC 0." in result.stdout
    assert (tmp_path / "out/report.html").is_file()


def test_compare_prints_each_recipe(run_cli_in_process, tape, tmp_path):
    tape.head(2500).write_csv(tmp_path / "loans.csv")
    result = run_cli_in_process(
        "compare", "loans.csv", "--recipe", "scorecard", "--recipe", "fields", "--out", "out"
    )
    assert "scorecard" in result.stdout
    assert "fields" in result.stdout
    assert (tmp_path / "out/report.html").is_file()


def test_explain_accepts_further_bad_values(
    run_cli_in_process, model_directory, holdout_tape, tmp_path
):
    renamed_status = pl.col("status").replace("Charged Off", "Gone")
    holdout_tape.with_columns(renamed_status).write_csv(tmp_path / "a.csv")
    arguments = ("explain", model_directory, "a.csv", "--loans", 20, "--refits", 0, "--out", "out")
    assert '"gone"' in run_cli_in_process(*arguments).stderr.lower()
    assert run_cli_in_process(*arguments, "--bad", "Gone").returncode == 0
