import pickle

import pytest

from softscore.errors import ErrorHint, Option, SoftscoreError, format_value, format_values


@pytest.mark.parametrize(
    ("option", "expected_python", "expected_cli", "expected_http"),
    [
        (Option("max_cost"), "`max_cost`", "--max-cost", "max cost"),
        (Option("loans", 20), "loans=20", "--loans 20", "loans"),
        (Option("recipe", "bureau"), 'recipe="bureau"', "--recipe bureau", "recipe"),
        (Option("decimal", ","), 'decimal=","', '--decimal ","', "decimal"),
        (Option("day_first", True), "day_first=True", "--day-first", "day first"),
        (
            Option("day_first", False, flag="--month-first"),
            "day_first=False",
            "--month-first",
            "day first",
        ),
    ],
)
def test_error_renders_option_for_each_interface(
    option, expected_python, expected_cli, expected_http
):
    error = SoftscoreError(t"Check {option}.")
    assert str(error) == f"Check {expected_python}."
    assert error.cli_message == f"Check {expected_cli}."
    assert error.http_message == f"Check {expected_http}."


def test_error_omits_plain_hint_over_http():
    error = SoftscoreError("No outcome.", hint=t"Pass {Option('target')}.")
    assert str(error) == "No outcome. Pass `target`."
    assert error.cli_message == "No outcome. Pass --target."
    assert error.http_message == "No outcome."


def test_error_uses_http_alternative_of_hint():
    error = SoftscoreError("Invalid.", hint=ErrorHint("Give a path.", http="Give a string."))
    assert str(error) == "Invalid. Give a path."
    assert error.http_message == "Invalid. Give a string."


def test_error_applies_format_specs_and_leaves_values_uninterpreted():
    cell = "{Option('x')} --flag"
    error = SoftscoreError(t"{12345:,} rows, {'a'!r}, {cell}")
    assert str(error) == error.cli_message == "12,345 rows, 'a', {Option('x')} --flag"


def test_wrapped_error_keeps_its_options():
    cause = SoftscoreError("No outcome.", hint=t"Pass {Option('target')}.")
    error = SoftscoreError(t"loans.csv: {cause}")
    assert str(error) == "loans.csv: No outcome. Pass `target`."
    assert error.cli_message == "loans.csv: No outcome. Pass --target."


def test_error_survives_transfer_between_processes():
    error = SoftscoreError("No outcome.", "status", hint=t"Pass {Option('target')}.")
    restored = pickle.loads(pickle.dumps(error))
    assert str(restored) == str(error)
    assert restored.cli_message == error.cli_message
    assert restored.column == "status"


def test_format_value_truncates_and_removes_control_characters():
    assert format_value("a\nb\x1bcdef", limit=5) == '"a b c..."'


def test_format_values_counts_values_beyond_limit():
    assert format_values("abcd", limit=2) == '"a", "b" and 2 more'
