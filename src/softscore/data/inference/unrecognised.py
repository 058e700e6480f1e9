"""Judges whether a protected trait could hide among the inputs whose headers are not understood."""

from collections.abc import Sequence

from softscore.data.inference.columns import Column
from softscore.errors import Option, SoftscoreError, format_values

_MIN_BLOCKING_COUNT = 3
_MIN_BLOCKING_FRACTION = 0.25
_ALWAYS_BLOCKING_COUNT = 10
_MAX_TRAIT_LEVELS = 120
_MAX_LISTED_HEADERS = 30


def make_review_request(inputs: Sequence[Column], column_count: int) -> SoftscoreError | None:
    """Return the request to review the `inputs`, or None if few of their headers are unknown.

    Args:
        inputs: The columns that would be inputs.
        column_count: The number of columns on the tape.
    """
    unknown_columns = _select_by_status(inputs, "unknown")
    min_count = max(_MIN_BLOCKING_COUNT, _MIN_BLOCKING_FRACTION * len(inputs))
    suspect_count = sum(map(_could_be_trait, unknown_columns))
    if len(unknown_columns) < min_count and suspect_count < _ALWAYS_BLOCKING_COUNT:
        return None
    headers = format_values([column.header for column in unknown_columns], _MAX_LISTED_HEADERS)
    return SoftscoreError(
        f"{len(unknown_columns):,} of the {column_count:,} headers are not understood, so a "
        f"protected trait such as age or sex could become an input: {headers}.",
        hint=t"Write a profile with `softscore inspect`, review it, and pass it with "
        t"{Option('profile')}. Alternatively, pass {Option('protected')} for each protected trait, "
        t"and {Option('confirm_inputs', True)} to confirm that the other columns are not.",
    )


def describe_doubtful_inputs(inputs: Sequence[Column], is_confirmed: bool) -> list[str]:
    """Return the open findings about `inputs` whose headers don't settle their role.

    Args:
        inputs: The inputs that nobody has verified.
        is_confirmed: Whether the user has confirmed that no unknown header is a protected trait.
    """
    sentences = []
    anonymous_columns = _select_by_status(inputs, "anonymous")
    if anonymous_columns:
        headers = format_values([column.header for column in anonymous_columns], 3)
        sentences.append(
            f"The inputs {headers} have anonymous headers, so they were judged by their values "
            "alone. A price or a protected trait may be among them."
        )
    suspects = list(filter(_could_be_trait, _select_by_status(inputs, "unknown")))
    if suspects and not is_confirmed:
        headers = format_values([column.header for column in suspects])
        sentences.append(
            f"The headers of the inputs {headers} are not understood. Check that none is a "
            "protected trait, and then pass --confirm-inputs."
        )
    late_headers = [
        column.header
        for column in inputs
        if column.match.concept and column.match.concept.role == "after_decision"
    ]
    if late_headers:
        sentences.append(
            f"By their headers, the inputs {format_values(late_headers)} could describe either the "
            "application or the loan's later state. Pass --allow or --ignore for each."
        )
    return sentences


def _select_by_status(columns: Sequence[Column], status: str) -> list[Column]:
    return [
        column for column in columns if column.match.status == status and column.level_count > 1
    ]


def _could_be_trait(column: Column) -> bool:
    """Return False for amounts and ratios, which have too many values to code a trait."""
    return column.type != "number" or column.level_count <= _MAX_TRAIT_LEVELS
