"""The Jinja environment of the reports and the notices. HTML templates escape every value."""

from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING

from softscore.reporting import formatting
from softscore.reporting.palette import CSS_COLORS

if TYPE_CHECKING:
    from jinja2 import Environment

GENERATOR_TAG = '<meta name="generator" content="softscore">'
"""Marks a page as softscore's own, which a later report may overwrite."""


@cache
def get_template_environment() -> Environment:
    """Return the shared environment. Jinja is imported on first use, as scoring needs none."""
    from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
    from jinja2.filters import do_wordwrap

    environment = Environment(
        loader=PackageLoader("softscore.reporting"),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"generator_tag": GENERATOR_TAG, "zip": zip, "css_colors": CSS_COLORS}
    environment.filters |= {
        "format_number": format,
        "format_difference": formatting.format_difference,
        "format_estimate": formatting.format_estimate,
        "format_finding_count": formatting.format_finding_count,
        "format_interval": formatting.format_interval,
        "format_p_value": formatting.format_p_value,
        "format_rate": formatting.format_rate,
        "format_study_cell": formatting.format_study_cell,
        "group_columns_by_reason": formatting.group_columns_by_reason,
        # Every notice repeats the same paragraphs, so each is wrapped only once.
        "wrap_paragraph": lru_cache(256)(partial(do_wordwrap, environment)),
    }
    return environment
