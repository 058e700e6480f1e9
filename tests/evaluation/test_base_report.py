"""Reports convert to and from the keys of `metrics.json` without loss."""

import json
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import ValidationError

from softscore.evaluation.base_report import BaseReport, CompositeReport, json_key
from softscore.evaluation.model_report import TrainingReport

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"


class Counts(BaseReport):
    loan_count: Annotated[int, json_key("loans")]
    labels: list[str]
    added_later: str = "default"


class Summary(CompositeReport):
    inline_sections = ("counts",)

    counts: Counts
    nested_counts: Annotated[Counts, json_key("nested")]


def read_stored_metrics(name):
    return json.loads((STORED_DIRECTORY / name / "model" / "metrics.json").read_text())


def test_to_dict_uses_json_keys_and_flattens_inline_sections():
    summary = Summary(
        counts=Counts(loan_count=1, labels=["a"], added_later="set"),
        nested_counts=Counts(loan_count=2, labels=[]),
    )
    expected = {
        "loans": 1,
        "labels": ["a"],
        "added_later": "set",
        "nested": {"loans": 2, "labels": []},
    }
    assert summary.to_dict() == expected
    assert Summary.from_dict(expected) == summary


def test_report_is_frozen_and_independent_of_its_dict():
    counts = Counts(loan_count=1, labels=["a"])
    counts.to_dict()["labels"].append("b")
    assert counts.labels == ["a"]
    with pytest.raises(ValidationError, match="frozen"):
        counts.loan_count = 2


def test_training_report_round_trips_the_metrics_of_a_new_model(model):
    assert json.loads(json.dumps(model.metrics)) == model.metrics
    assert TrainingReport.from_dict(model.metrics).to_dict() == model.metrics


def test_training_report_round_trips_stored_metrics():
    metrics = read_stored_metrics("format-6")
    assert TrainingReport.from_dict(metrics).to_dict() == metrics


@pytest.mark.parametrize(
    "name", ["format-2", "format-3", "bureau-format-3", "network-format-4", "format-5"]
)
def test_training_report_reads_older_formats(name):
    metrics = read_stored_metrics(name)
    report = TrainingReport.from_dict(metrics)
    auc = report.holdout.performance.auc
    assert auc.value == metrics["auc"]
    assert [auc.low, auc.high] == metrics["intervals"]["auc"]
    assert report.to_dict().keys() == metrics.keys()
    assert report.to_dict()["signals"] == metrics["signals"]
