"""The command that shows how a tape would be read."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

import softscore
from softscore.cli import options

app = Typer()


@app.command("inspect")
@options.add_option_groups(options.COLUMN_OPTIONS, options.PARSE_OPTIONS)
def inspect_tape(
    keywords: options.Keywords,
    tapes: options.Tapes,
    out: Annotated[
        Path | None, Option(metavar="PROFILE", help="The TOML file to write the profile to.")
    ] = None,
) -> None:
    """Show what each column means, and write a profile to edit.

    Nothing is trained. Pass the profile to `train` with --profile.

    \b
    softscore inspect loans.csv --target status --out profile.toml
    """
    from softscore.cli import console

    inspection = softscore.inspect(tapes, out, **keywords)
    table = console.make_table("Column", "Role", "Type", "Evidence")
    for table_column in table.columns:
        table_column.overflow = "fold"
    for column in inspection.columns:
        table.add_row(*column)
    console.print_table(table)
    for remark in inspection.remarks:
        console.print_line(f"\n{remark}")
    for question in inspection.questions:
        console.print_line(f"\nQuestion: {question.cli_message}", "bold")
    if inspection.questions:
        console.print_line("\nTraining would stop here. Run this command again with your answers.")
    if out is not None:
        console.print_line(f"\nProfile: {out}")
