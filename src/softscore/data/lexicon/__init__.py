"""Model-written knowledge of what headers and cell values mean, in many languages.

A language file maps phrases to senses, which are language-neutral atoms such as `age`, `vehicle`
or `overdue`. The rules of concepts.toml compose senses, in any order, into concepts.
"""

from softscore.data.lexicon.concepts import Concept, get_concept
from softscore.data.lexicon.header_matching import HeaderMatch, has_header_tag, match_header
from softscore.data.lexicon.normalization import normalize_name
from softscore.data.lexicon.value_matching import value_matches

__all__ = [
    "Concept",
    "HeaderMatch",
    "get_concept",
    "has_header_tag",
    "match_header",
    "normalize_name",
    "value_matches",
]
