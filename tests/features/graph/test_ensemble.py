"""The graph ensemble: no label leakage, no dependence on order or batch, and alpha tuning."""

from dataclasses import replace

import numpy as np
import pytest

from softscore.data.dataset.splitting import assign_folds, assign_time_folds
from softscore.data.dataset.target import Target
from softscore.features.graph.ensemble import GraphEnsemble
from softscore.features.graph.options import GRAPH_FEATURES
from softscore.features.graph.threshold_tuning import compute_objective, cross_validate_alphas
from softscore.metrics.ranking import compute_auc
from softscore.signals import TrainingData
from softscore.signals.similarity import SimilaritySignal

SIGNALS = {
    "nearest": SimilaritySignal(neighbours=15, emphasis=1),
    "threshold": SimilaritySignal(graph="threshold", alpha=1, distance="gower"),
    "tree": SimilaritySignal(graph="tree", distance="euclidean"),
    "bagged": SimilaritySignal(networks=3, fields=2, bootstrap=True, distance="ahmad-dey"),
}
parametrize_signal = pytest.mark.parametrize("signal", SIGNALS.values(), ids=SIGNALS)


def prefit_signal(signal, loans, events, fold_ids):
    """Return the tuned signal, and each loan's out-of-fold features."""
    training_data = TrainingData.create_unweighted(np.arange(len(events)), Target(events), 0)
    tuned_signal, out_of_fold = signal.prefit(loans, replace(training_data, fold_ids=fold_ids))
    return tuned_signal, out_of_fold.features


@pytest.mark.integration
@parametrize_signal
@pytest.mark.parametrize("value_count", [3, 10_000], ids=["mostly ties", "no ties"])
def test_features_do_not_predict_on_noise_sorted_by_outcome(make_loans, signal, value_count):
    upper_bounds = [value_count, value_count, value_count, 4]
    loans = make_loans(np.random.default_rng(0).integers(upper_bounds, size=(3000, 4)), (3,))
    events = np.repeat([0, 1], [2000, 1000])
    fold_ids = assign_folds(events, np.arange(3000), 3, 0)
    _, features = prefit_signal(signal, loans, events, fold_ids)
    aucs = {
        name: compute_auc(events, values).value
        for name, values in zip(GRAPH_FEATURES, features.T, strict=True)
    }
    assert aucs == pytest.approx(dict.fromkeys(GRAPH_FEATURES, 0.5), abs=0.045)


@parametrize_signal
def test_features_do_not_depend_on_training_row_order(make_loans, gaussian_sample, signal):
    continuous_loans, events = gaussian_sample
    loans = make_loans(continuous_loans.values.round())

    def compute_features(train_rows):
        ensemble = GraphEnsemble.fit(loans, train_rows, events[train_rows], signal, 0)
        return ensemble.compute_features(ensemble.assign_bins(loans, np.arange(400, 460)))

    sorted_rows = np.argsort(events[:400], kind="stable")
    shuffled_rows = np.random.default_rng(0).permutation(400)
    assert (compute_features(sorted_rows) == compute_features(shuffled_rows)).all()


@parametrize_signal
def test_out_of_fold_features_ignore_outcomes_in_same_fold(gaussian_sample, signal):
    loans, events = gaussian_sample
    fold_ids = np.arange(len(events)) % 3
    flipped_events = events.copy()
    flipped_events[::30] = 1 - events[::30]  # All of these are in fold 0.
    _, features = prefit_signal(signal, loans, events, fold_ids)
    _, flipped_features = prefit_signal(signal, loans, flipped_events, fold_ids)
    assert (features[fold_ids == 0] == flipped_features[fold_ids == 0]).all()
    assert (features[fold_ids == 1] != flipped_features[fold_ids == 1]).any()


@parametrize_signal
def test_features_do_not_depend_on_batch(mixed_sample, signal):
    loans, events = mixed_sample
    ensemble = GraphEnsemble.fit(loans, np.arange(100), events[:100], signal, 0)
    bins = ensemble.assign_bins(loans, np.r_[100:120, 100:120])
    single_features = np.concatenate([ensemble.compute_features(row[None]) for row in bins])
    assert (single_features == ensemble.compute_features(bins)).all()
    assert np.isfinite(single_features).all()
    assert ensemble.compute_features(bins[:0]).shape == (0, signal.networks, len(GRAPH_FEATURES))


@parametrize_signal
def test_from_arrays_restores_arrays_and_features(mixed_sample, signal):
    loans, events = mixed_sample
    ensemble = GraphEnsemble.fit(loans, np.arange(100), events[:100], signal, 0)
    arrays = ensemble.to_arrays()
    restored = GraphEnsemble.from_arrays(signal, arrays | {"unrelated": np.zeros(1)})
    restored_arrays = restored.to_arrays()
    assert restored_arrays.keys() == arrays.keys()
    for key, expected in arrays.items():
        np.testing.assert_array_equal(restored_arrays[key], expected, err_msg=key, strict=True)
    bins = ensemble.assign_bins(loans, np.arange(100, 120))
    assert (restored.compute_features(bins) == ensemble.compute_features(bins)).all()


def test_assign_time_folds_keeps_group_in_one_fold():
    time_order = np.arange(100.0)
    group_ids = np.r_[0:99, 3]
    fold_ids = assign_time_folds(time_order, group_ids, 4, np.zeros_like(group_ids))
    assert fold_ids[99] == fold_ids[3] == 0
    assert (np.diff(fold_ids[:99]) >= 0).all()
    assert fold_ids.max() == 3


def test_assign_time_folds_falls_back_when_all_times_are_equal():
    group_ids = np.r_[0:99, 3]
    fallback_fold_ids = group_ids % 4
    fold_ids = assign_time_folds(np.zeros(100), group_ids, 4, fallback_fold_ids)
    assert (fold_ids == fallback_fold_ids).all()


@pytest.mark.parametrize("objective", ["centrality", "percolation", "clusters"])
def test_prefit_selects_alpha_with_best_objective(make_loans, gaussian_sample, objective):
    signal = SimilaritySignal(graph="threshold", alphas=(0.001, 5), objective=objective)
    gaussian_loans, events = gaussian_sample
    values = gaussian_loans.values.copy()
    values[events == 1] = 1.2 + 0.2 * values[events == 1]  # The defaults form a tight cluster.
    loans = make_loans(values)
    rows = np.arange(len(events))
    fold_ids = rows % 3
    objective_values = cross_validate_alphas(loans, rows, events, fold_ids, signal, 0)
    assert objective_values[5] > objective_values[0.001]
    tuned_signal, _ = prefit_signal(signal, loans, events, fold_ids)
    assert tuned_signal.alpha == 5


def test_cluster_objective_is_ratio_of_mean_odds():
    cluster_rates = np.array([[0.5], [0.75], [0.2], [0.2]])
    events = np.array([1, 1, 0, 0])
    assert compute_objective("clusters", cluster_rates, events) == pytest.approx((1 + 3) / 2 / 0.25)
