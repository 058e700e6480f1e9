"""The `log` commands, which read and maintain a decision log."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer, echo

import softscore
from softscore.cli import options
from softscore.errors import SoftscoreError

app = Typer(no_args_is_help=True, help="Read and maintain a decision log.")

DEFAULT_LOG_PATH = "decisions.db"
REPLAY_DIFFERS_EXIT_CODE = 3
LogLocation = Annotated[
    str,
    Option(
        metavar="FILE_OR_URL",
        envvar="SOFTSCORE_LOG",
        help="The decision log: a SQLite file or a postgresql:// URL.",
    ),
]
OptionalDecisionId = Annotated[
    str | None, Argument(metavar="[DECISION_ID]", help="The decision's id.")
]
Subject = Annotated[
    str | None, Option(metavar="NAME", help="Select every decision on this person instead.")
]


@app.command("show")
def show_decisions(
    decision_id: OptionalDecisionId = None,
    subject: Subject = None,
    log: LogLocation = DEFAULT_LOG_PATH,
) -> None:
    """Print a decision, or all on one person, as JSON."""
    _check_id_or_subject(decision_id, subject)
    with softscore.open_log(log) as decision_log:
        if subject is None:
            _print_json(decision_log.record(str(decision_id)))
        else:
            _print_json(decision_log.records_of(subject))


@app.command("replay")
def replay_decision(
    decision_id: Annotated[str, Argument(metavar="DECISION_ID", help="The decision's id.")],
    log: LogLocation = DEFAULT_LOG_PATH,
) -> None:
    """Score a decision's logged inputs again. The exit code is 3 if the PD differs."""
    with softscore.open_log(log) as decision_log:
        replay = decision_log.replay(decision_id)
    _print_json(replay)
    raise Exit(REPLAY_DIFFERS_EXIT_CODE if replay.status == "different" else 0)


@app.command("erase")
def erase_decisions(
    decision_id: OptionalDecisionId = None,
    subject: Subject = None,
    log: LogLocation = DEFAULT_LOG_PATH,
) -> None:
    """Erase the personal data of decisions. This cannot be undone."""
    _check_id_or_subject(decision_id, subject)
    with softscore.open_log(log) as decision_log:
        if subject is None:
            erased_count = decision_log.erase_decision(str(decision_id))
        else:
            erased_count = decision_log.erase(subject)
    echo(f"Decisions erased: {erased_count:,}.")


@app.command("outcomes")
def post_outcomes(
    file: Annotated[
        Path, Argument(metavar="FILE", help="A table with the columns decision_id and outcome.")
    ],
    log: LogLocation = DEFAULT_LOG_PATH,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Post loans' outcomes: defaulted, repaid, running or not_funded."""
    from softscore.api.decision_log import post_outcomes_from_file
    from softscore.data.readers.cell_parsing import ParseOptions

    parse_options = ParseOptions.parse_config({"encoding": encoding}, "Options")
    with softscore.open_log(log) as decision_log:
        posted_count = post_outcomes_from_file(decision_log, file, parse_options)
    echo(f"Outcomes posted: {posted_count:,}.")


@app.command("export")
def export_tape(
    out: options.OutputTable,
    model: Annotated[
        str | None,
        Option(metavar="ID", help="The model's id, if the log has decisions of several models."),
    ] = None,
    log: LogLocation = DEFAULT_LOG_PATH,
) -> None:
    """Write one model's decisions, inputs and outcomes as a tape."""
    from softscore.api.decision_log import export_logged_tape

    with softscore.open_log(log) as decision_log:
        row_count = export_logged_tape(decision_log, model, out)
    echo(f"Decisions written to {out}: {row_count:,}.")


@app.command("challengers")
def show_challengers(log: LogLocation = DEFAULT_LOG_PATH) -> None:
    """Compare each challenger with the champion, as JSON."""
    from softscore.api.decision_log import compare_challengers

    with softscore.open_log(log) as decision_log:
        _print_json(compare_challengers(decision_log))


def _print_json(content: Any) -> None:
    echo(json.dumps(content, indent=1, default=lambda record: record.model_dump()))


def _check_id_or_subject(decision_id: str | None, subject: str | None) -> None:
    if (decision_id is None) == (subject is None):
        raise SoftscoreError("Give a decision's id, or --subject.")
