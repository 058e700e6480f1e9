"""The parts of the studies that need no neural model and no public tape."""

import numpy as np
import pytest
from statsmodels.stats.multitest import multipletests

import softscore
from softscore.data.dataset.target import Target
from softscore.metrics.confidence_intervals import Estimate
from softscore.metrics.ranking import AucDifference
from softscore.model.recipe import load_recipe
from softscore.studies.context import StudyBudget, check_study_sample, run_cached
from softscore.studies.fusion_protocol import FusionSplit
from softscore.studies.networks import adjust_p_values
from softscore.studies.results import StudyResults
from softscore.training.data_options import DataOptions
from softscore.training.dataset_builder import build_training_dataset
from softscore.training.labeled_cohort import read_cohort


def test_study_rejects_unknown_name():
    with pytest.raises(softscore.SoftscoreError, match='Choose "bert-score"'):
        softscore.study("bert", "loans.csv")


def test_networks_study_rejects_directory_without_public_tapes(tmp_path):
    with pytest.raises(softscore.SoftscoreError, match="contains none of"):
        softscore.study("networks", tmp_path)


def test_full_budget_matches_paper():
    budget = StudyBudget(full=True)
    assert budget.genetic_search.population == 150
    assert budget.genetic_search.generations == 20
    assert budget.get_trial_count(126) == 126


def test_check_study_sample_reports_both_class_counts():
    events = np.repeat([1, 0], [49, 1200])
    with pytest.raises(
        softscore.SoftscoreError, match="with a text, but the tape has 49 and 1,200"
    ):
        check_study_sample(events, "a text")


def test_run_cached_computes_once_for_each_key(empty_cache):
    first_values = run_cached(lambda: {"scores": np.array([0.5, 1.0]), "seconds": 2.0}, "first")
    cached_values = run_cached(lambda: pytest.fail("The result should be cached."), "first")
    assert cached_values["scores"].tolist() == first_values["scores"].tolist() == [0.5, 1.0]
    assert cached_values["seconds"] == 2.0
    assert run_cached(lambda: {"seconds": 3.0}, "second") == {"seconds": 3.0}


def test_to_metrics_fills_shared_layout_and_drops_empty_columns():
    rows = {"Referrals": [np.float64(0.6), Estimate(0.01, -0.02, 0.04), float("nan"), None]}
    metrics = StudyResults([], [], {"methods: Kiva": rows}).to_metrics("networks")
    table = metrics["tables"]["methods: Kiva"]
    expected_cells = {"Logistic": 0.6, "Its gain": {"value": 0.01, "low": -0.02, "high": 0.04}}
    assert list(metrics["tables"]) == ["methods: Kiva"]
    assert table["title"] == "Kiva: every method"
    assert table["columns"] == list(expected_cells)
    assert table["rows"] == {"Referrals": {"ours": expected_cells, "paper": {}}}


def test_fusion_split_has_paper_sizes_and_is_stratified():
    events = (np.arange(44_902) % 7 == 0).astype(int)
    split = FusionSplit.from_target(Target(events), np.arange(len(events)))
    samples = (split.train_rows, split.validation_rows, split.test_rows)
    assert [len(rows) for rows in samples] == pytest.approx([20_000, 10_000, 14_902], abs=1)
    assert len(np.unique(np.concatenate(samples))) == len(events)
    assert [events[rows].mean() for rows in samples] == pytest.approx([1 / 7] * 3, abs=1e-3)


@pytest.mark.integration
def test_credit_story_split_holds_out_newest_tenth(tape):
    from softscore.studies.credit_story_models import CreditStorySplit

    recipe = load_recipe("fields")
    data_options = DataOptions.from_kwargs({})
    cohort = read_cohort(tape.drop("description"), data_options, recipe)
    dataset = build_training_dataset(cohort, recipe)
    split = CreditStorySplit.from_dataset(dataset)
    sample_sizes = [len(rows) for rows in split.rows_by_sample.values()]
    assert sample_sizes == pytest.approx([3600, 1200, 600, 600], abs=10)
    days = dataset.loans.decision_days
    earlier_rows = np.r_[split.train_rows, split.validation_rows, split.holdout_rows]
    assert days[earlier_rows].max() < days[split.out_of_time_rows].min()


def test_adjust_p_values_matches_statsmodels_holm():
    p_values = [0.04, 0.001, 0.3, 0.012, 0.011]
    tests = {str(index): AucDifference(None, p_value) for index, p_value in enumerate(p_values)}
    _, expected, _, _ = multipletests(p_values, method="holm")
    assert [test.p_value for test in adjust_p_values(tests).values()] == pytest.approx(expected)
