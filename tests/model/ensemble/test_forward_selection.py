import numpy as np
import pytest
from fake_signals import LinearSignal, RowRecordingSignal

from softscore.data.dataset.target import Target
from softscore.data.tape.loans import FieldSpec, Loans
from softscore.model.ensemble.forward_selection import (
    PreparedSignal,
    TrainingSample,
    compute_recency_weights,
    fit_ensemble,
)
from softscore.model.recipe import load_recipe

ROWS = np.arange(1000)
LABELS = ROWS % 2
SAMPLE = TrainingSample(ROWS, Target(LABELS), group_ids=ROWS)


def test_fit_ensemble_selects_only_signals_that_lower_log_loss():
    values = np.random.default_rng(0).normal(size=(1000, 2)).astype(np.float32)
    values[:, 0] += LABELS
    fields = tuple(FieldSpec(key=key, name=key, kind="number") for key in ("predictive", "noise"))
    loans = Loans(fields, values, {})
    predictive_signal = LinearSignal(kind="predictive", coefficients=(1, 0))
    signals = [
        LinearSignal(kind="noise", coefficients=(0, 1)),
        predictive_signal,
        LinearSignal(kind="redundant", coefficients=(2, 0)),
    ]
    step_names = []

    result = fit_ensemble(
        load_recipe({"fusion": {"min_gain": 0.01}}),
        [PreparedSignal(signal, loans) for signal in signals],
        loans,
        SAMPLE,
        on_step=step_names.append,
    )

    assert step_names == ["noise", "predictive", "redundant"]
    assert [selection.is_selected for selection in result.selection_results] == [False, True, False]
    assert result.stacked_model.signals == (predictive_signal,)
    assert result.signal_log_odds == pytest.approx(values[:, :1])
    # Two unit normals that are 1 apart have a true log-odds of x - 0.5.
    assert result.out_of_fold_log_odds == pytest.approx(values[:, 0] - 0.5, abs=0.4)


@pytest.mark.parametrize(("is_predictive", "expected_row_counts"), [(False, []), (True, [1000])])
def test_fit_ensemble_fits_neural_signal_on_all_rows_only_if_selected(
    is_predictive, expected_row_counts
):
    predictions = np.random.default_rng(0).normal(size=1000) + LABELS
    fitted_row_counts = []

    class FakeNeuralSignal(RowRecordingSignal):
        is_neural = True

        def fit(self, prepared, training_data):
            fitted_row_counts.append(len(training_data.row_indices))
            return super().fit(prepared, training_data)

        def fit_predict(self, prepared, training_data, row_indices):
            return predictions[row_indices] if is_predictive else np.zeros(len(row_indices))

    loans = Loans((), np.empty((1000, 0)), {})
    candidates = [PreparedSignal(FakeNeuralSignal(), None)]
    cache = {}
    for _ in range(2):  # The second pass must take its fit from the cache.
        result = fit_ensemble(
            load_recipe("default"), candidates, loans, SAMPLE, cross_fit_cache=cache
        )
        fitted_arrays = result.stacked_model.fitted_arrays
        assert [len(arrays["training_rows"]) for arrays in fitted_arrays] == expected_row_counts
        assert fitted_row_counts == expected_row_counts


def test_compute_recency_weights_is_linear_in_rank_and_equal_for_ties():
    weights = compute_recency_weights(np.array([30.0, 10.0, 1000.0, 30.0]), oldest_weight=0.2)
    mid_ranks = np.array([4, 1, 7, 4]) / 8
    expected = 0.2 + 0.8 * mid_ranks
    assert weights == pytest.approx(expected / expected.mean())
