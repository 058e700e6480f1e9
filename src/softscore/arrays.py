"""Type aliases for the NumPy arrays that pass between packages, and helpers for named arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
NamedArrays = dict[str, NDArray[Any]]
"""Fitted state in the form that safetensors stores."""


def group_by_prefix(arrays: NamedArrays) -> dict[str, NamedArrays]:
    """Nest the arrays whose keys are `prefix.name` by prefix. Keys without a dot are dropped."""
    groups: dict[str, NamedArrays] = {}
    for key, array in arrays.items():
        prefix, separator, name = key.partition(".")
        if separator:
            groups.setdefault(prefix, {})[name] = array
    return groups


def flatten_with_prefixes(groups: dict[str, NamedArrays]) -> NamedArrays:
    """Flatten `groups` to keys of the form `prefix.name`. This inverts `group_by_prefix`."""
    return {
        f"{prefix}.{name}": array
        for prefix, arrays in groups.items()
        for name, array in arrays.items()
    }
