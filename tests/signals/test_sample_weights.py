"""Each signal learns an association that only the sampling weights create."""

import numpy as np
import polars as pl
import pytest

from softscore.data.dataset.target import Target
from softscore.data.tape.loans import FieldSpec, Loans
from softscore.features.neural.class_balance import balance_classes
from softscore.model.ensemble.forward_selection import TrainingSample, fit_ensemble, prepare_signals
from softscore.model.recipe import load_recipe

LOAN_COUNT = 1200
FILLER_WORDS = ["car", "roof", "boat", "desk", "fence", "truck", "sofa", "oven", "door", "tools"]


@pytest.mark.parametrize(
    "signal",
    [
        {"kind": "splines", "slope_prior": 0.5},
        {"kind": "trees", "rounds": 60, "min_child_weight": 1},
        {"kind": "similarity", "neighbours": 40, "features": ["neighbour_rate"]},
        {"kind": "ngrams"},
        {"kind": "themes"},
        {"kind": "style", "measures": ["length"]},
        pytest.param({"kind": "vectors", "dimensions": 8}, marks=pytest.mark.integration),
        pytest.param(
            {"kind": "network", "epochs": 8, "patience": 0, "learning_rate": 0.01},
            marks=pytest.mark.integration,
        ),
    ],
    ids=lambda signal: signal["kind"],
)
def test_signal_learns_population_default_rates(signal):
    rng = np.random.default_rng(0)
    rows = np.arange(LOAN_COUNT)
    labels = rows % 2
    is_risky = rows // 2 % 2 == 1
    # Half of each group's rows are defaults, but the population's rates are 50% and 10%.
    weights = np.where(~is_risky & (labels == 0), 9.0, 1.0)
    texts = np.where(
        is_risky,
        "i am desperate and behind on bills and need the money urgently please help",
        "we have a steady salary and savings",
    )
    suffixes = rng.choice(FILLER_WORDS, (LOAN_COUNT, 4))
    texts = [" ".join([text, *suffix]) for text, suffix in zip(texts, suffixes, strict=True)]
    values = (is_risky + rng.uniform(0, 0.5, LOAN_COUNT))[:, None].astype(np.float32)
    loans = Loans((FieldSpec(key="x", name="x", kind="number"),), values, {"t": pl.Series(texts)})
    recipe = load_recipe({"folds": 2, "signals": [signal], "safeguards": {"text_cap": False}})
    sample = TrainingSample(rows, Target(labels, weights), rows)
    fit_result = fit_ensemble(recipe, prepare_signals(recipe, loans), loans, sample)

    # An unweighted signal would be noise, which the meta-learner could still rescale.
    signal_log_odds = fit_result.signal_log_odds[:, 0]
    assert signal_log_odds[is_risky].mean() - signal_log_odds[~is_risky].mean() > 0.7
    pd = 1 / (1 + np.exp(-fit_result.out_of_fold_log_odds))
    assert np.average(pd, weights=weights) == pytest.approx(1 / 6, abs=0.01)


def test_class_weights_balance_population():
    labels = np.array([1.0, 1.0, 0.0, 0.0])
    weights = np.array([1.0, 2.0, 6.0, 12.0])
    balanced, _ = balance_classes(labels, weights, np.zeros(4, dtype=bool), "weights", 0, weights)
    assert balanced == pytest.approx([3.5, 7, 3.5, 7])
