"""The reports of `themes` and `words`. They quote borrowers, so no model stores them."""

from typing import Annotated

from softscore.evaluation.base_report import BaseReport, json_key
from softscore.evaluation.data_summary import SourceSummary
from softscore.evaluation.theme_summary import ThemeSummary


class ThemeExamples(ThemeSummary):
    """A theme's training statistics, with redacted passages that contain it."""

    examples: list[str]


class ThemeReport(BaseReport):
    """The result of `themes`."""

    model_id: str
    source: Annotated[SourceSummary, json_key("tape")]
    themes: list[ThemeExamples]


class TextAttribution(BaseReport):
    """The attribution of one text's log-odds to its words."""

    row_number: Annotated[int, json_key("row")]
    """The application's position in the tape, starting from 1."""
    application_id: Annotated[str | None, json_key("id")]
    column: str
    log_odds: Annotated[float, json_key("total")]
    """What the whole text adds to the log-odds, before the cap."""
    words: list[str]
    attributions_by_method: Annotated[dict[str, list[float]], json_key("methods")]


class WordAttributionReport(BaseReport):
    """The result of `words`."""

    model_id: str
    source: Annotated[SourceSummary, json_key("tape")]
    warnings: Annotated[list[str], json_key("remarks")]
    texts: list[TextAttribution]
