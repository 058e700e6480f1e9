import logging

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from softscore import SoftscoreError
from softscore.model.recipe import load_recipe
from softscore.signals.boosting_deep import SEARCH_RANGES
from softscore.tuning.genetic_search import GeneticSearch
from softscore.tuning.search_space import HyperparameterSearch, ParameterRange, get_best_trial
from softscore.tuning.trial_cache import TrialCache

pytestmark = pytest.mark.usefixtures("empty_cache")

RANGES = {"x": ParameterRange(low=-5.0, high=5.0), "y": ParameterRange(low=0, high=20)}


def evaluate_paraboloid(params):
    return {"score": -((params["x"] - 1) ** 2) - (params["y"] - 7) ** 2}


def run_grid_search(trial_cache):
    search = HyperparameterSearch(trials=9, space={"x": (0, 1, 2), "y": (5, 6, 7)})
    return search.run_trials(trial_cache, seed=0)


def run_optuna_search(trial_cache):
    search = HyperparameterSearch(method="optuna", trials=14, space=RANGES)
    return search.run_trials(trial_cache, seed=0)


def run_genetic_search(trial_cache):
    return GeneticSearch(population=4).run_trials(RANGES, trial_cache, seed=0)


@pytest.mark.parametrize(
    "run_search",
    [
        run_grid_search,
        pytest.param(run_optuna_search, marks=pytest.mark.integration),
        run_genetic_search,
    ],
)
def test_interrupted_search_resumes_without_repeating_trials(run_search, empty_cache):
    evaluated_params = []

    def record_trial(params, max_trials=np.inf):
        if len(evaluated_params) >= max_trials:
            raise KeyboardInterrupt
        evaluated_params.append(str(params))
        return evaluate_paraboloid(params)

    with pytest.raises(KeyboardInterrupt):
        run_search(TrialCache(lambda params: record_trial(params, max_trials=5), "data"))
    with next(empty_cache.rglob("*.jsonl")).open("a") as file:
        file.write('["truncated li')
    resumed_trials = run_search(TrialCache(record_trial, "data"))
    assert resumed_trials == run_search(TrialCache(evaluate_paraboloid, "other data"))
    assert 5 < len(evaluated_params) == len(set(evaluated_params))


@pytest.mark.integration
def test_optuna_search_restores_log_level():
    import optuna

    optuna.logging.set_verbosity(logging.INFO)
    run_optuna_search(TrialCache(evaluate_paraboloid))
    assert optuna.logging.get_verbosity() == logging.INFO


def test_bert_score_grid_has_126_distinct_heads():
    signal = load_recipe("bert-score").signals[0]
    search = signal.search.model_copy(update={"trials": 1000})
    trials = search.run_trials(TrialCache(lambda _: {"score": 0}), seed=0)
    assert len({signal.with_params(trial.params) for trial in trials}) == len(trials) == 126


def test_genetic_search_approaches_optimum():
    search = GeneticSearch(population=20, generations=15)
    trials = search.run_trials(RANGES, TrialCache(evaluate_paraboloid), seed=0)
    initial_score = get_best_trial(trials[:20]).metrics["score"]
    final_score = get_best_trial(trials).metrics["score"]
    assert len(trials) == 320
    assert final_score > max(initial_score, -0.02)


def test_breed_children_uses_published_rates():
    rng = np.random.default_rng(0)
    parent_count = 4000
    # Each parent's genes equal its fitness, which is at least 1. A mutated gene is below 1.
    fitness = np.arange(1.0, parent_count + 1)
    parents = np.repeat(fitness[:, None], 10, axis=1)

    children = GeneticSearch(mutation=0).breed_children(parents, fitness, rng)
    mutated_children = GeneticSearch().breed_children(parents, fitness, rng)

    crossover_point_counts = (np.diff(children) != 0).sum(axis=1)
    assert crossover_point_counts.max() == 2
    assert np.mean(crossover_point_counts > 0) == pytest.approx(0.8, abs=0.03)
    # The mean of the larger of two uniform draws is 2/3.
    assert children.mean() / parent_count == pytest.approx(2 / 3, abs=0.02)
    assert np.mean(mutated_children < 1) == pytest.approx(0.2, abs=0.01)


@given(st.sampled_from(list(SEARCH_RANGES.values())), st.floats(0, 0.999999))
def test_interpolate_value_stays_in_range(parameter_range, fraction):
    value = parameter_range.interpolate_value(fraction)
    assert parameter_range.low <= value <= parameter_range.high
    assert isinstance(value, type(parameter_range.low))


@pytest.mark.parametrize(
    ("space", "expected_message"),
    [
        ({"learning_rat": [0.1]}, "learning_rat: no such setting"),
        ({"dropout": [0.1, 2]}, "dropout: Input should be less than 1"),
        ({"max_tokens": [8]}, "can't change max_tokens"),
        ({"dropout": {"low": 0.0, "high": 0.5}}, 'use method = "optuna"'),
    ],
)
def test_invalid_space_is_rejected_when_recipe_loads(space, expected_message):
    with pytest.raises(SoftscoreError, match=expected_message):
        load_recipe({"signals": [{"kind": "network", "search": {"space": space}}]})
