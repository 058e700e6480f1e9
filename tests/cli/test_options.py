import pytest
from typer.main import get_command

from softscore.cli.commands import app
from softscore.data.dataset.column_overrides import ColumnOverrides


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("explain m a.csv --loans 5", "--loans is 5. Give a number from 20 to 2,000."),
        ("explain m a.csv --refits 21", "--refits is 21."),
        ("words m a.csv --loans 0", "--loans is 0. Give a number from 1 to 1,000."),
        ("fairness a.csv --approval-rate 70", "--approval-rate is 70.0."),
        ("fairness a.csv --max-cost nan", "--max-cost is nan."),
        ("monitor m a.csv --threshold 0", "--threshold is 0.0, but must be"),
    ],
)
def test_out_of_range_option_is_named_with_its_value(
    run_cli_in_process, command_line, expected_message
):
    result = run_cli_in_process(*command_line.split(), "--out", "out")
    assert result.returncode == 1
    assert expected_message in result.stderr


@pytest.mark.parametrize("command_path", ["train", "compare", "fairness", "study", "spark train"])
def test_training_command_accepts_every_column_option(command_path):
    command = get_command(app)
    for name in command_path.split():
        command = command.commands[name]
    option_names = {parameter.name for parameter in command.params}
    assert {*ColumnOverrides.model_fields, "profile"} <= option_names
