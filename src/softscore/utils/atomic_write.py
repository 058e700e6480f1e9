"""Writes a file so that a reader never sees it incomplete."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from softscore.errors import SoftscoreError
from softscore.utils.draft_directory import create_draft_directory

_FULL_DISK_REASONS = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a staging path, which replaces `path` only if the block finishes without an error.

    The staging path is in a temporary directory beside `path`, which may hold other scratch files.

    Raises:
        SoftscoreError: The disk is full.
    """
    with translate_full_disk_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with create_draft_directory(path.parent) as staging_directory:
            staging_path = staging_directory / path.name
            yield staging_path
            if staging_path.is_file():
                sync_file(staging_path)
            staging_path.replace(path)


def sync_file(path: Path) -> None:
    """Flush `path` to its disk. Some file systems report that they are full only then."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def translate_full_disk_errors(path: Path) -> Iterator[None]:
    """Convert a lack of space for the output at `path` to `SoftscoreError`."""
    try:
        yield
    except SoftscoreError:
        raise
    except Exception as error:
        # Polars raises its own exception types, which have the reason only in their text.
        for reason in _FULL_DISK_REASONS:
            if reason in str(error):
                raise SoftscoreError(
                    f"{path} can't be written: {reason}. Any earlier version is unchanged. "
                    "Free some space, or write to another disk."
                ) from None
        raise
