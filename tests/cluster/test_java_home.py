import pytest

pytestmark = pytest.mark.integration


def test_spark_command_reports_invalid_java_home(
    run_cli_in_process, model_directory, tmp_path, monkeypatch
):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    monkeypatch.setattr("pyspark.sql.SparkSession.getActiveSession", lambda: None)
    result = run_cli_in_process("spark", "score", model_directory, "loans", "--out", "scores")
    assert "JAVA_HOME" in result.stderr
    assert str(tmp_path) in result.stderr
