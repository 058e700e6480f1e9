"""What only a new process shows: the exit code, and the modules that a command imports."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

pytestmark = pytest.mark.integration

PRINT_MODULES_ON_EXIT = """
import atexit, sys
atexit.register(lambda: print(*sys.modules))
import softscore.__main__
"""


def list_imported_modules(*arguments, cwd=None):
    command = [sys.executable, "-c", PRINT_MODULES_ON_EXIT, *arguments]
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True)
    return set(result.stdout.splitlines()[-1].split())


def test_error_ends_the_process_with_one_line(run_cli_subprocess):
    result = run_cli_subprocess("score", "nowhere", "a.csv", "--out", "out.csv")
    assert result.returncode == 1
    assert result.stderr.startswith("Error: nowhere is not a model")
    assert result.stderr.count("\n") == 1


def test_help_imports_no_numerical_library():
    modules = list_imported_modules("train", "--help")
    assert "softscore.cli.modeling" in modules
    assert not modules & {"numpy", "polars"}


def test_score_imports_only_what_its_model_needs(model_directory, holdout_tape, tmp_path):
    unneeded_modules = {
        "softscore.features.bureau.record_store",
        "softscore.features.bureau.fixed_width_reader",
        "softscore.signals.story_encoder",
        "softscore.training.pipeline",
        "xgboost",
    }
    assert all(map(find_spec, unneeded_modules)), "A listed module was renamed."
    holdout_tape.head(5).write_csv(tmp_path / "a.csv")
    modules = list_imported_modules(
        "score", model_directory, "a.csv", "--out", "out.csv", cwd=tmp_path
    )
    assert "softscore.signals.splines" in modules
    assert not modules & unneeded_modules
