"""A disk cache of expensive results, shared by folds and runs, with LRU eviction."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from softscore.errors import SoftscoreError, format_value
from softscore.utils.draft_directory import create_draft_directory

_DEFAULT_LIMIT_GIGABYTES = "20"


def compute_cache_key(*components: Any) -> str:
    """Hash `components`, each of which is an array or a JSON-serializable value."""
    digest = hashlib.sha256()
    for component in components:
        is_array = hasattr(component, "tobytes")
        content = component.tobytes() if is_array else json.dumps(component).encode()
        digest.update(hashlib.sha256(content).digest())
    return digest.hexdigest()[:32]


def get_cache_directory(name: str) -> Path:
    """Return the cache's subdirectory `name`, and create it if necessary.

    Only its owner can open it, because an encoder's hidden states can reveal a borrower's text.
    """
    from platformdirs import user_cache_dir

    path = Path(os.environ.get("SOFTSCORE_CACHE") or user_cache_dir("softscore")) / name
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SoftscoreError(
            f"The cache directory {path.parent} can't be created: {error.strerror}. "
            "Set SOFTSCORE_CACHE to a writable directory."
        ) from None
    return path


def get_or_create_entry(key: str, size_bytes: int, write_entry: Callable[[Path], None]) -> Path:
    """Return the directory of an entry in the encoder cache, and create it on a cache miss.

    Args:
        key: The entry's name, from `compute_cache_key`.
        size_bytes: The entry's approximate size. Older entries are evicted to fit it.
        write_entry: Writes the entry's files to an empty staging directory.
    """
    cache_directory = get_cache_directory("encoders")
    entry_directory = cache_directory / key
    if not entry_directory.is_dir():
        _evict_entries(cache_directory, size_bytes)
        with create_draft_directory(cache_directory) as staging_directory:
            write_entry(staging_directory)
            if not entry_directory.is_dir():  # Another process may have created it meanwhile.
                staging_directory.rename(entry_directory)
    os.utime(entry_directory)
    return entry_directory


def _evict_entries(cache_directory: Path, required_bytes: int) -> None:
    """Delete the least recently used entries until `required_bytes` fit within the limit."""
    limit_bytes = _get_limit_bytes()
    if required_bytes > limit_bytes:
        raise SoftscoreError(
            f"This encoder needs {required_bytes / 1e9:.3g} GB of cache, and the limit is "
            f"{limit_bytes / 1e9:g} GB. Raise SOFTSCORE_CACHE_GB, or lower the signal's max_tokens."
        )
    total_bytes = required_bytes
    for entry in sorted(cache_directory.iterdir(), key=lambda path: -path.stat().st_mtime):
        total_bytes += sum(file.stat().st_size for file in entry.rglob("*") if file.is_file())
        if total_bytes > limit_bytes:
            shutil.rmtree(entry, ignore_errors=True)


def _get_limit_bytes() -> float:
    gigabytes = os.environ.get("SOFTSCORE_CACHE_GB") or _DEFAULT_LIMIT_GIGABYTES
    if not gigabytes.replace(".", "", 1).isdecimal():
        raise SoftscoreError(
            f"SOFTSCORE_CACHE_GB is {format_value(gigabytes)}. Give a number such as 2.5."
        )
    return float(gigabytes) * 1e9
