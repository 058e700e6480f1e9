"""The wheel, and installs of it without constraints.txt, as a user makes them."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import polars as pl
import pytest

pytestmark = pytest.mark.integration

ROOT = Path(__file__).parents[1]
NEWEST_PYTHON = "python3.15"


@pytest.fixture(scope="module")
def wheel_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel"]
    subprocess.run([*command, "--directory", directory], cwd=ROOT, check=True, capture_output=True)
    return next(directory.glob("*.whl"))


def test_wheel_holds_every_file_and_needs_torch_only_in_extras(wheel_path):
    with zipfile.ZipFile(wheel_path) as wheel:
        names = set(wheel.namelist())
        metadata = wheel.read(next(name for name in names if name.endswith("METADATA"))).decode()
    source_names = {
        path.relative_to(ROOT / "src").as_posix()
        for path in (ROOT / "src/softscore").rglob("*.*")
        if "__pycache__" not in path.parts
    }
    assert source_names <= names
    torch_requirements = [line for line in metadata.splitlines() if "Dist: torch" in line]
    assert torch_requirements
    assert all("extra ==" in line for line in torch_requirements)


def install_unconstrained(python, requirement, directory):
    """Install `requirement` in a new virtual environment, and return a runner of its softscore."""
    subprocess.run([python, "-m", "venv", "--without-pip", directory / "venv"], check=True)
    venv_python = directory / "venv/bin/python"
    pip_command = [sys.executable, "-m", "pip", "--python", venv_python]
    subprocess.run([*pip_command, "install", "--quiet", "--no-compile", requirement], check=True)

    def run_softscore(*arguments):
        command = [venv_python, "-E", "-m", "softscore", *arguments]  # -E ignores PYTHONPATH.
        result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr

    return run_softscore


def assert_stored_pds(run_softscore, stored_name, output_path, *options):
    stored_directory = ROOT / "tests/stored" / stored_name
    inputs = (stored_directory / "model", stored_directory / "applications.csv")
    run_softscore("score", *inputs, *options, "--out", output_path)
    expected = pl.read_csv(stored_directory / "decisions.csv")["pd"].to_list()
    assert pl.read_csv(output_path)["pd"].to_list() == pytest.approx(expected, abs=1e-6)


def test_core_install_trains_and_scores_on_the_newest_python(wheel_path, tape, tmp_path):
    if not shutil.which(NEWEST_PYTHON):
        pytest.skip(f"Install {NEWEST_PYTHON}, and put it on PATH.")
    run_softscore = install_unconstrained(NEWEST_PYTHON, wheel_path, tmp_path)
    assert_stored_pds(run_softscore, "format-6", tmp_path / "decisions.csv")
    tape.head(1500).write_csv(tmp_path / "loans.csv")
    run_softscore("train", "loans.csv", "--out", "model")
    assert (tmp_path / "model/report.html").is_file()


def test_serving_install_scores_a_stored_encoder(wheel_path, tmp_path):
    run_softscore = install_unconstrained(sys.executable, f"{wheel_path}[serve,onnx]", tmp_path)
    records = ("--records", ROOT / "tests/stored/encoder-format-4/records.txt")
    assert_stored_pds(run_softscore, "encoder-format-4", tmp_path / "decisions.csv", *records)
    import_service = [tmp_path / "venv/bin/python", "-E", "-c", "import softscore.service.server"]
    subprocess.run(import_service, cwd=tmp_path, check=True)
