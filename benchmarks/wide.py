"""Times every command and recipe, on tapes of three sizes.

    python benchmarks/wide.py [commands | recipes] [tiny | real | large]... [NAME]...

A NAME is a recipe, a command such as "log show", or a command's first word. The NAME "start" times
`--help`, `demo` and `market`, and "columns" times tapes of 100 to 2,000 columns.
"""

import contextlib
import os
import sys
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from columns import time_columns
from commands import CommandBenchmark, measure_startup
from recipes import list_default_recipes, measure_recipe
from tapes import ROW_COUNTS
from timing import measure_command, print_row


def select_choices(choices: Collection[str], arguments: list[str]) -> list[str]:
    """Return the choices that are among `arguments`, or all of them if none is."""
    return [choice for choice in choices if choice in arguments] or list(choices)


@contextlib.contextmanager
def report_command_error(name: str, size: str) -> Iterator[None]:
    """Print a command's error as its row, such as that of a study with too few loans."""
    try:
        yield
    except SystemExit as error:
        message = next(line for line in str(error).splitlines() if "Error" in line)
        print_row(f"`{name}`", size, message)


def time_startup() -> None:
    print_row("`--help`", measure_command("--help"))
    for run_name in ("first run", "second run"):
        print_row("`demo`", run_name, measure_command("demo"))
        print_row("`market`", run_name, measure_startup("market", ready_path="/openapi.json"))


def time_commands(tape_directory: Path, size: str, selected_names: list[str]) -> None:
    benchmark = CommandBenchmark(tape_directory, size)
    for name in benchmark.command_names:
        if selected_names:
            is_selected = name in selected_names or name.split()[0] in selected_names
        else:  # A study of the large tape takes hours.
            is_selected = size != "large" or not name.startswith("study")
        if is_selected:
            with report_command_error(name, size):
                print_row(f"`{name}`", size, benchmark.measure(name))


def time_recipes(tape_directory: Path, size: str, selected_names: list[str]) -> None:
    for name in selected_names or list_default_recipes(size):
        with report_command_error(name, size):
            print_row(f"`{name}`", size, *measure_recipe(tape_directory, size, name))


def main(tape_directory: Path, arguments: list[str]) -> None:
    sections = {"commands": time_commands, "recipes": time_recipes}
    names = [name for name in arguments if name not in sections and name not in ROW_COUNTS]
    os.chdir(tape_directory)
    if not names or "start" in names:
        time_startup()
    if not names or "columns" in names:
        time_columns()
    if names == ["columns"]:
        return
    for size in select_choices(ROW_COUNTS, arguments):
        with (
            tempfile.TemporaryDirectory() as working_directory,
            contextlib.chdir(working_directory),
        ):
            os.environ["SOFTSCORE_CACHE"] = working_directory
            for section in select_choices(sections, arguments):
                sections[section](tape_directory, size, names)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory), sys.argv[1:])
