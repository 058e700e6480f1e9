"""Bar charts of money, with a text alternative for screen readers."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import flet as ft
import flet_charts

from . import theme
from .formatting import format_money
from .widgets import make_text

_MAX_GRID_INTERVALS = 4
_MAX_LABELED_BARS = 8
"""With more bars than this, only every second one has a label."""


class ChartBar(NamedTuple):
    label: str
    cents: int
    color: str = theme.BRAND_COLOR


def build_bar_chart(bars: Sequence[ChartBar], currency: str) -> ft.Control:
    """Build a chart of `bars`, of which there is at least one, with amounts in `currency`."""
    max_cents = max(bar.cents for bar in bars)
    tick_interval = _choose_tick_interval(max_cents)
    ticks = range(0, max_cents + tick_interval, tick_interval)
    tick_labels = {tick: format_money(tick, currency, compact=True) for tick in ticks}
    tick_label_width = 14 + 7 * len(tick_labels[ticks[-1]])
    bar_width = min(170 // len(bars), 32)
    chart = flet_charts.BarChart(
        groups=[
            flet_charts.BarChartGroup(index, [_build_rod(bar, bar_width, currency)])
            for index, bar in enumerate(bars)
        ],
        group_alignment=ft.MainAxisAlignment.SPACE_AROUND,
        left_axis=_build_axis(tick_labels, tick_label_width, tick_interval),
        bottom_axis=_build_axis(_select_bar_labels(bars), 24, 1),
        horizontal_grid_lines=flet_charts.ChartGridLines(
            interval=tick_interval, color=theme.BORDER_COLOR, width=1
        ),
        tooltip=flet_charts.BarChartTooltip(bgcolor=theme.TEXT_COLOR),
        min_y=0,
        max_y=ticks[-1],
        height=160,
    )
    text_alternative = ", ".join(
        f"{bar.label}: {format_money(bar.cents, currency)}" for bar in bars if bar.cents
    )
    return ft.Semantics(
        content=ft.Container(chart, padding=ft.Padding.only(top=8)),
        label=text_alternative,
        exclude_semantics=True,
        container=True,
    )


def _choose_tick_interval(max_cents: int) -> int:
    """Return 1, 2 or 5 times a power of ten, such that four intervals cover `max_cents`."""
    magnitude: int = 10 ** math.floor(math.log10(max(max_cents / _MAX_GRID_INTERVALS, 1)))
    intervals = (magnitude * multiplier for multiplier in (1, 2, 5, 10))
    return next(interval for interval in intervals if _MAX_GRID_INTERVALS * interval >= max_cents)


def _select_bar_labels(bars: Sequence[ChartBar]) -> dict[int, str]:
    """Return the label for each bar's index. The last bar always has one."""
    stride = 1 if len(bars) <= _MAX_LABELED_BARS else 2
    labeled_indices = range(len(bars) - 1, -1, -stride)
    return {index: bar.label if index in labeled_indices else "" for index, bar in enumerate(bars)}


def _build_axis(
    labels_by_value: Mapping[int, str], label_size: int, label_spacing: int
) -> flet_charts.ChartAxis:
    labels = [
        flet_charts.ChartAxisLabel(value, make_text(label, 11, theme.MUTED_TEXT_COLOR))
        for value, label in labels_by_value.items()
    ]
    return flet_charts.ChartAxis(labels=labels, label_size=label_size, label_spacing=label_spacing)


def _build_rod(bar: ChartBar, width: int, currency: str) -> flet_charts.BarChartRod:
    tooltip = flet_charts.BarChartRodTooltip(
        format_money(bar.cents, currency), text_style=ft.TextStyle(color=theme.SURFACE_COLOR)
    )
    return flet_charts.BarChartRod(
        to_y=bar.cents,
        color=bar.color,
        width=width,
        border_radius=ft.BorderRadius.vertical(top=4),
        tooltip=tooltip,
    )
