"""Hidden directories for unfinished output, which may hold applicants' data and must not persist.

A draft is deleted when its block ends, even by SIGTERM or SIGHUP. SIGKILL can't be handled, so a
writer holds a lock on a file in its draft, and the next writer deletes drafts that are unlocked.
"""

import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from softscore.utils.termination import unwind_on_termination

DRAFT_PREFIX = ".draft-"
_LOCK_FILE = ".softscore-lock"
_CONTENT_DIRECTORY = "content"


@contextmanager
def create_draft_directory(parent: Path) -> Iterator[Path]:
    """Yield an empty directory under `parent`, hidden from other users. It may be renamed."""
    remove_abandoned_drafts(parent)
    draft = parent / f"{DRAFT_PREFIX}{secrets.token_hex(8)}"
    with unwind_on_termination():
        try:
            draft.mkdir(mode=0o700)
            with (draft / _LOCK_FILE).open("wb", buffering=0) as lock_file:
                if _acquire_lock(lock_file):
                    lock_file.write(b"1")  # While the file is empty, it may not be locked yet.
                (draft / _CONTENT_DIRECTORY).mkdir()
                yield draft / _CONTENT_DIRECTORY
                # A signal may interrupt this deletion, and the `finally` clause completes it.
                shutil.rmtree(draft / _CONTENT_DIRECTORY, ignore_errors=True)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def remove_abandoned_drafts(parent: Path) -> None:
    """Delete the drafts in `parent` whose writers have died."""
    for lock_path in parent.glob(f"{DRAFT_PREFIX}*/{_LOCK_FILE}"):
        with suppress(OSError), lock_path.open("r+b") as lock_file:
            if lock_file.read(1) and _acquire_lock(lock_file):
                shutil.rmtree(lock_path.parent, ignore_errors=True)


def _acquire_lock(file: BinaryIO) -> bool:
    """Lock `file` until it is closed. Return False if it is locked, or if locks are unsupported."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
