"""Spark with two executor processes, beside one ordinary process, on the same two cores."""

import tempfile
from pathlib import Path

import polars as pl
from pyspark.sql import SparkSession
from tapes import read_lending_club
from timing import time_call

import softscore
from softscore import cluster
from softscore.cluster.session import write_parquet

RECIPE = {
    "challengers": [],
    "signals": [
        {"kind": "splines"},
        {"kind": "trees"},
        {"kind": "ngrams", "column": "desc", "unit": "characters", "sizes": [4, 5]},
        {"kind": "ngrams", "column": "desc"},
    ],
}


def compare_scoring(
    spark: SparkSession, model: softscore.Model, tape: pl.DataFrame, copy_count: int
) -> None:
    with tempfile.TemporaryDirectory() as directory:
        input_path = f"{directory}/rows.parquet"
        output_directory = f"{directory}/scores"
        rows = pl.concat([tape.select("id", *model.used_columns)] * copy_count)
        rows.write_parquet(input_path, row_group_size=20_000)

        def score_on_spark() -> None:
            applications = spark.read.parquet(input_path).repartition(4)
            write_parquet(cluster.score(model, applications), output_directory)

        _, spark_seconds = time_call(score_on_spark)
        _, local_seconds = time_call(model.score, input_path)
        paired = pl.read_parquet(f"{output_directory}/*.parquet").join(model.score(tape), "id")
    max_difference = (paired["pd"] - paired["pd_right"]).abs().max()
    print(
        f"{len(rows):,} rows: Spark {spark_seconds:.1f} s, one process {local_seconds:.1f} s; "
        f"the PDs differ by at most {max_difference:.0e}"
    )


def compare_training(tape_path: Path) -> None:
    for name, train in (("One process", softscore.train), ("MLlib", cluster.train)):
        model, seconds = time_call(train, tape_path, RECIPE)
        text_auc = model.metrics["text"]["alone_auc"]["value"]
        print(f"{name}: AUC {model.metrics['auc']:.4f}, text alone {text_auc:.4f}, {seconds:.0f} s")


def main(directory: Path) -> None:
    spark, startup_seconds = time_call(cluster.start, "local-cluster[2,1,3072]")
    print(f"Spark starts in {startup_seconds:.0f} s")
    tape = read_lending_club()
    model = softscore.train(tape)
    for copy_count in (1, 1, 30):  # The first job also starts the Python workers.
        compare_scoring(spark, model, tape, copy_count)
    tape.write_parquet(directory / "tape.parquet")
    compare_training(directory / "tape.parquet")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
