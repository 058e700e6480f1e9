"""Checks that reject a graph of more than about 4 GB before it is built."""

import numpy as np

from softscore.errors import SoftscoreError
from softscore.features.graph.options import PATH_FEATURES, GraphOptions

MAX_EDGES = 25_000_000
_MAX_PATH_ENTRIES = 25_000_000
"""The maximum of loans times pivots, summed over all the graphs of an ensemble."""
_TIED_EDGE_TOLERANCE = 1.2
"""The factor by which ties at a threshold graph's radius may exceed `MAX_EDGES`."""


def compute_max_alpha(loan_count: int) -> float:
    """Return the largest alpha within `MAX_EDGES`, rounded down to two significant digits."""
    pair_count = max(loan_count * (loan_count - 1) / 2, 1)
    alpha = 100 * MAX_EDGES / pair_count
    precision = 10 ** (np.floor(np.log10(alpha)) - 1)
    return float(f"{alpha // precision * precision:.2g}")


def check_graph_size(options: GraphOptions, loan_count: int) -> None:
    """Check that the graphs of `options` fit in memory.

    Args:
        options: The options of the similarity signal.
        loan_count: The number of training loans, before `options.most_loans` is applied.

    Raises:
        SoftscoreError: If `alpha`, `neighbours` or `pivots` is too large. The message gives the
            largest value that fits.
    """
    node_count = options.get_node_count(loan_count)
    if options.graph == "threshold":
        alpha = options.get_effective_alpha()
        max_alpha = compute_max_alpha(node_count)
        if alpha > max_alpha:
            raise _make_size_error(
                f"An alpha of {alpha:g}", node_count, f"The largest that fits is {max_alpha:g}"
            )
    if options.graph == "nearest":
        max_neighbors = MAX_EDGES // node_count
        if options.neighbours > max_neighbors:
            raise _make_size_error(
                f"A graph with neighbours = {options.neighbours}",
                node_count,
                f"The most that fit are {max_neighbors}",
            )
    max_pivots = _MAX_PATH_ENTRIES // (node_count * options.networks)
    if options.has_any_feature(*PATH_FEATURES) and min(options.pivots, node_count) > max_pivots:
        raise _make_size_error(
            f"A path search with pivots = {options.pivots}",
            node_count,
            f"The most that fit are {max_pivots}",
        )


def check_tied_distances(linked_fraction: float, loan_count: int) -> None:
    """Check that tied distances do not give a threshold graph too many edges.

    Args:
        linked_fraction: The fraction of loan pairs within the radius. Ties at the radius can make
            it larger than alpha.
        loan_count: The number of loans in the graph.
    """
    edge_count = linked_fraction * loan_count * (loan_count - 1) / 2
    if edge_count > _TIED_EDGE_TOLERANCE * MAX_EDGES:
        raise SoftscoreError(
            f"So many of the {loan_count:,} loans are equally far apart that "
            f"{linked_fraction:.2%} of the pairs would be linked, which needs over 4 GB of memory. "
            'Set graph = "nearest", or set most_loans.'
        )


def _make_size_error(subject: str, node_count: int, limit_sentence: str) -> SoftscoreError:
    return SoftscoreError(
        f"{subject} among {node_count:,} loans would need over 4 GB of memory. {limit_sentence}. "
        "Alternatively, set the signal's most_loans."
    )
