"""Times each command once, from a cold start, in the working directory."""

import json
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
import uvloop
from tapes import write_lending_club_tapes, write_simulated_tape
from timing import ResourceUsage, generate_load, measure_command, run_server

import softscore

SMALL_ENCODER = ["--encoder", "google/bert_uncased_L-2_H-128_A-2"]
MINIMAL_STUDY = [*SMALL_ENCODER, "--epochs", 1, "--trials", 1, "--candidates", 4, "--out", "study"]
LOG_OPTION = ["--log", "log.db"]


class CommandBenchmark:
    """The commands on tapes of one size. Their inputs are created on first use, and not timed."""

    def __init__(self, tape_directory: Path, size: str) -> None:
        self._tape_directory = tape_directory
        self._size = size
        self._training_tape, self._new_tape = write_lending_club_tapes(tape_directory, size)
        self._argument_factories = self._make_argument_factories()

    @property
    def command_names(self) -> list[str]:
        return list(self._argument_factories)

    def measure(self, command_name: str) -> ResourceUsage:
        arguments = [*command_name.split(), *self._argument_factories[command_name]()]
        if command_name == "serve":
            return measure_startup(*arguments)
        return measure_command(*arguments)

    def _make_argument_factories(self) -> dict[str, Callable[[], list[object]]]:
        tape = self._training_tape
        recipes = ["--recipe", "default", "--recipe", "fields"]
        return {
            "train": lambda: [tape, "--out", "default"],
            "score": lambda: self._get_new_loan_arguments("scores.csv"),
            "score --no-reasons": lambda: self._get_new_loan_arguments("scores.csv"),
            "score --money": lambda: self._get_new_loan_arguments("scores.csv"),
            "notices": lambda: self._get_new_loan_arguments("notices"),
            "validate": lambda: self._get_new_loan_arguments("validate"),
            "monitor": lambda: self._get_new_loan_arguments("monitor"),
            "themes": lambda: self._get_new_loan_arguments("themes"),
            "words": lambda: self._get_new_loan_arguments("words"),
            "explain": lambda: [self._train_once(), tape, "--out", "explain"],
            "fairness": lambda: [self._simulated_paths[0], "--trait", "gender", "--out", "search"],
            "compare": lambda: [tape, *recipes, "--out", "compare"],
            "document": lambda: [self._train_once(), "--out", "document"],
            "wording": lambda: [self._train_once(), "--out", "wording.toml"],
            "register": lambda: [self._train_once(), "--name", "timed", "--commit", "none"],
            "stories": lambda: [self._simulated_paths[1], "--out", "stories.csv"],
            "log show": lambda: self._get_log_arguments("--subject", "0"),
            "log replay": lambda: self._get_log_arguments(self._logged_decision_id),
            "log outcomes": lambda: self._get_log_arguments("outcomes.csv"),
            "log challengers": self._get_log_arguments,
            "log export": lambda: self._get_log_arguments("--out", "log.csv"),
            "log erase": lambda: self._get_log_arguments("--subject", "0"),
            "spark score": lambda: [self._train_once(), self._new_parquet, "--out", "spark-scores"],
            "spark train": lambda: [convert_to_parquet(tape), "--out", "spark-model"],
            "spark embed --text desc": lambda: [self._new_parquet, *SMALL_ENCODER, "--out", "vec"],
            "study networks": lambda: ["--data", tape, "--out", "study"],
            "study credit-story": self._get_credit_story_arguments,
            "study bert-score": lambda: ["--data", tape, *MINIMAL_STUDY],
            "study fusion": lambda: ["--data", tape, *MINIMAL_STUDY],
            "study text-ladder": lambda: ["--data", tape, *MINIMAL_STUDY],
            "serve": lambda: self._get_log_arguments(self._train_once()),
        }

    def _train_once(self, recipe_name: str = "default") -> str:
        """Return the directory of a model of that recipe, and train it if it doesn't exist."""
        if not Path(recipe_name).exists():
            measure_command(
                "train", self._training_tape, "--recipe", recipe_name, "--out", recipe_name
            )
        return recipe_name

    def _get_new_loan_arguments(self, output_name: str) -> list[object]:
        return [self._train_once(), self._new_tape, "--out", output_name]

    def _get_log_arguments(self, *arguments: object) -> list[object]:
        assert self._logged_decision_id  # Reading it fills the log.
        return [*arguments, *LOG_OPTION]

    def _get_credit_story_arguments(self) -> list[object]:
        tape_path, records_path = self._simulated_paths
        return ["--data", tape_path, "--records", records_path, *MINIMAL_STUDY]

    @property
    def _simulated_paths(self) -> tuple[Path, Path]:
        return write_simulated_tape(self._tape_directory, self._size)

    @cached_property
    def _new_parquet(self) -> Path:
        return convert_to_parquet(self._new_tape)

    @cached_property
    def _logged_decision_id(self) -> str:
        return fill_decision_log(self._train_once(), self._train_once("scorecard"), self._new_tape)


def measure_startup(*arguments: object, ready_path: str = "/ready") -> ResourceUsage:
    """Return the time until a softscore server is ready, and its memory at that moment."""
    start_time = time.perf_counter()
    with run_server("-m", "softscore", *arguments, "--port", ready_path=ready_path) as (_, process):
        return ResourceUsage(time.perf_counter() - start_time, process.memory_info().rss / 1e9)


def convert_to_parquet(csv_path: Path) -> Path:
    parquet_path = csv_path.with_suffix(".parquet")
    pl.read_csv(csv_path, infer_schema=False).write_parquet(parquet_path)
    return parquet_path


def fill_decision_log(champion_directory: str, challenger_directory: str, tape_path: Path) -> str:
    """Log a decision for each loan through the service, and write simulated outcomes.

    Returns:
        The id of one decision.
    """
    columns = softscore.load(champion_directory).used_columns
    applications = pl.read_csv(tape_path, infer_schema=False, columns=columns)
    bodies = [
        json.dumps({"application": application, "subject": str(index)}).encode()
        for index, application in enumerate(applications.iter_rows(named=True))
    ]
    serve_arguments = ["serve", champion_directory, "--challenger", challenger_directory]
    with run_server("-m", "softscore", *serve_arguments, *LOG_OPTION, "--port") as (port, _):
        uvloop.run(generate_load(port, bodies, 64, len(bodies)))
    measure_command("log", "export", *LOG_OPTION, "--out", "ids.parquet")
    ids = pl.read_parquet("ids.parquet").select(decision_id="log_decision_id")
    outcomes = np.random.default_rng(0).choice(["defaulted", "repaid"], len(ids), p=[0.15, 0.85])
    ids.with_columns(outcome=outcomes).write_csv("outcomes.csv")
    return str(ids["decision_id"][-1])
