"""Chooses the disparity that a fairness search targets, and the best of its candidates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from softscore.arrays import Floats, Ints, Mask
from softscore.data.tape.protected_groups import MIN_GROUP_SIZE
from softscore.errors import SoftscoreError, format_value, format_values
from softscore.evaluation.fairness.candidates import RecipeChange
from softscore.evaluation.fairness.disparity import find_largest_disparity, get_group_masks
from softscore.metrics.weighting import SampleWeight

DISPARITY_TOLERANCE = 0.02
"""Approval ratios that differ by no more than this count as equally fair."""


@dataclass(frozen=True)
class SearchObjective:
    """The group whose approval rate the search brings closer to the reference group's."""

    trait: str
    group: str
    reference_group: str


@dataclass(frozen=True, eq=False)
class Candidate:
    """A changed recipe, fitted on the search sample.

    Attributes:
        change: What was changed.
        auc: The out-of-fold AUC on the search sample.
        approval_ratio: The out-of-fold approval ratio on the search sample.
        has_ties: Whether too many loans tie at the cut-off for `approval_ratio` to be attainable.
        test_log_odds: The predictions for the test sample, which selection must not read.
        seconds: The time taken to fit and score.
    """

    change: RecipeChange
    auc: float
    approval_ratio: float
    has_ties: bool
    test_log_odds: Floats
    seconds: float

    @property
    def disparity(self) -> float:
        return abs(1 - self.approval_ratio)


def choose_objective(
    protected_groups: Mapping[str, pl.Series],
    group: str | None,
    search_rows: Ints,
    test_rows: Ints,
    is_approved: Mask,
    sample_weight: SampleWeight = None,
) -> SearchObjective:
    """Choose the disparity with the lowest upper confidence bound on the search sample.

    Args:
        protected_groups: The group labels of all the loans, for each trait to consider.
        group: The group to target, in any letter case. None considers every group.
        search_rows: The indices of the search sample.
        test_rows: The indices of the test sample. Only the sizes of its groups are read.
        is_approved: The decisions on the search sample.
        sample_weight: The sampling weights of the search sample.

    Raises:
        SoftscoreError: If no such pair of groups is large enough in both samples.
    """
    disparities = []
    eligible_groups = []
    for trait, labels in protected_groups.items():
        test_groups = get_group_masks(labels[test_rows])
        search_groups = get_group_masks(labels[search_rows])
        group_masks = {name: mask for name, mask in search_groups.items() if name in test_groups}
        eligible_groups += list(group_masks)
        if len(group_masks) < 2:
            continue
        requested_group = None
        if group is not None:
            matches = [name for name in group_masks if name.casefold() == str(group).casefold()]
            if not matches:
                continue
            requested_group = matches[0]
        disparity = find_largest_disparity(group_masks, is_approved, requested_group, sample_weight)
        if disparity.approval_ratio is not None:
            upper_bound = disparity.approval_ratio.high
            disparities.append((upper_bound, trait, disparity.group, disparity.reference_group))
    if not disparities:
        subject = f"no group {format_value(group)}" if group else "no pair of groups"
        raise SoftscoreError(
            f"There is {subject} with {MIN_GROUP_SIZE} loans in both the search sample and the "
            f"test sample. The groups that have enough are: "
            f"{format_values(eligible_groups) or 'none'}."
        )
    _, trait, disadvantaged_group, reference_group = min(disparities)
    return SearchObjective(trait, disadvantaged_group, reference_group)


def select_candidate(candidates: Sequence[Candidate], max_auc_cost: float) -> Candidate:
    """Return the most accurate of the affordable candidates with nearly the smallest disparity.

    Args:
        candidates: The unchanged recipe, and then the alternatives. The unchanged recipe is
            returned if it is itself within `DISPARITY_TOLERANCE` of the smallest disparity.
        max_auc_cost: The largest acceptable decrease in AUC from the unchanged recipe.
    """
    baseline, *alternatives = candidates
    affordable = [
        candidate
        for candidate in alternatives
        if not candidate.has_ties and baseline.auc - candidate.auc <= max_auc_cost
    ]
    min_disparity = min(candidate.disparity for candidate in (baseline, *affordable))
    max_disparity = min_disparity + DISPARITY_TOLERANCE
    if baseline.disparity <= max_disparity:
        return baseline
    fairest = [candidate for candidate in affordable if candidate.disparity <= max_disparity]
    return max(fairest, key=lambda candidate: candidate.auc)
