"""Reads the lexicon's TOML files, each on first use."""

from functools import cache
from pathlib import Path
from typing import Any

from softscore.utils.config import read_toml

ENGLISH = "english"

_DIRECTORY = Path(__file__).parent


@cache
def read_data_file(name: str) -> dict[str, Any]:
    """Return the contents of the file `name`, a path within this package without its suffix."""
    return read_toml(_DIRECTORY / f"{name}.toml")


def read_language_files() -> dict[str, dict[str, Any]]:
    """Return the contents of each language file, by the name of its language."""
    languages = sorted(path.stem for path in (_DIRECTORY / "languages").glob("*.toml"))
    return {language: read_data_file(f"languages/{language}") for language in languages}
