"""The commands that analyse a model or a recipe. Each writes a report of its own."""

from typing import Annotated

from typer import Exit, Option, Typer

import softscore
from softscore.cli import options

app = Typer()
DRIFT_EXIT_CODE = 3


@app.command("monitor")
@options.add_option_groups(options.PARSE_OPTIONS)
def monitor_drift(
    keywords: options.Keywords,
    model: options.ModelDirectory,
    tapes: options.TapesOrLog,
    out: options.ReportDirectory,
    threshold: Annotated[
        float,
        Option(metavar="INDEX", help="The population stability index that raises an alarm."),
    ] = 0.1,
    records: options.RecordFiles = None,
) -> None:
    """Detect drift in new applications.

    The applications need no outcomes. The exit code is 3 if a variable has drifted.

    \b
    softscore monitor model applications.csv --out monitoring
    """
    from softscore.cli import console, report_summaries

    with console.show_progress() as progress:
        progress.start_step("Comparing with the training distribution")
        metrics = softscore.monitor(
            model, tapes, out, threshold=threshold, records=records, **keywords
        )
    report_summaries.print_drift_report(metrics)
    console.print_report_path(out)
    raise Exit(DRIFT_EXIT_CODE if metrics["alarms"] else 0)


@app.command("fairness")
@options.add_option_groups(options.TRAINING_OPTIONS)
def search_fairness(
    keywords: options.Keywords,
    tapes: options.Tapes,
    out: options.ReportDirectory,
    recipe: options.RecipeName = "default",
    trait: Annotated[
        str | None,
        options.make_column_option(
            "The protected column. By default, it is the one with the largest disparity."
        ),
    ] = None,
    group: Annotated[
        str | None, Option(metavar="NAME", help="The protected group, as the report names it.")
    ] = None,
    approval_rate: Annotated[
        float, Option(metavar="SHARE", help="The approval rate at which disparity is measured.")
    ] = 0.7,
    max_cost: Annotated[
        float, Option(metavar="AUC", help="The largest acceptable loss of AUC.")
    ] = 0.01,
) -> None:
    """Search for a less discriminatory recipe.

    The search fits up to about twenty models, and writes the selected one's recipe.toml.

    \b
    softscore fairness loans.csv --trait age --out search
    """
    from softscore.cli import console, report_summaries

    with console.show_progress() as progress:
        metrics = softscore.search_fairness(
            tapes,
            recipe,
            out,
            trait=trait,
            group=group,
            approval_rate=approval_rate,
            max_cost=max_cost,
            progress=progress,
            **keywords,
        )
    report_summaries.print_fairness_search(metrics)
    console.print_line(f"Recipe: {out / 'recipe.toml'}")
    console.print_report_path(out)


@app.command("explain")
@options.add_option_groups(options.OUTCOME_OPTIONS, options.PARSE_OPTIONS)
def compare_explainers(
    keywords: options.Keywords,
    model: options.ModelDirectory,
    tapes: options.Tapes,
    out: options.ReportDirectory,
    rises: Annotated[
        list[str] | None,
        options.make_column_option("A field that is expected to raise the PD. Repeatable."),
    ] = None,
    falls: Annotated[
        list[str] | None,
        options.make_column_option("A field that is expected to lower the PD. Repeatable."),
    ] = None,
    loans: Annotated[
        int, Option(metavar="N", help="The number of loans to explain, from 20 to 2,000.")
    ] = 100,
    refits: Annotated[int, Option(metavar="N", help="The number of times to refit the model.")] = 3,
    records: options.RecordFiles = None,
) -> None:
    """Compare five methods of explaining a model.

    The tape needs outcomes, and it may be the training tape.

    \b
    softscore explain model loans.csv --rises inquiries --out explanations
    """
    from softscore.cli import console, report_summaries

    with console.show_progress() as progress:
        metrics = softscore.explain(
            model,
            tapes,
            out,
            rises=rises or (),
            falls=falls or (),
            loans=loans,
            refits=refits,
            records=records,
            progress=progress,
            **keywords,
        )
    report_summaries.print_explainer_comparison(metrics)
    console.print_report_path(out)


@app.command("themes")
@options.add_option_groups(options.PARSE_OPTIONS)
def show_themes(
    keywords: options.Keywords,
    model: options.ModelDirectory,
    tapes: options.Tapes,
    out: options.ReportDirectory,
) -> None:
    """Show each theme with examples from a tape.

    \b
    softscore themes model loans.csv --out themes
    """
    from softscore.cli import console

    softscore.themes(model, tapes, out, **keywords)
    console.print_report_path(out)


@app.command("document")
def document_model(model: options.ModelDirectory, out: options.ReportDirectory) -> None:
    """Write a model's documentation.

    \b
    softscore document model --out documentation
    """
    from softscore.cli import console

    softscore.document(model, out)
    console.print_report_path(out)


@app.command("words")
@options.add_option_groups(options.PARSE_OPTIONS)
def show_word_attributions(
    keywords: options.Keywords,
    model: options.ModelDirectory,
    tapes: options.Tapes,
    out: options.ReportDirectory,
    loans: Annotated[
        int, Option(metavar="N", help="The number of applications with a text to show.")
    ] = 20,
) -> None:
    """Show the effect of each word of a text on the PD.

    \b
    softscore words model applications.csv --out words
    """
    from softscore.cli import console

    with console.show_progress() as progress:
        softscore.words(model, tapes, out, loans=loans, progress=progress, **keywords)
    console.print_report_path(out)
