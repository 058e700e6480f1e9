"""Hyperparameter searches. Each has a budget of trials, caches their results, and can resume."""
