"""The commands that derive a new model from a trained one."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import softscore
from softscore.cli import options

if TYPE_CHECKING:
    from softscore.model.model import Model

app = Typer()

NewModelDirectory = Annotated[
    Path, Option(metavar="NEW_MODEL", help="The directory to save the new model in.")
]


@app.command("set-policy")
def set_model_policy(
    model: options.ModelDirectory,
    policy: Annotated[
        Path, Option(metavar="FILE", help="A TOML file with a recipe's [policy] table.")
    ],
    out: NewModelDirectory,
) -> None:
    """Change a model's cut-off, grades, rules or text rule.

    A key that the file omits keeps its value. If the file has rules, they replace all of the
    model's rules, so repeat those that should stay. The new model has the same PDs and a new id.

    \b
    softscore set-policy model --policy policy.toml --out new-model
    """
    _print_revision(softscore.set_policy(model, policy, out), out)


@app.command("recalibrate")
@options.add_option_groups(options.OUTCOME_OPTIONS, options.PARSE_OPTIONS)
def recalibrate_model(
    keywords: options.Keywords,
    model: options.ModelDirectory,
    out: NewModelDirectory,
    tapes: Annotated[
        list[str] | None,
        Argument(metavar="[TAPE...]", help="Loans with outcomes, as for `validate`."),
    ] = None,
    bad_rate: Annotated[
        float | None,
        Option(
            metavar="RATE",
            help="In place of a tape, the mean PD of the training population, such as 0.05.",
        ),
    ] = None,
    records: options.RecordFiles = None,
) -> None:
    """Change a model's PD level, to new outcomes or a stated rate.

    The new model has the same ranking and a new id. A stated cut_off stays, and a cut-off that a
    share of the loans sets moves with the PDs.

    \b
    softscore recalibrate model new-loans.csv --out new-model
    """
    new_model = softscore.recalibrate(
        model, tapes or None, out, bad_rate=bad_rate, records=records, **keywords
    )
    _print_revision(new_model, out)


def _print_revision(model: Model, directory: Path) -> None:
    from softscore.cli.console import print_line, print_report_path
    from softscore.evaluation.revision_report import RevisionReport
    from softscore.reporting import revision_narrative

    report = RevisionReport.from_dict(model.metrics)
    print_line(f"Wrote model {model.id} to {directory}.", "bold")
    print_line(revision_narrative.describe_revision(report.revisions[-1]))
    for change in report.changes:
        print_line(f"  {change.setting}: {change.before} -> {change.after}")
    for detail in report.details:
        print_line(detail)
    print_line(revision_narrative.describe_training_population(report))
    for check in report.acceptance.checks:
        if check.status != "pass":
            print_line(check.message, "red" if check.status == "fail" else "yellow")
    print_report_path(directory)
