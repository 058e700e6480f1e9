"""Builds gensim from source, and installs it for the Python that runs this script.

gensim 4.4.0 has no wheel for Python 3.14, and the C files in its source distribution don't compile
there, so Cython generates them again. One module has no Cython source and is dropped; softscore
doesn't use it. Arguments are passed to `pip install`.
"""

import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

CONSTRAINT_ARGUMENTS = ("--constraint", Path(__file__).parents[1] / "constraints.txt")


def run_pip(command: str, *arguments: str | Path) -> None:
    """Run a pip command under the project's constraints, and exit if it fails."""
    pip_command = [sys.executable, "-m", "pip", "--quiet", command, *CONSTRAINT_ARGUMENTS]
    if exit_code := subprocess.call([*pip_command, *arguments]):
        sys.exit(exit_code)


def delete_lines_containing(path: Path, substring: str) -> None:
    lines = path.read_text("utf-8").splitlines(keepends=True)
    path.write_text("".join(line for line in lines if substring not in line), "utf-8")


def main(build_directory: Path) -> None:
    print("Building gensim. It needs a C++ compiler, and a minute or two.", flush=True)
    run_pip("download", "--no-deps", "--no-binary", "gensim", "--dest", build_directory, "gensim")
    with tarfile.open(next(build_directory.glob("*.tar.gz"))) as archive:
        archive.extractall(build_directory)
    source_directory = next(build_directory.glob("gensim-*/"))
    for cython_path in source_directory.rglob("*.pyx"):
        for suffix in (".c", ".cpp"):
            cython_path.with_suffix(suffix).unlink(missing_ok=True)
    delete_lines_containing(source_directory / "setup.py", "fastss")
    delete_lines_containing(source_directory / "gensim/similarities/__init__.py", "levenshtein")
    run_pip("install", *sys.argv[1:], source_directory)
    print("gensim is installed.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
