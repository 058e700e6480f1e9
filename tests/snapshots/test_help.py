"""The output of `--help` for every command."""

from typer.main import get_command
from typer.testing import CliRunner

from softscore.cli.commands import app


def iter_command_paths(command, path=()):
    yield path
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from iter_command_paths(subcommand, (*path, name))


def test_help_matches_snapshot(assert_snapshot):
    pages = []
    for path in iter_command_paths(get_command(app)):
        result = CliRunner().invoke(app, [*path, "--help"], prog_name="softscore")
        assert result.exit_code == 0
        pages.append(result.output)
    assert_snapshot("help.txt", "\n".join(pages))
