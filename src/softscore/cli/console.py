"""Terminal output and the progress bar. Text from a tape is never interpreted as markup."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from softscore.reporting.formatting import group_columns_by_reason
from softscore.utils.progress import ProgressCallback

_MAX_LISTED_COLUMNS = 12


def print_line(text: str, style: str | None = None) -> None:
    """Print `text` without wrapping it, in a Rich `style` such as "bold red"."""
    _make_console().print(text, style=style, soft_wrap=True)


def make_table(*headers: str) -> Table:
    return Table(*headers, box=None, pad_edge=False)


def print_table(table: Table) -> None:
    _make_console().print(table)


def print_report_path(report_directory: Path) -> None:
    print_line(f"\nReport: {report_directory / 'report.html'}")


class ProgressBar(ProgressCallback, logging.Handler):
    """Shows progress as a bar on a terminal, and otherwise as one line for each step.

    As a logging handler, it also shows what neural networks and searches log within a step.
    """

    def __init__(self, display: Progress) -> None:
        super().__init__()
        self._display = display
        self._task_id = display.add_task("Starting", total=None)
        self._started_step_count = 0
        self._step_name = ""

    def add_steps(self, step_count: int) -> None:
        self._display.update(self._task_id, total=self._started_step_count + step_count + 1)

    def start_step(self, step_name: str) -> None:
        self._display.update(self._task_id, completed=self._started_step_count)
        self._started_step_count += 1
        self._step_name = step_name
        self._set_description(step_name)

    def emit(self, record: logging.LogRecord) -> None:
        self._set_description(f"{self._step_name}: {record.getMessage()}")

    def show_warning(self, message: str) -> None:
        self._display.console.print(message, soft_wrap=True)

    def show_column_summary(
        self, headers_by_role: Mapping[str, Sequence[str]], exclusion_reasons: Mapping[str, str]
    ) -> None:
        table = make_table("Role", "Columns")
        for role, headers in headers_by_role.items():
            table.add_row(role, ", ".join(headers))
        for reason, excluded_headers in group_columns_by_reason(exclusion_reasons).items():
            table.add_row(f"Excluded: {reason}", _abbreviate_headers(excluded_headers))
        self._display.console.print(table)

    def _set_description(self, description: str) -> None:
        self._display.update(self._task_id, description=description)
        if self._display.disable:
            self._display.console.print(description, soft_wrap=True)


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a progress bar on standard error, which also receives softscore's log records."""
    console = _make_console(stderr=True)
    columns = (BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    display = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    progress_bar = ProgressBar(display)
    with display, _redirect_log(progress_bar):
        yield progress_bar


@contextmanager
def _redirect_log(handler: logging.Handler) -> Iterator[None]:
    logger = logging.getLogger("softscore")
    previous_level = logger.level
    previous_propagate = logger.propagate
    previous_handlers = logger.handlers
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logger.handlers = [handler]
    try:
        yield
    finally:
        logger.setLevel(previous_level)
        logger.propagate = previous_propagate
        logger.handlers = previous_handlers


def _make_console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def _abbreviate_headers(headers: Sequence[str]) -> str:
    listing = ", ".join(headers[:_MAX_LISTED_COLUMNS])
    if len(headers) > _MAX_LISTED_COLUMNS:
        listing += f" and {len(headers) - _MAX_LISTED_COLUMNS} more"
    return listing
