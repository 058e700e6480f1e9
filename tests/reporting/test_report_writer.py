"""A report replaces only an earlier report of the same kind."""

import pytest

from softscore import SoftscoreError
from softscore.reporting.report_writer import check_output_directory, write_report
from softscore.reporting.template_environment import GENERATOR_TAG

MONITOR_PAGE = f'{GENERATOR_TAG}<meta name="softscore-page" content="monitor">'


def test_report_may_replace_only_its_own_kind(tmp_path):
    check_output_directory(tmp_path / "new", "monitor")
    write_report(tmp_path, MONITOR_PAGE, {})
    check_output_directory(tmp_path, "monitor")
    with pytest.raises(SoftscoreError, match="would be overwritten"):
        check_output_directory(tmp_path, "comparison")


@pytest.mark.parametrize(
    "file_name", ["report.html", "metrics.json", "recipe.toml", "weights.safetensors"]
)
def test_report_may_not_replace_other_files(tmp_path, file_name):
    (tmp_path / file_name).write_text("The user's own file")
    with pytest.raises(SoftscoreError, match="would be overwritten"):
        check_output_directory(tmp_path, "search", "recipe.toml")


def test_output_directory_may_not_be_a_file(tmp_path):
    (tmp_path / "report").touch()
    with pytest.raises(SoftscoreError, match="is a file, but `out` must be a directory"):
        check_output_directory(tmp_path / "report", "monitor")
