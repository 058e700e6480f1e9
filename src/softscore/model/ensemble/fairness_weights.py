"""Sample weights that trade a little accuracy for more approvals in a protected group.

The protected trait is used only in training. Scoring does not need it.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from pydantic import Field

from softscore.arrays import Floats, Ints
from softscore.data.tape.protected_groups import resolve_trait_header
from softscore.errors import SoftscoreError, format_value, format_values
from softscore.utils.config import ConfigModel


class FairnessPenalty(ConfigModel):
    """One `[[fairness]]` table of a recipe.

    The group's defaults get less weight and its repaid loans more, as if its log-odds were
    `strength` lower. The signals then rely less on the inputs that distinguish the group.
    Calibration ignores these weights, so the mean PD stays right, but that group's PDs may be
    too low.
    """

    trait: str
    """The column of the protected trait."""
    group: str
    """The label of the group in that column."""
    strength: float = Field(gt=0, le=8)
    """The shift in the group's log-odds that the weights imitate."""


def compute_fairness_weights(
    penalties: Sequence[FairnessPenalty], protected_groups: Mapping[str, pl.Series], labels: Ints
) -> Floats:
    """Return a weight for each loan, with a mean of 1.

    Args:
        penalties: The recipe's `[[fairness]]` tables. With none, every weight is 1.
        protected_groups: Each loan's group, by the header of the protected trait.
        labels: 1 for each loan that defaulted, and 0 for the others.

    Raises:
        SoftscoreError: If a penalty names a trait or a group that these loans do not have.
    """
    weights = np.ones(len(labels))
    for penalty in penalties:
        group_labels = protected_groups[resolve_trait_header(penalty.trait, protected_groups)]
        is_member = (group_labels == penalty.group).fill_null(False).to_numpy()
        if not is_member.any():
            raise SoftscoreError(
                f"{format_value(penalty.trait)} has no group {format_value(penalty.group)}. "
                f"Its groups are {format_values(sorted(group_labels.drop_nulls().unique()))}."
            )
        weights[is_member] *= np.exp(penalty.strength * (0.5 - labels[is_member]))
    return weights / weights.mean()
