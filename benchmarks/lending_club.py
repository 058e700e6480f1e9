"""Accuracy and speed beside other tools, trained before August 2011 and tested from then on."""

import tempfile
from pathlib import Path

import pandas as pd
import peers
from catboost import CatBoostClassifier
from tapes import LENDING_CLUB, get_data_path
from timing import measure_best_seconds, measure_command, print_row, time_call

import softscore
from softscore.metrics.ranking import compare_aucs, compute_auc
from softscore.reporting.formatting import format_estimate

SINGLE_APPLICATION_COUNT = 200
PEERS = {
    "optbinning": peers.fit_optbinning,
    "TF-IDF and logistic regression": peers.fit_tfidf_logistic,
    "CatBoost": peers.fit_catboost,
}


def compare_scoring_speed(
    model: softscore.Model,
    raw_rows: pd.DataFrame,
    catboost: CatBoostClassifier,
    cleaned_rows: pd.DataFrame,
) -> None:
    """Print scoring times. softscore starts from `raw_rows`, and CatBoost from `cleaned_rows`."""
    applications = raw_rows.head(SINGLE_APPLICATION_COUNT).to_dict("records")
    single_rows = [cleaned_rows.iloc[[index]] for index in range(SINGLE_APPLICATION_COUNT)]
    workloads = {
        "A batch with reasons": (
            lambda: model.score(raw_rows),
            lambda: peers.predict_catboost_with_shap(catboost, cleaned_rows),
        ),
        "A batch without reasons": (
            lambda: model.score(raw_rows, reasons=False),
            lambda: catboost.predict_proba(cleaned_rows),
        ),
        "One application with reasons": (
            lambda: [model.score_one(application) for application in applications],
            lambda: [peers.predict_catboost_with_shap(catboost, row) for row in single_rows],
        ),
    }
    for name, functions in workloads.items():
        durations = [measure_best_seconds(function, 5) for function in functions]
        if name.startswith("One"):
            cells = [f"{1000 * seconds / len(applications):.2f} ms" for seconds in durations]
        else:
            cells = [f"{len(raw_rows) / seconds:,.0f} rows/s" for seconds in durations]
        print_row(name, *cells, f"{durations[1] / durations[0]:.1f}x")


def main(directory: Path) -> None:
    tape_path = get_data_path(LENDING_CLUB)
    tape = pd.read_csv(tape_path, low_memory=False)
    is_training = (pd.to_datetime(tape["issue_d"], format="%b-%Y") < "2011-08-01").to_numpy()
    labels = tape["loan_status"].str.contains("Charged Off").to_numpy().astype(int)
    test_labels = labels[~is_training]
    cleaned_tape = peers.clean_tape(tape)

    tape[is_training].to_csv(directory / "early.csv", index=False)
    # The first command also compiles the Numba functions, so the second is timed without that.
    measure_command("train", directory / "early.csv", "--out", directory / "early")
    training_usage = measure_command("train", tape_path, "--out", directory / "whole")
    model = softscore.load(directory / "early")
    pds = model.score(tape[~is_training])["pd"].to_numpy()

    print(f"{len(test_labels):,} test loans, default rate {test_labels.mean():.2%}\n")
    print_row("Model", "AUC", "softscore's AUC less this AUC", "Mean PD", "Training")
    auc = compute_auc(test_labels, pds).value
    print_row("softscore", f"{auc:.4f}", "", f"{pds.mean():.2%}", training_usage)
    peer_fits = {}
    for name, fit_peer in PEERS.items():
        peer_fits[name] = time_call(fit_peer, cleaned_tape[is_training], labels[is_training])
        peer_model, fit_seconds = peer_fits[name]
        peer_pds = peer_model.predict_proba(cleaned_tape[~is_training])[:, 1]
        print_row(
            name,
            f"{compute_auc(test_labels, peer_pds).value:.4f}",
            format_estimate(compare_aucs(test_labels, pds, peer_pds).gain, "+.4f"),
            f"{peer_pds.mean():.2%}",
            f"{fit_seconds:.1f} s",
        )

    catboost, catboost_seconds = peer_fits["CatBoost"]
    print()
    print_row("Work", "softscore", "CatBoost", "Speed-up")
    speed_up = catboost_seconds / training_usage.seconds
    print_row("Training", training_usage, f"{catboost_seconds:.0f} s", f"{speed_up:.1f}x")
    compare_scoring_speed(model, tape[~is_training], catboost, cleaned_tape[~is_training])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
