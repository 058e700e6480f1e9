"""What the leak screen and the check of the model's AUC found, as a section of the report."""

from collections.abc import Iterator

from softscore.data.dataset.leakage.findings import LeakGrade
from softscore.errors import Option, format_value, format_values
from softscore.evaluation.base_report import BaseReport
from softscore.metrics.confidence_intervals import Estimate

_MAX_EXPLAINED_COLUMNS = 3
_MIN_SERVICING_LEAKS = 3
"""This many certain leaks suggest an extract from a servicing system, which has weak ones too."""


class ScreenedColumn(BaseReport):
    """A column that the leak screen excluded, or kept as borderline."""

    header: str
    grade: LeakGrade
    evidence: str


class HighAuc(BaseReport):
    """An AUC above the limit that did not stop training, and the columns that cause it."""

    auc: float
    max_auc: float
    strongest_columns: list[str]


class LeakageSummary(BaseReport):
    """The results of the leakage checks of one training run."""

    columns: list[ScreenedColumn]
    auc_with_doubtful: Estimate | None
    """The test sample's AUC with the doubtful columns as inputs, or None if there are none."""
    high_auc: HighAuc | None
    allowed_columns: list[str]
    """The headers that the user declared to be known at the decision."""

    def describe_open_findings(self, auc: float) -> Iterator[str]:
        """Yield each finding that the user has yet to settle, for a model whose AUC is `auc`."""
        certain_count = sum(column.grade == "certain" for column in self.columns)
        if certain_count >= _MIN_SERVICING_LEAKS:
            yield (
                f"Possible leakage: {certain_count} columns were excluded for revealing the "
                "outcome, and later columns that reveal less cannot be detected. Review the inputs "
                "with `softscore inspect`, and list the later ones under `after_decision`."
            )
        if self.auc_with_doubtful is not None:
            doubtful = [column for column in self.columns if column.grade == "doubtful"]
            pronoun, subject = ("it", "it is") if len(doubtful) == 1 else ("them", "they are")
            yield (
                f"Possible leakage: excluded {_describe_columns(doubtful)}. The AUC is {auc:.3f} "
                f"without {pronoun} and {self.auc_with_doubtful.value:.3f} with {pronoun}. If "
                f"{subject} known at the decision, {_format_option('allow', doubtful)} restores "
                f"{pronoun}. Otherwise, confirm with --ignore."
            )
        kept = [column for column in self.columns if column.grade == "borderline"]
        if borderline := [column for column in kept if column.header not in self.allowed_columns]:
            yield (
                f"Possible leakage: kept {_describe_columns(borderline)}. Confirm what is known at "
                f"the decision with {_format_option('allow', borderline)}, or else pass --ignore."
            )
        if overridden := [column for column in kept if column.header in self.allowed_columns]:
            yield (
                f"Leakage: --allow kept {_describe_columns(overridden)}. Application fields do not "
                "determine the outcome in this way, so expect a lower AUC on new applications."
            )
        if self.high_auc is not None:
            yield (
                f"Possible leakage: an AUC of {self.high_auc.auc:.3f} in training is above "
                f"{self.high_auc.max_auc:g}, which is rare. Check that the strongest columns were "
                f"recorded before the decision: {format_values(self.high_auc.strongest_columns)}."
            )

    def describe_overrides(self) -> str | None:
        """Return a sentence that lists the allowed columns, or None if there are none."""
        if not self.allowed_columns:
            return None
        headers = format_values(self.allowed_columns, len(self.allowed_columns))
        return f"Overrides: --allow declares {headers} to be known at the decision."


def _describe_columns(columns: list[ScreenedColumn]) -> str:
    """Name `columns`, with the evidence on each unless they are many."""
    if len(columns) > _MAX_EXPLAINED_COLUMNS:
        return format_values(column.header for column in columns)
    return ", ".join(f"{format_value(column.header)} ({column.evidence})" for column in columns)


def _format_option(name: str, columns: list[ScreenedColumn]) -> str:
    return Option(name, tuple(column.header for column in columns)).format_for("cli")
