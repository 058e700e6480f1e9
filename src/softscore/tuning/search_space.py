"""Hyperparameter search spaces, and the grid search and Optuna search over them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from softscore.tuning.trial_cache import Hyperparameters, TrialCache, TrialMetrics
from softscore.utils.config import ConfigModel


class ParameterRange(ConfigModel):
    """An inclusive range of values. They are integers if both ends are integers."""

    low: int | float
    """The smallest value."""
    high: int | float
    """The largest value."""
    log: bool = False
    """If true, values are sampled on a logarithmic scale, and `low` must be positive."""

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("low must not be above high, and must be above 0 for a log range")
        return self

    @property
    def is_integer(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def interpolate_value(self, fraction: float) -> int | float:
        """Map `fraction`, which is in [0, 1), to a value in the range."""
        upper_limit = self.high + 1 if self.is_integer else self.high
        if self.log:
            value = self.low * (upper_limit / self.low) ** fraction
        else:
            value = self.low + fraction * (upper_limit - self.low)
        return math.floor(value) if self.is_integer else float(value)


class TrialResult(NamedTuple):
    params: Hyperparameters
    metrics: TrialMetrics


def get_best_trial(trials: list[TrialResult]) -> TrialResult:
    """Return the first trial with the highest score."""
    return max(trials, key=lambda trial: trial.metrics["score"])


class HyperparameterSearch(ConfigModel):
    """A search over a signal's settings. Each trial is cached, so a rerun on the same loans resumes
    the search, also with a larger budget. The best settings are refitted on all training loans.
    """

    method: Literal["grid", "optuna"] = "grid"
    """`"grid"` tries combinations in a seeded random order, and `"optuna"` uses Optuna's TPE
    sampler.
    """
    trials: int = Field(default=6, ge=1)
    """The maximum number of trials."""
    by: Literal["loss", "auc"] = "loss"
    """The metric that selects the best trial, on the signal's holdout sample."""
    space: dict[str, tuple[Any, ...] | ParameterRange] = Field(min_length=1)
    """A list of choices for each setting. A choice may be a table of several settings. Optuna also
    accepts a range, such as `{ low = 1e-5, high = 1e-3, log = true }`.
    """

    @field_validator("space", mode="before")
    @classmethod
    def _check_axis_types(cls, space: Any) -> Any:
        """Report one error for an invalid axis. Pydantic would report one per union member."""
        if not isinstance(space, dict):
            return space
        for name, axis in space.items():
            if isinstance(axis, dict):
                ParameterRange.parse_config(axis, name)
            elif not isinstance(axis, list | tuple | ParameterRange):
                raise ValueError(f"give {name} a list of choices, such as [{axis!r}]")
        return space

    @model_validator(mode="after")
    def _check_axes_suit_method(self) -> Self:
        for name, axis in self.space.items():
            if not axis or (isinstance(axis, ParameterRange) and self.method == "grid"):
                raise ValueError(f'give {name} a list of choices, or use method = "optuna"')
        return self

    @property
    def grid_size(self) -> int:
        """The number of combinations of the listed choices."""
        return math.prod(len(axis) for axis in self.space.values() if isinstance(axis, tuple))

    def iter_boundary_params(self) -> Iterator[Hyperparameters]:
        """Yield each choice and each end of a range alone, to validate them before any trial."""
        for name, axis in self.space.items():
            values = (axis.low, axis.high) if isinstance(axis, ParameterRange) else axis
            for value in values:
                yield _to_params(name, value)

    def run_trials(self, trial_cache: TrialCache, seed: int) -> list[TrialResult]:
        """Evaluate up to `trials` sets of hyperparameters, and return them in the order tried."""
        if self.method == "grid":
            return self._run_grid_search(trial_cache, seed)
        with _silence_optuna():
            return self._run_optuna_search(trial_cache, seed)

    def _run_grid_search(self, trial_cache: TrialCache, seed: int) -> list[TrialResult]:
        # The order does not depend on `trials`, so a larger budget reuses a smaller one's trials.
        grid_indices = np.random.default_rng(seed).permutation(self.grid_size)[: self.trials]
        return [
            TrialResult(params, trial_cache.evaluate_params(params))
            for params in map(self._decode_grid_index, grid_indices.tolist())
        ]

    def _decode_grid_index(self, grid_index: int) -> Hyperparameters:
        params: Hyperparameters = {}
        for name, axis in self.space.items():
            assert isinstance(axis, tuple)
            grid_index, choice_index = divmod(grid_index, len(axis))
            params |= _to_params(name, axis[choice_index])
        return params

    def _run_optuna_search(self, trial_cache: TrialCache, seed: int) -> list[TrialResult]:
        import optuna

        sampler = optuna.samplers.TPESampler(seed=seed)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        results = []
        for _ in range(self.trials):
            trial = study.ask()
            params = self._suggest_params(trial)
            metrics = trial_cache.evaluate_params(params)
            study.tell(trial, metrics["score"])
            results.append(TrialResult(params, metrics))
        return results

    def _suggest_params(self, optuna_trial: Any) -> Hyperparameters:
        params: Hyperparameters = {}
        for name, axis in self.space.items():
            if isinstance(axis, tuple):
                value = axis[optuna_trial.suggest_categorical(name, range(len(axis)))]
            elif axis.is_integer:
                value = optuna_trial.suggest_int(name, axis.low, axis.high, log=axis.log)
            else:
                value = optuna_trial.suggest_float(name, axis.low, axis.high, log=axis.log)
            params |= _to_params(name, value)
        return params


def _to_params(name: str, value: Any) -> Hyperparameters:
    return value if isinstance(value, dict) else {name: value}


@contextmanager
def _silence_optuna() -> Iterator[None]:
    """Suppress Optuna's INFO messages, and then restore its process-wide log level."""
    import optuna

    previous_level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(previous_level)
