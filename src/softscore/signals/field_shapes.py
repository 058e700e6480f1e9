"""The order and the direction that a field signal must respect in each field's bins."""

from dataclasses import dataclass

import numpy as np

from softscore.arrays import Floats, Ints
from softscore.data.tape.binning import (
    BIN_COUNT,
    FIRST_SENTINEL_BIN,
    MISSING_BIN,
    FieldBinner,
    sum_by_bin,
)
from softscore.data.tape.loans import FieldSpec
from softscore.metrics.weighting import compute_kish_size
from softscore.signals.training_data import TrainingData

UNORDERED = -1
"""The rank of a bin that has a risk of its own."""
NEUTRAL = -2
"""The rank of a bin that must not be a risk factor."""

_GROUP_COUNT = 12
_MIN_TREND_Z = 2.5
_MAX_RESIDUAL_CHI_SQUARE = 14.0
"""Default rates are not monotone if they depart from their isotonic fit by more than this."""


@dataclass(frozen=True)
class FieldShape:
    """The constraints on one field's effect.

    Attributes:
        ranks: Each bin's position in the field's order, or `UNORDERED` or `NEUTRAL`.
        direction: 1 if the log-odds may only rise with the rank, -1 if it may only fall, or 0.
        never_bins: The bins that mean that the event never happened. They have the best rank.
    """

    ranks: Ints
    direction: int
    never_bins: list[int]

    def sum_by_rank(self, bin_values: Floats) -> Floats:
        """Return the sum of `bin_values` at each rank."""
        is_ordered = self.ranks >= 0
        return np.bincount(self.ranks[is_ordered], bin_values[is_ordered]).astype(np.float64)


def fit_field_shapes(
    fields: tuple[FieldSpec, ...], binner: FieldBinner, bins: Ints, training_data: TrainingData
) -> list[FieldShape]:
    """Return the shape of each of `fields`.

    Signals that are fitted on the same rows get the same shapes, so their sum is monotone too.

    Args:
        fields: One that `follows_default_rates` gets the direction of its default rates, if they
            are monotone. Any other has its `monotone_constraint`.
        binner: The bins of `fields`.
        bins: The bin of each training loan in each field.
        training_data: The labels and sample weights of those loans.
    """
    weights = training_data.sample_weight
    weights = weights * compute_kish_size(len(weights), weights) / weights.sum()
    loan_counts = sum_by_bin(bins, weights)[:, :FIRST_SENTINEL_BIN]
    bad_counts = sum_by_bin(bins, weights * training_data.labels)[:, :FIRST_SENTINEL_BIN]
    directions = {
        field.key: find_monotone_trend(loan_counts[index], bad_counts[index])
        if field.follows_default_rates
        else field.monotone_constraint
        for index, field in enumerate(fields)
    }
    _reconcile_ratios(fields, directions)
    return [
        _build_shape(field, edges, directions[field.key])
        for field, edges in zip(fields, binner.edges, strict=True)
    ]


def find_monotone_trend(loan_counts: Floats, bad_counts: Floats) -> int:
    """Return 1 if the default rate rises over ordered bins, -1 if it falls, and otherwise 0.

    The Cochran-Armitage trend must be significant, and an isotonic regression must fit the rates
    of up to 12 quantile groups, so a U-shaped relation has no direction.

    Args:
        loan_counts: The effective number of loans in each bin.
        bad_counts: The effective number of defaults in each bin.
    """
    from scipy.optimize import isotonic_regression

    total_count = loan_counts.sum()
    if not 0 < bad_counts.sum() < total_count:
        return 0
    midranks = (loan_counts.cumsum() - loan_counts / 2) / total_count
    bad_rate = bad_counts.sum() / total_count
    variance = bad_rate * (1 - bad_rate)
    trend = (midranks - 0.5) @ (bad_counts - bad_rate * loan_counts)
    if trend**2 <= _MIN_TREND_Z**2 * variance * (loan_counts @ (midranks - 0.5) ** 2) + 1e-9:
        return 0
    group_indices = (midranks * _GROUP_COUNT).astype(np.int64)
    group_sizes = np.bincount(group_indices, loan_counts)
    is_occupied = group_sizes > 0
    group_sizes = group_sizes[is_occupied]
    rates = np.bincount(group_indices, bad_counts)[is_occupied] / group_sizes
    fitted_rates = isotonic_regression(rates, weights=group_sizes, increasing=trend > 0).x
    residual_chi_square = group_sizes @ (rates - fitted_rates) ** 2 / variance
    return int(np.sign(trend)) if residual_chi_square <= _MAX_RESIDUAL_CHI_SQUARE else 0


def _reconcile_ratios(fields: tuple[FieldSpec, ...], directions: dict[str, int]) -> None:
    """Make the fitted `directions` of ratios and of their operands consistent, in place.

    A ratio takes precedence, because it shows an operand's effect for a given value of the other.
    """
    fitted_keys = {field.key for field in fields if field.follows_default_rates}
    for field in fields:
        if not field.ratio_operands:
            continue
        numerator_key, denominator_key = field.ratio_operands
        if field.key in fitted_keys and not directions[field.key]:
            implied_direction = directions[numerator_key] - directions[denominator_key]
            directions[field.key] = int(np.sign(implied_direction))
        for key, sign in ((numerator_key, 1), (denominator_key, -1)):
            if key in fitted_keys and directions[key] == -sign * directions[field.key]:
                directions[key] = 0


def _build_shape(field: FieldSpec, edges: Floats, direction: int) -> FieldShape:
    ranks = np.full(BIN_COUNT, UNORDERED)
    if field.kind == "category":
        ordered_bins = field.list_ordered_level_indices()
    else:
        ordered_bins = list(range(FIRST_SENTINEL_BIN))
    ranks[ordered_bins] = np.arange(len(ordered_bins))
    never_bins = []
    if field.missing_is_neutral:
        ranks[MISSING_BIN] = NEUTRAL
    if field.missing_means_never and direction:
        never_bins = [
            MISSING_BIN,
            *(FIRST_SENTINEL_BIN + field.sentinel_values.index(x) for x in field.never_sentinels),
        ]
        if field.never_above is not None:
            never_bins += ordered_bins[np.searchsorted(edges, field.never_above) + 1 :]
        ranks[ordered_bins] += direction > 0
        ranks[never_bins] = 0 if direction > 0 else len(ordered_bins)
    return FieldShape(ranks, direction, never_bins)
