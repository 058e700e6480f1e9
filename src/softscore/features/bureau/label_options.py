"""Options of `labels`. They are separate so that loading a recipe imports no record parser."""

from pydantic import Field

from softscore.utils.config import ConfigModel


class LabelOptions(ConfigModel):
    """The `[label]` table of a recipe, which defines outcomes derived from bureau records."""

    months: int = Field(default=18, ge=1, le=600)
    """The length of the performance window, in months after the decision."""
    days_late: int = Field(default=90, ge=1)
    """An account is delinquent once it is this many days past due."""
    opened_within: int = Field(default=90, ge=0)
    """An account counts if it was opened at most this many days after the decision."""
