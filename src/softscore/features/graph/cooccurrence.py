"""Ahmad and Dey's distance between categories, learned from how their levels co-occur."""

import numpy as np

from softscore.arrays import Floats, Ints


def compute_cooccurrence_distances(levels: Ints, column_index: int) -> Floats:
    """Return the distance, from 0 to 1, between each pair of levels of one column.

    The distance is the total variation between the two levels' conditional distributions of
    another column, averaged over all other columns. A level that no loan has is at distance 1 from
    every other level.

    Args:
        levels: Level indices, with shape (loan, column).
        column_index: The column whose levels are compared.
    """
    column = levels[:, column_index]
    other_columns = np.delete(levels, column_index, axis=1).T
    level_count = column.max() + 1
    loan_counts = np.bincount(column)
    distances = np.zeros((level_count, level_count))
    for other_column in other_columns:
        other_level_count = other_column.max() + 1
        joint_counts = np.bincount(
            column * other_level_count + other_column, minlength=level_count * other_level_count
        ).reshape(level_count, other_level_count)
        conditionals = joint_counts / loan_counts.clip(1)[:, None]
        total_variation = np.abs(conditionals[:, None] - conditionals).sum(axis=2) / 2
        distances += total_variation / len(other_columns)
    is_undefined = (loan_counts == 0) | (len(other_columns) == 0)
    return np.where(is_undefined[:, None] | is_undefined, 1 - np.eye(level_count), distances)
