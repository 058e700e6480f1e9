"""Compares the default recipe's speed in this checkout with that in another checkout.

    git worktree add ../baseline 14444e9
    python benchmarks/regression.py ../baseline

A shared machine's speed drifts within a minute. Each checkout therefore has a worker process, the
two run each workload back to back, and the result is the median ratio of those pairs.
"""

import os
import statistics
import subprocess
import sys
from pathlib import Path

from tapes import LENDING_CLUB, get_data_path
from timing import print_row

PAIR_COUNTS = {"train": 2, "batch": 9, "batch without reasons": 9, "100 single applications": 15}
# It uses only the public API, so that it runs on any release. The first calls compile and warm up.
WORKER_SCRIPT = """
import sys, timeit
import polars as pl
import softscore

tape = pl.read_csv(sys.argv[1], infer_schema=False)
applications = tape.tail(100).to_dicts()
model = softscore.train(tape.gather_every(10))

def train():
    global model
    model = softscore.train(sys.argv[1])
    model.report

workloads = {
    "train": train,
    "batch": lambda: model.score(tape),
    "batch without reasons": lambda: model.score(tape, reasons=False),
    "100 single applications": lambda: [model.score_one(row) for row in applications],
}
print(len(model.report), flush=True)
for line in sys.stdin:
    print(timeit.timeit(workloads[line.strip()], number=1), flush=True)
"""


def start_worker(checkout: Path) -> subprocess.Popen[str]:
    """Start a worker that imports softscore from `checkout`, and wait until it is ready."""
    worker = subprocess.Popen(
        [sys.executable, "-c", WORKER_SCRIPT, get_data_path(LENDING_CLUB)],
        env=os.environ | {"PYTHONPATH": str(checkout / "src")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    worker.stdout.readline()
    return worker


def measure_seconds(worker: subprocess.Popen[str], workload_name: str) -> float:
    print(workload_name, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def main(baseline_checkout: Path) -> None:
    with (
        start_worker(baseline_checkout) as baseline_worker,
        start_worker(Path(__file__).parents[1]) as current_worker,
    ):
        print_row("Workload", "Baseline", "This checkout", "Median ratio of times")
        for name, pair_count in PAIR_COUNTS.items():
            pairs = [
                (measure_seconds(baseline_worker, name), measure_seconds(current_worker, name))
                for _ in range(pair_count)
            ]
            medians = [f"{statistics.median(times):.2f} s" for times in zip(*pairs, strict=True)]
            ratio = statistics.median(current / baseline for baseline, current in pairs)
            print_row(name, *medians, f"{ratio:.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
