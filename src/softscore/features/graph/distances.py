"""Six distances for mixed fields with missing values, in one representation.

Each distance is a sum of one term for each field. A term is the capped difference between two
coordinates, a fixed value where either coordinate is missing, or an entry of a learned table of
distances between categories.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softscore.arrays import Floats, Ints, Mask, NamedArrays
from softscore.data.tape.binning import BIN_COUNT, FIRST_SENTINEL_BIN, UNSEEN_BIN, sum_by_bin
from softscore.features.graph.cooccurrence import compute_cooccurrence_distances
from softscore.features.graph.options import DistanceName
from softscore.metrics.weighting import SampleWeight, take_weights

_INTERVAL_COUNT = 4
"""The learned distances discretize a numeric field into this many intervals of equal width."""


@dataclass(frozen=True)
class BinnedLoans:
    """The binned training loans of a graph.

    Attributes:
        bins: Bin indices, with shape (loan, field).
        events: 1 for each loan that defaulted, else 0.
        bin_values: The number that represents each bin, with shape (field, bin). It is NaN for a
            sentinel, unseen or missing value.
        is_category: Whether each field is categorical.
        field_weights: The weight of each field in the distance.
        sample_weight: The sampling weight of each loan, which default rates apply.
    """

    bins: Ints
    events: Ints
    bin_values: Floats
    is_category: Mask
    field_weights: Floats
    sample_weight: SampleWeight = None

    def __len__(self) -> int:
        return len(self.events)

    def take(self, rows: Ints | Mask, field_indices: Ints | slice = slice(None)) -> BinnedLoans:
        """Return the loans at `rows`, with only the fields at `field_indices`."""
        return BinnedLoans(
            bins=np.ascontiguousarray(self.bins[rows][:, field_indices]),
            events=self.events[rows],
            bin_values=self.bin_values[field_indices],
            is_category=self.is_category[field_indices],
            field_weights=self.field_weights[field_indices],
            sample_weight=take_weights(self.sample_weight, rows),
        )


class DistanceMetric(NamedTuple):
    """A fitted distance. It is a named tuple so that Numba kernels can take it as an argument.

    Attributes:
        bin_coordinates: The coordinate of each bin, with shape (field, bin). NaN means missing.
            For a field that has a table, the coordinate is an index into that table.
        max_differences: For each field, the cap on the difference between two coordinates.
        missing_differences: For each field, the difference where either coordinate is missing.
        gower_weights: Each field's weight in the denominator of Gower's mean. They are all 0 for
            a distance that is a sum.
        table_indices: For each field, its index in `category_tables`, or -1 if it has no table.
        category_tables: Learned distances between levels, with shape (table, level, level).
        power: One element: 1 if the terms are summed, or 2 if their squares are summed.
    """

    bin_coordinates: Floats
    max_differences: Floats
    missing_differences: Floats
    gower_weights: Floats
    table_indices: Ints
    category_tables: Floats
    power: Ints

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> DistanceMetric:
        return cls(
            bin_coordinates=arrays["places"],
            max_differences=arrays["caps"],
            missing_differences=arrays["gaps"],
            gower_weights=arrays["shares"],
            table_indices=arrays["slots"],
            category_tables=arrays["tables"],
            power=arrays["power"],
        )

    def to_arrays(self) -> NamedArrays:
        return {
            "places": self.bin_coordinates,
            "caps": self.max_differences,
            "gaps": self.missing_differences,
            "shares": self.gower_weights,
            "slots": self.table_indices,
            "tables": self.category_tables,
            "power": self.power,
        }

    def get_coordinates(self, bins: Ints) -> Floats:
        """Look up the coordinates of `bins`. Both have shape (loan, field)."""
        return self.bin_coordinates[np.arange(len(self.bin_coordinates)), bins]


def fit_distance_metric(loans: BinnedLoans, distance: DistanceName) -> DistanceMetric:
    """Fit the distance named `distance` to the training loans, and apply their field weights."""
    field_count = loans.bins.shape[1]
    bin_counts = sum_by_bin(loans.bins, np.ones(len(loans)))
    # These are the terms of HEOM. Each other distance overrides some of them.
    numeric_coordinates = _scale_bin_values(loans.bin_values, bin_counts, distance)
    bin_indices = np.arange(BIN_COUNT)
    category_coordinates: Floats = np.where(bin_indices < UNSEEN_BIN, bin_indices, np.nan)
    max_differences: Floats = np.ones(field_count)
    missing_differences: Floats = np.ones(field_count)
    gower_weights: Floats = np.zeros(field_count)
    table_indices: Ints = np.full(field_count, -1)
    category_tables: Floats = np.zeros((0, 1, 1))
    if distance == "euclidean":
        # This equals the distance between standardized numbers and one-hot encoded categories.
        numeric_coordinates = np.nan_to_num(numeric_coordinates)
        category_coordinates = 2.0 * bin_indices
        max_differences = np.where(loans.is_category, np.sqrt(2), np.inf)
        missing_differences = max_differences
    elif distance == "gower":
        missing_differences = np.zeros(field_count)
        gower_weights = loans.field_weights
    elif distance == "hvdm":
        category_coordinates = _compute_value_difference_coordinates(loans, bin_counts)
        max_differences = np.full(field_count, np.inf)
    elif distance in ("ahmad-dey", "harikumar-surya"):
        level_counts = _count_levels(bin_counts)
        category_coordinates = _discretize_bins(loans, numeric_coordinates, level_counts)
        levels = category_coordinates.astype(np.int64)[np.arange(field_count), loans.bins]
        table_indices = np.where(loans.is_category, loans.is_category.cumsum() - 1, -1)
        category_tables = _fit_category_tables(levels, loans.is_category, level_counts, distance)
        if distance == "ahmad-dey":
            significances = _compute_significances(levels, loans.is_category)
            numeric_coordinates = numeric_coordinates * significances[:, None]
            missing_differences = significances

    power = 1 if distance in ("gower", "harikumar-surya") else 2
    scales = loans.field_weights ** (1 / power)
    has_table = table_indices >= 0
    coordinates = np.where(loans.is_category[:, None], category_coordinates, numeric_coordinates)
    # A coordinate that indexes a table must stay an index, so the table is scaled instead.
    coordinates = coordinates * np.where(has_table, 1, scales)[:, None]
    return DistanceMetric(
        bin_coordinates=coordinates.astype(np.float32),
        max_differences=(max_differences * scales).astype(np.float32),
        missing_differences=(missing_differences * scales).astype(np.float32),
        gower_weights=gower_weights.astype(np.float32),
        table_indices=table_indices,
        category_tables=(category_tables * scales[has_table, None, None]).astype(np.float32),
        power=np.array([power]),
    )


def _scale_bin_values(bin_values: Floats, bin_counts: Floats, distance: DistanceName) -> Floats:
    """Scale each field by its standard deviation (Euclidean), four of them (HVDM), or its range.

    A constant field is scaled to 0.
    """
    counts = bin_counts * ~np.isnan(bin_values)
    values = np.nan_to_num(bin_values)
    if distance in ("euclidean", "hvdm"):
        fractions = counts / counts.sum(axis=1, keepdims=True).clip(1)
        origin = (fractions * values).sum(axis=1, keepdims=True)
        scale = np.sqrt((fractions * (values - origin) ** 2).sum(axis=1, keepdims=True))
        if distance == "hvdm":
            scale *= 4
    else:
        origin = values.min(axis=1, keepdims=True, where=counts > 0, initial=values.max())
        scale = values.max(axis=1, keepdims=True, where=counts > 0, initial=values.min()) - origin
    return (bin_values - origin) / np.where(scale > 1e-9 * np.abs(origin), scale, np.inf)


def _compute_value_difference_coordinates(loans: BinnedLoans, bin_counts: Floats) -> Floats:
    """Return HVDM's coordinate for each level.

    With two classes, the value difference of two levels is √2 times the difference between their
    default rates, so one coordinate represents a level exactly.
    """
    default_counts = sum_by_bin(loans.bins, loans.events.astype(np.float64))
    default_rates = default_counts / np.where(bin_counts > 0, bin_counts, np.nan)
    coordinates = np.sqrt(2) * default_rates
    coordinates[:, UNSEEN_BIN:] = np.nan
    return coordinates


def _count_levels(bin_counts: Floats) -> Ints:
    """Return, for each field, 1 plus the index of its last non-empty ordinary bin."""
    is_occupied = bin_counts[:, :FIRST_SENTINEL_BIN] > 0
    return np.where(is_occupied, np.arange(1, FIRST_SENTINEL_BIN + 1), 0).max(axis=1)


def _discretize_bins(loans: BinnedLoans, numeric_coordinates: Floats, level_counts: Ints) -> Floats:
    """Map each bin to a level. One extra, last level holds all missing and unseen values."""
    intervals = np.floor(numeric_coordinates * _INTERVAL_COUNT).clip(0, _INTERVAL_COUNT - 1)
    numeric_levels = np.nan_to_num(intervals, nan=_INTERVAL_COUNT)
    category_levels = np.minimum(np.arange(BIN_COUNT), level_counts[:, None])
    return np.where(loans.is_category[:, None], category_levels, numeric_levels)


def _fit_category_tables(
    levels: Ints, is_category: Mask, level_counts: Ints, distance: DistanceName
) -> Floats:
    """Return a table of distances between levels for each categorical field.

    Ahmad and Dey learn it from all other fields. Harikumar and Surya learn it from the other
    categorical fields, and use the Hamming distance for a binary field.

    Args:
        levels: The discretized loans, with shape (loan, field).
        is_category: Whether each field is categorical.
        level_counts: The number of observed levels of each field.
        distance: "ahmad-dey" or "harikumar-surya".
    """
    category_indices = np.flatnonzero(is_category).tolist()
    table_size = level_counts[is_category].max(initial=0) + 1
    tables = np.ones((len(category_indices), table_size, table_size))
    for table_index, field_index in enumerate(category_indices):
        level_count = level_counts[field_index]
        if distance == "ahmad-dey":
            distances = compute_cooccurrence_distances(levels, field_index)
        elif level_count <= 2:
            distances = 1 - np.eye(level_count)
        else:
            distances = compute_cooccurrence_distances(levels[:, is_category], table_index)
        tables[table_index, :level_count, :level_count] = distances[:level_count, :level_count]
    return tables


def _compute_significances(levels: Ints, is_category: Mask) -> Floats:
    """Return Ahmad and Dey's weight for each numeric field, and 1 for each categorical field.

    The weight is the mean co-occurrence distance between the field's non-empty intervals.
    """
    significances = np.ones(len(is_category))
    for field_index in np.flatnonzero(~is_category).tolist():
        intervals = np.flatnonzero(np.bincount(levels[:, field_index])[:_INTERVAL_COUNT])
        distances = compute_cooccurrence_distances(levels, field_index)
        pair_count = max(len(intervals) * (len(intervals) - 1), 1)
        significances[field_index] = distances[np.ix_(intervals, intervals)].sum() / pair_count
    return significances
