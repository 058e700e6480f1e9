"""Loads concept_rules.toml."""

from functools import cache
from pathlib import Path
from typing import Any

from softscore.utils.config import read_toml


@cache
def read_concept_rules() -> dict[str, Any]:
    """Return the content of concept_rules.toml. Callers must not modify it."""
    return read_toml(Path(__file__).with_suffix(".toml"))
