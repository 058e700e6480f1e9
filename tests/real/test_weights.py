"""Training on a public tape whose repaid loans are sampled."""

import polars as pl
import pytest

import softscore

pytestmark = pytest.mark.integration


def test_auto_loans_have_population_mean_pd(data_directory):
    path = data_directory / "auto-loans/accepts.csv"
    model = softscore.train(path, target="bad", weight="weight")
    metrics = model.metrics
    assert metrics["tape"]["weight_column"] == "weight"
    assert metrics["bad_rate"] == pytest.approx(0.051, abs=0.001)
    assert metrics["mean_pd"] == pytest.approx(0.051, abs=0.005)
    weights = pl.read_csv(path, columns=["weight"], infer_schema_length=None)["weight"]
    pds = model.score(path, reasons=False)["pd"]
    assert pds.dot(weights) / weights.sum() == pytest.approx(0.051, abs=0.005)
