"""Time and memory on a tape of the size of Kaggle's full file, simulated by resampling."""

import tempfile
from pathlib import Path

from tapes import LENDING_CLUB, get_data_path, write_resampled_tape
from timing import measure_command, print_row

KAGGLE_ROW_COUNT = 2_260_000


def main(directory: Path) -> None:
    tape_path = directory / "tape.csv"
    model_directory = directory / "model"
    write_resampled_tape(tape_path, KAGGLE_ROW_COUNT, fill_empty_columns=True)
    measure_command("train", get_data_path(LENDING_CLUB), "--out", model_directory)
    print_row("`train`", measure_command("train", tape_path, "--out", directory / "large"))
    scores_path = directory / "scores.csv"
    print_row("`score`", measure_command("score", model_directory, tape_path, "--out", scores_path))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
