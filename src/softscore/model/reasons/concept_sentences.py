"""Looks up the sentences that a field's concept has in place of the general templates."""

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from softscore.data.lexicon import match_header
from softscore.utils.config import read_toml


class ConceptSentences(NamedTuple):
    """The sentence templates of one field by case, and whether a credit file supplies it."""

    sentences: dict[str, str]
    is_bureau_data: bool


def find_concept_sentences(header: str, label: str) -> ConceptSentences:
    """Return the sentences for the concept that `header`, or else `label`, names.

    Args:
        header: The field's header in the tape.
        label: The field's name in a reason.
    """
    concepts = (match_header(name).certain_concept for name in (header, label))
    concept = next((concept for concept in concepts if concept and concept.role == "input"), None)
    content = _read_sentence_file()
    sentences: dict[str, str] = {}
    is_bureau_data = False
    for entry in content["entries"]:
        if concept is not None:
            is_match = concept.name in entry["concepts"]
        else:
            is_match = "label_pattern" in entry and bool(re.search(entry["label_pattern"], label))
        if is_match:
            sentences = entry.get("sentences", {}) | sentences
            is_bureau_data |= entry.get("is_bureau_data", False)
    if is_bureau_data:
        missing_data = content["missing_bureau_data"]
        kinds = missing_data["account_kinds"]
        kind = next(kind for pattern, kind in kinds.items() if re.search(pattern, label))
        sentences.setdefault("missing", missing_data["sentence"].format(kind=kind))
    return ConceptSentences(sentences, is_bureau_data)


@cache
def _read_sentence_file() -> dict[str, Any]:
    return read_toml(Path(__file__).with_suffix(".toml"))
