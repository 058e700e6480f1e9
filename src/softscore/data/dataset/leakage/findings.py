"""The options and the results of the leak screen."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from softscore.utils.config import ConfigModel

type LeakGrade = Literal["certain", "doubtful", "borderline"]

GRADE_SEVERITY: dict[LeakGrade, int] = {"borderline": 0, "doubtful": 1, "certain": 2}


class LeakageThresholds(ConfigModel):
    """The thresholds above which a column or a model is suspected of target leakage."""

    column_auc: float = 0.90
    """An unverified column that reaches this AUC on its own is excluded, unless its header names a
    well-known strong predictor.
    """
    pocket_loans: int = 15
    """The fewest loans in a set of values that can show a column to determine the outcome."""
    pocket_bad_rate: float = 0.90
    """A small range of values with this default rate is a leak if the column also moves with a
    certain leak.
    """
    model_auc: float = 0.95
    """Training stops if the model's AUC exceeds this. A value of 1 disables the check, and marks
    the model as for research only.
    """


@dataclass(frozen=True)
class LeakFinding:
    """The result of the screen for one column.

    Attributes:
        key: The column.
        grade: A certain or a doubtful leak is excluded. A borderline column is kept, and reported.
        evidence: A clause that gives the figures, such as "it alone has an AUC of 0.99".
        reference_key: The column in comparison with which this one reveals the outcome, if any.
    """

    key: str
    grade: LeakGrade
    evidence: str
    reference_key: str | None = None

    @property
    def is_excluded(self) -> bool:
        return self.grade != "borderline"

    @property
    def reason(self) -> str:
        """The exclusion reason, which is stored in metrics.json."""
        return f"{'a' if self.grade == 'certain' else 'a suspected'} leak: {self.evidence}"


def keep_most_severe(findings: dict[str, LeakFinding], new_findings: Iterable[LeakFinding]) -> None:
    """Store each of `new_findings` in `findings` by key, unless its column has one as severe."""
    for finding in new_findings:
        previous = findings.get(finding.key)
        if previous is None or GRADE_SEVERITY[finding.grade] > GRADE_SEVERITY[previous.grade]:
            findings[finding.key] = finding
