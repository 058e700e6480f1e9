"""The temporal vector: the minimum, maximum and mean age of each date in each segment."""

import numpy as np

from softscore.arrays import Floats
from softscore.data.tape.credit_files import CreditFiles
from softscore.features.bureau.pooling import MAXIMUM, MEAN, MINIMUM, pool_entries

_STATISTIC_BY_LABEL = {"least": MINIMUM, "greatest": MAXIMUM, "mean": MEAN}
"""The labels are part of the output's column names."""


def compute_temporal_features(credit_files: CreditFiles) -> dict[str, Floats]:
    """Return named columns of ages in days, with NaN where a loan has no such date."""
    features = {}
    for segment_name, records in credit_files.items():
        date_indices = records.segment.get_attribute_indices("date")
        ages = np.ascontiguousarray(records.values[:, date_indices])
        pooled = pool_entries(ages, records.offsets)
        for column, attribute_index in enumerate(date_indices):
            key = records.segment.attributes[attribute_index].key
            for label, statistic in _STATISTIC_BY_LABEL.items():
                features[f"{segment_name}: {label} age of {key}"] = pooled[:, statistic, column]
    return features
