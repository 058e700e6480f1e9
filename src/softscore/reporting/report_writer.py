"""Writes `report.html` and `metrics.json` without overwriting a model or unrelated files."""

import os
import re
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from softscore.errors import Option, SoftscoreError
from softscore.model import storage
from softscore.reporting.template_environment import GENERATOR_TAG
from softscore.utils.atomic_write import write_atomically

_PAGE_KIND_PATTERN = re.compile(r'name="softscore-page" content="(\w+)"')
_PAGE_HEADER_BYTES = 1000


def check_output_directory(
    output_directory: str | os.PathLike[str] | None, page_kind: str, *extra_file_names: str
) -> None:
    """Raise an error unless writing a report would replace only an earlier one of the same kind.

    Args:
        output_directory: Where the report will be written. None means nowhere.
        page_kind: The name of the page's template, which each page records in its header.
        *extra_file_names: Further files that the caller will write there.
    """
    if output_directory is None:
        return
    directory = Path(output_directory)
    if directory.exists() and not directory.is_dir():
        raise SoftscoreError(t"{directory} is a file, but {Option('out')} must be a directory.")
    file_names = (storage.REPORT_FILE, storage.METRICS_FILE, *extra_file_names)
    has_model = (directory / storage.WEIGHTS_FILE).exists()
    has_files = any((directory / file_name).exists() for file_name in file_names)
    if has_model or (
        has_files and not _is_page_of_kind(directory / storage.REPORT_FILE, page_kind)
    ):
        raise SoftscoreError(
            f"{directory} holds a model, or another {' or '.join(file_names)}, which would be "
            "overwritten.",
            hint=t"Give another directory as {Option('out')}.",
        )


def write_report(
    output_directory: str | os.PathLike[str], page: str, metrics: Mapping[str, Any]
) -> None:
    """Write `page` as `report.html` and `metrics` as `metrics.json`, each atomically."""
    contents = {
        storage.REPORT_FILE: page.encode(),
        storage.METRICS_FILE: storage.to_json_bytes(metrics),
    }
    with ExitStack() as exit_stack:  # Neither file is replaced until both are written.
        for file_name, content in contents.items():
            path = Path(output_directory) / file_name
            exit_stack.enter_context(write_atomically(path)).write_bytes(content)


def _is_page_of_kind(path: Path, page_kind: str) -> bool:
    """Return whether softscore wrote the page. A page that records no kind matches any."""
    if not path.is_file():
        return False
    header = path.read_bytes()[:_PAGE_HEADER_BYTES].decode("latin-1")
    return GENERATOR_TAG in header and set(_PAGE_KIND_PATTERN.findall(header)) <= {page_kind}
