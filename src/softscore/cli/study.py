"""The command that repeats the papers' studies."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import softscore
from softscore.cli import options

app = Typer()


@app.command("study")
@options.add_option_groups(options.TRAINING_OPTIONS)
def run_study(
    keywords: options.Keywords,
    name: Annotated[
        str,
        Argument(metavar="NAME", help="bert-score, fusion, text-ladder, credit-story or networks."),
    ],
    data: Annotated[
        list[Path], Option(metavar="PATH", help="A tape, or a directory of tapes. Repeatable.")
    ],
    out: options.ReportDirectory,
    trials: Annotated[
        int | None,
        Option(
            metavar="N",
            help="The number of trials of each neural network, 3 by default. DistilBERT gets a "
            "third as many.",
        ),
    ] = None,
    candidates: Annotated[
        int | None,
        Option(metavar="N", help="The number of candidates in each genetic search, 48 by default."),
    ] = None,
    epochs: Annotated[
        int | None, Option(metavar="N", help="The maximum number of epochs for any network.")
    ] = None,
    full: Annotated[bool, Option("--full", help="Use the paper's own search budget.")] = False,
    encoder: Annotated[
        str | None,
        Option(metavar="NAME_OR_DIR", help="An encoder that replaces each of the study's own."),
    ] = None,
    dictionary: Annotated[
        Path | None,
        Option(metavar="FILE", help="The Loughran-McDonald dictionary, for text-ladder."),
    ] = None,
    glove: Annotated[
        Path | None, Option(metavar="FILE", help="GloVe word vectors, for text-ladder.")
    ] = None,
) -> None:
    """Repeat a paper's study, and compare the results.

    Finished fits are cached. Run the command again to resume, or to continue with a larger budget.

    \b
    softscore study text-ladder --data loans.csv --out ladder
    """
    from softscore.cli import console

    with console.show_progress() as progress:
        metrics = softscore.study(
            name,
            data,
            out,
            trials=trials,
            candidates=candidates,
            epochs=epochs,
            full=full,
            encoder=encoder,
            dictionary=dictionary,
            glove=glove,
            progress=progress,
            **keywords,
        )
    for finding in metrics["findings"]:
        console.print_line(finding)
    console.print_report_path(out)
