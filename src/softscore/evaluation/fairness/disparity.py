"""The approval ratio between two protected groups, and the choice of the groups to compare."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import polars as pl

from softscore.arrays import Floats, Ints, Mask
from softscore.data.tape.protected_groups import MIN_GROUP_SIZE, OTHER_GROUP_LABEL
from softscore.evaluation.base_report import BaseReport, json_key
from softscore.metrics.confidence_intervals import Estimate, estimate_rate_ratio
from softscore.metrics.weighting import (
    SampleWeight,
    compute_effective_counts,
    compute_mean,
    compute_quantiles,
    take_leading_fraction,
    take_weights,
)

MIN_APPROVAL_RATIO = 0.8
"""The threshold of the four-fifths rule."""
_MIN_REFERENCE_FRACTION = 0.1
_MAX_TIED_FRACTION = 0.1


class Disparity(BaseReport):
    """A group's approval rate divided by that of the reference group."""

    group: str
    reference_group: Annotated[str, json_key("reference")]
    approval_ratio: Annotated[Estimate | None, json_key("ratio")]
    """None if no loan of the reference group is approved."""


@dataclass(frozen=True)
class GroupPair:
    """Two groups within a set of loans, compared at a fixed approval rate of all those loans."""

    is_member: Mask
    is_reference: Mask
    approval_rate: float
    sample_weight: SampleWeight = None

    def take(self, rows: Ints) -> GroupPair:
        return GroupPair(
            self.is_member[rows],
            self.is_reference[rows],
            self.approval_rate,
            take_weights(self.sample_weight, rows),
        )

    def get_approvals(self, log_odds: Floats) -> Mask:
        """Return True for the loans that are approved at `approval_rate`."""
        return approve_lowest_risk(log_odds, self.approval_rate, self.sample_weight)

    def compute_approval_ratio(self, log_odds: Floats) -> float:
        """Return the group's approval rate divided by the reference group's."""
        is_approved = self.get_approvals(log_odds)
        reference_rate = max(compute_mean(is_approved, self.sample_weight, self.is_reference), 1e-9)
        return compute_mean(is_approved, self.sample_weight, self.is_member) / reference_rate

    def has_ties_at_cut_off(self, log_odds: Floats) -> bool:
        """Return whether so many loans tie at the cut-off that no threshold gives the rate."""
        cut_off = compute_quantiles(log_odds, self.approval_rate, self.sample_weight, "lower")
        return (
            compute_mean(np.abs(log_odds - cut_off) < 1e-9, self.sample_weight) > _MAX_TIED_FRACTION
        )


def approve_lowest_risk(
    risk: Floats, approval_rate: float, sample_weight: SampleWeight = None
) -> Mask:
    """Approve the fraction `approval_rate` of the loans, breaking ties with a fixed seed."""
    tie_breakers = np.random.default_rng(0).permutation(len(risk))
    order = np.lexsort((tie_breakers, risk))
    is_approved = np.zeros(len(risk), dtype=bool)
    is_approved[take_leading_fraction(order, approval_rate, sample_weight)] = True
    return is_approved


def get_group_masks(labels: pl.Series) -> dict[str, Mask]:
    """Return the membership mask of each group that has at least `MIN_GROUP_SIZE` loans."""
    names = sorted(labels.drop_nulls().unique(), key=lambda name: (name == OTHER_GROUP_LABEL, name))
    masks = {name: (labels == name).fill_null(False).to_numpy() for name in names}
    return {name: mask for name, mask in masks.items() if mask.sum() >= MIN_GROUP_SIZE}


def estimate_approval_ratio(
    is_approved: Mask, is_member: Mask, is_reference: Mask, sample_weight: SampleWeight = None
) -> Estimate | None:
    """Return the members' approval rate divided by the reference group's, if it is defined."""
    return estimate_rate_ratio(
        *compute_effective_counts(is_approved[is_member], take_weights(sample_weight, is_member)),
        *compute_effective_counts(
            is_approved[is_reference], take_weights(sample_weight, is_reference)
        ),
    )


def get_upper_bound(approval_ratio: Estimate | None) -> float:
    """Return the upper confidence bound, by which disparities are ranked, or else infinity."""
    return np.inf if approval_ratio is None else approval_ratio.high


def find_largest_disparity(
    group_masks: dict[str, Mask],
    is_approved: Mask,
    group: str | None = None,
    sample_weight: SampleWeight = None,
) -> Disparity:
    """Compare the most disadvantaged group with the reference group.

    The reference group has the highest approval rate among the groups with a tenth of the loans.
    The most disadvantaged group has the lowest upper confidence bound of its approval ratio, so a
    small group is not chosen for its sampling error.

    Args:
        group_masks: The membership masks of at least two groups.
        is_approved: The decision on each loan.
        group: The group to compare, in place of the most disadvantaged one.
        sample_weight: The sampling weight of each loan.
    """
    reference_candidates = {name: mask for name, mask in group_masks.items() if name != group}
    reference_group = _choose_reference_group(reference_candidates, is_approved, sample_weight)
    ratios = {
        name: estimate_approval_ratio(
            is_approved, mask, group_masks[reference_group], sample_weight
        )
        for name, mask in group_masks.items()
        if name != reference_group
    }
    if group is None:
        named_groups = [name for name in ratios if name != OTHER_GROUP_LABEL]
        group = min(named_groups or ratios, key=lambda name: get_upper_bound(ratios[name]))
    return Disparity(group=group, reference_group=reference_group, approval_ratio=ratios[group])


def _choose_reference_group(
    group_masks: dict[str, Mask], is_approved: Mask, sample_weight: SampleWeight
) -> str:
    sizes = {name: compute_mean(mask, sample_weight) for name, mask in group_masks.items()}
    min_size = min(_MIN_REFERENCE_FRACTION, max(sizes.values()))
    large_groups = [name for name, size in sizes.items() if size >= min_size]
    return max(
        large_groups, key=lambda name: compute_mean(is_approved, sample_weight, group_masks[name])
    )
