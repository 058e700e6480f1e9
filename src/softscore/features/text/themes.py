"""Themes: named phrase lists, which a reviewer can inspect."""

import math
import re
from pathlib import Path
from typing import Self

from pydantic import Field, field_validator, model_validator

from softscore.errors import format_value, format_values
from softscore.features.text.normalization import split_normalized_words
from softscore.features.text.phrase_matcher import MAX_PHRASE_LISTS
from softscore.utils.config import ConfigModel, read_toml

_MAX_PHRASE_VARIANTS = 1000


class Theme(ConfigModel):
    """A custom theme, `[themes.own.NAME]`: a concept that texts may mention."""

    label: str = Field(min_length=1)
    """Completes "these words, which mention ..." in a reason."""
    phrases: tuple[str, ...] = Field(min_length=1)
    """The phrases that indicate the theme. `a|b` matches either word, and a digit matches any
    digit. A phrase does not count within four words after a negation such as "never". Phrases are
    matched after redaction, so one that contains a protected word never matches."""


class ThemeOptions(ConfigModel):
    """The `[themes]` table of a recipe: the phrase lists used by reasons, reports and signals."""

    own: dict[str, Theme] = Field(default_factory=dict)
    """Custom themes by name. Each replaces any built-in theme of the same name."""
    drop: tuple[str, ...] = ()
    """The names of themes to disable."""
    topics: int = Field(default=8, ge=0, le=24)
    """The maximum number of topics to discover in the training texts, by non-negative matrix
    factorization. Each topic becomes a theme. 0 disables the discovery."""

    @field_validator("own")
    @classmethod
    def _normalize_custom_phrases(cls, themes: dict[str, Theme]) -> dict[str, Theme]:
        return {
            name: theme.model_copy(update={"phrases": tuple(map(_normalize_phrase, theme.phrases))})
            for name, theme in themes.items()
        }

    @model_validator(mode="after")
    def _check_theme_count_and_dropped_names(self) -> Self:
        if self.own and len(self.get_themes()) + self.topics > MAX_PHRASE_LISTS:
            raise ValueError(f"there can be {MAX_PHRASE_LISTS} themes and topics at most")
        if self.drop:
            themes = _load_builtin_themes() | self.own
            unknown_names = set(self.drop) - set(themes)
            if unknown_names:
                raise ValueError(
                    f"drop names {format_values(unknown_names)}; the themes are "
                    f"{format_values(themes, MAX_PHRASE_LISTS)}"
                )
        return self

    def get_themes(self) -> dict[str, Theme]:
        """Return the built-in and custom themes, without those in `drop`."""
        themes = _load_builtin_themes() | self.own
        return {name: theme for name, theme in themes.items() if name not in self.drop}


def _load_builtin_themes() -> dict[str, Theme]:
    tables = read_toml(Path(__file__).with_suffix(".toml"))
    return {name: Theme.model_validate(table) for name, table in tables.items()}


def _normalize_phrase(phrase: str) -> str:
    """Spell `phrase` as in a prepared text: "My car's broken" becomes "cars broken"."""
    word_alternatives = [
        [" ".join(split_normalized_words(alternative)) for alternative in word.split("|")]
        for word in re.sub(r"\s*\|\s*", "|", phrase).split()
    ]
    words = [
        "|".join(alternatives)
        for alternatives in word_alternatives
        if alternatives not in ([""], ["my"])
    ]
    if not words or math.prod(map(len, word_alternatives)) > _MAX_PHRASE_VARIANTS:
        raise ValueError(
            f"the phrase {format_value(phrase)} needs at least one word and at most "
            f"{_MAX_PHRASE_VARIANTS} combinations of alternatives"
        )
    return " ".join(words)
