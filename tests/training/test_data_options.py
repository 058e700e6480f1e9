import pytest

from softscore.errors import Option, SoftscoreError
from softscore.training.data_options import DataOptions, check_option_range


def test_from_kwargs_wraps_single_values_and_ignores_none():
    options = DataOptions.from_kwargs(
        {"bad": 1, "ignore": ("zip", "state"), "text": None, "day_first": True}
    )
    assert options.column_overrides.bad == ("1",)
    assert options.column_overrides.ignore == ("zip", "state")
    assert not options.column_overrides.text
    assert options.parse_options.day_first is True


def test_from_kwargs_rejects_unknown_option():
    with pytest.raises(SoftscoreError, match="trget"):
        DataOptions.from_kwargs({"trget": "status"})


def test_layout_without_records_names_options_in_each_interfaces_syntax():
    with pytest.raises(SoftscoreError, match="Pass `records` too") as error_info:
        DataOptions.from_kwargs({"layout": "metro2"})
    assert error_info.value.cli_message == "--layout describes bureau records. Pass --records too."


def test_check_option_range_includes_bounds_and_names_value():
    check_option_range(Option("loans"), 1000, 1, 1000)
    with pytest.raises(SoftscoreError, match=r"`loans` is 2,000\. Give a number from 1 to 1,000"):
        check_option_range(Option("loans"), 2000, 1, 1000)
