"""Themes, gaming, explanations, returns and the fairness search, on the public tapes.

Name `text`, `returns` or `fairness` to run only that part.
"""

from functools import partial

import polars as pl
from tapes import LENDING_CLUB, get_data_path, read_lending_club
from timing import print_row, run_selected, time_call

import softscore
from softscore.metrics.confidence_intervals import Estimate
from softscore.reporting.formatting import format_estimate

BONDORA = "bondora/prepared.feather"
RANDOM_SPLIT = {"split": {"method": "folds"}}
FAIRNESS_SEARCHES = (
    ("Bondora, age, random third", BONDORA, "age", RANDOM_SPLIT),
    ("The same, with seed 1", BONDORA, "age", RANDOM_SPLIT | {"seed": 1}),
    ("Bondora, age, newest quarter", BONDORA, "age", {}),
    ("Bondora, gender, newest quarter", BONDORA, "gender", {}),
    ("Kiva, gender, random third", "kiva/kiva.csv", "gender", {}),
)
REPORTED_APPROVAL_RATES = ("50%", "80%")


def format_metric(estimate: dict[str, float], format_spec: str) -> str:
    return format_estimate(Estimate(**estimate), format_spec)


def benchmark_text() -> None:
    tape_path = get_data_path(LENDING_CLUB)
    theme_metrics = softscore.train(tape_path, "themes").metrics
    difference = format_metric(theme_metrics["challengers"]["default"]["gain"], "+.4f")
    print(f"Themes: AUC {theme_metrics['auc']:.4f}, {difference} against the default")
    model = softscore.train(tape_path)
    print(f"Default: AUC {model.metrics['auc']:.4f}; gaming {model.metrics['stress']['gaming']}\n")
    print(f"Referrals: {model.metrics['decisions']['referrals']}\n")
    print_row("Method", "ms a loan", "With the exact method", "After a refit", "With the nearest")
    for name, method in softscore.explain(model, tape_path)["methods"].items():
        agreements = (method["against"]["Exact"], method["refits"], method["neighbours"])
        similarities = [f"{agreement['similarity']['value']:.2f}" for agreement in agreements]
        print_row(name, f"{method['milliseconds']:.2f}", *similarities)


def benchmark_returns() -> None:
    loans = read_lending_club()
    is_test = pl.col("issue_d").str.ends_with("2011")
    model = softscore.train(loans.filter(~is_test))
    backtest = softscore.validate(model, loans.filter(is_test))["backtest"]
    print(f"\n{backtest['loans']:,} loans of 2011; losses {backtest['losses']}")
    print_row("Approval rate", "Ranked by", "Default rate", "Return", "Difference from PD")
    for name, curve in backtest["curves"].items():
        for point in curve:
            approval_rate = f"{point['approval_rate']:.0%}"
            if approval_rate in REPORTED_APPROVAL_RATES:
                print_row(
                    approval_rate,
                    name,
                    f"{point['bad_rate']:.1%}",
                    format_metric(point["return"], ".2%"),
                    format_metric(point["over_pd"], "+.2%"),
                )


def benchmark_fairness() -> None:
    print()
    print_row("Tape", "Group", "Before", "Selection", "After", "Loss of AUC", "Confirmed", "Time")
    for name, relative_path, trait, recipe in FAIRNESS_SEARCHES:
        search = partial(softscore.search_fairness, trait=trait)
        metrics, seconds = time_call(search, get_data_path(relative_path), recipe)
        baseline = metrics["log"][0]
        selected = next(candidate for candidate in metrics["log"] if candidate["chosen"])
        print_row(
            name,
            metrics["group"],
            format_metric(baseline["held_out"]["ratio"], ".2f"),
            selected["change"],
            format_metric(selected["held_out"]["ratio"], ".2f"),
            format_metric(metrics["auc_cost"], ".4f"),
            metrics["confirmed"],
            f"{seconds:.0f} s",
        )


if __name__ == "__main__":
    run_selected(
        {"text": benchmark_text, "returns": benchmark_returns, "fairness": benchmark_fairness}
    )
