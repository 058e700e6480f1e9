"""A disk cache of the finished trials of one search.

A search is seeded, so after an interruption it repeats the same trials and finds them here.
"""

import json
from collections.abc import Callable
from threading import Lock
from typing import Any

from softscore.utils.disk_cache import compute_cache_key, get_cache_directory

Hyperparameters = dict[str, Any]
TrialMetrics = dict[str, Any]
"""The JSON-serializable results of a trial. The search maximizes the value under "score"."""

_CACHE_VERSION = 1
"""Increment this whenever a code change alters the result of the same hyperparameters."""


class TrialCache:
    """Runs trials and appends each result to a JSON Lines file. It is thread-safe.

    Args:
        run_trial: Evaluates one set of hyperparameters.
        *key_components: The data and the settings that a result also depends on.
    """

    def __init__(
        self, run_trial: Callable[[Hyperparameters], TrialMetrics], *key_components: Any
    ) -> None:
        self._run_trial = run_trial
        self._lock = Lock()
        cache_key = compute_cache_key(_CACHE_VERSION, *key_components)
        self._path = get_cache_directory("searches") / f"{cache_key}.jsonl"
        self._metrics_by_params = self._load_trials()

    def evaluate_params(self, params: Hyperparameters) -> TrialMetrics:
        """Return the metrics of `params`, and run the trial only if it is not cached."""
        params_json = json.dumps(params, sort_keys=True)
        if params_json not in self._metrics_by_params:
            metrics = self._run_trial(params)
            with self._lock, self._path.open("a", encoding="utf-8") as file:
                file.write(json.dumps([params_json, metrics]) + "\n")
            self._metrics_by_params[params_json] = metrics
        return self._metrics_by_params[params_json]

    def _load_trials(self) -> dict[str, TrialMetrics]:
        if not self._path.exists():
            return {}
        complete_lines, newline, partial_line = self._path.read_bytes().rpartition(b"\n")
        if partial_line:  # The process was killed during a write.
            self._path.write_bytes(complete_lines + newline)
        return dict(map(json.loads, complete_lines.splitlines()))
