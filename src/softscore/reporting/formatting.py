"""Formats numbers and estimates, for HTML pages and the terminal alike."""

from collections.abc import Mapping

from softscore.metrics.confidence_intervals import Estimate

_MIN_SHOWN_P_VALUE = 0.001
_MIN_ROUNDED_CELL_VALUE = 5000


def format_estimate(estimate: Estimate | None, format_spec: str = ".3f") -> str:
    """Format a value with its confidence interval, such as "0.712 (0.698 to 0.726)"."""
    if estimate is None:
        return "too few loans"
    return f"{estimate.value:{format_spec}} ({format_interval(estimate, format_spec)})"


def format_interval(estimate: Estimate, format_spec: str = ".3f") -> str:
    """Format the bounds of a confidence interval, such as "0.698 to 0.726"."""
    return f"{estimate.low:{format_spec}} to {estimate.high:{format_spec}}"


def format_difference(difference: Estimate | None) -> str:
    """Format a signed difference of two AUCs with its interval. None gives an empty string."""
    return "" if difference is None else format_estimate(difference, "+.3f")


def format_rate(rate: Estimate | None) -> str:
    """Format a proportion as a percentage with its interval."""
    return "no loans" if rate is None else format_estimate(rate, ".1%")


def format_finding_count(finding_count: int) -> str:
    """Format a number of open findings, such as "1 open finding"."""
    return f"{finding_count or 'no'} open finding{'' if finding_count == 1 else 's'}"


def format_p_value(p_value: float) -> str:
    """Format a p-value with three decimals, or as "< 0.001"."""
    return f"< {_MIN_SHOWN_P_VALUE}" if p_value < _MIN_SHOWN_P_VALUE else f"{p_value:.3f}"


def format_study_cell(
    value: dict[str, float] | str | float, column: str, format_spec: str | None
) -> str:
    """Format one cell of a study's table.

    Args:
        value: A text, a number, or the dict form of an `Estimate`.
        column: The column's heading. One that ends in "p-value" holds p-values.
        format_spec: The column's format. Without one, smaller numbers get more decimals.
    """
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return format_estimate(Estimate(**value), format_spec or ".3f")
    if column.endswith("p-value"):
        return format_p_value(value)
    if format_spec:
        return format(value, format_spec)
    if isinstance(value, int) or abs(value) >= _MIN_ROUNDED_CELL_VALUE:
        return f"{value:,.0f}"
    return f"{value:,.2f}" if abs(value) > 1 else f"{value:.4f}"


def group_columns_by_reason(exclusion_reasons: Mapping[str, str]) -> dict[str, list[str]]:
    """Invert a mapping from header to exclusion reason, with the most frequent reason first."""
    headers_by_reason: dict[str, list[str]] = {}
    for header, reason in exclusion_reasons.items():
        headers_by_reason.setdefault(reason, []).append(header)
    return dict(sorted(headers_by_reason.items(), key=lambda pair: -len(pair[1])))
