"""Merges a `[policy]` table into a model's own, and fits the thresholds that it changes."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from softscore.errors import SoftscoreError, format_value, format_values
from softscore.metrics.weighting import compute_mean
from softscore.model.decisioning.policy import Policy, PolicyOptions
from softscore.model.recipe import Recipe
from softscore.model.revisions.population import PopulationSummary
from softscore.utils.config import read_toml

type PolicyLike = str | os.PathLike[str] | Mapping[str, Any]

_SHARE_KEYS = ("decline_share", "approval_rate")
NO_DISTRIBUTION_MESSAGE = "This model stores too little of its PD distribution"


def read_policy_table(policy: PolicyLike, recipe: Recipe) -> tuple[dict[str, Any], str]:
    """Return the keys of the `[policy]` table in `policy`, and what messages call its source.

    Args:
        policy: A TOML file or a dict. It holds a `policy` table, or that table's keys.
        recipe: The model's recipe. Any other key of `policy` must have the same value as in it.
    """
    if isinstance(policy, Mapping):
        content = dict(policy)
        source = "The policy"
    elif Path(policy).is_file():
        content = read_toml(Path(policy))
        source = Path(policy).name
    else:
        raise SoftscoreError(f"There is no policy file {format_value(policy, 200)}.")
    table = content
    if "policy" in content:
        table = content.pop("policy")
        other_recipe = Recipe.parse_config(recipe.model_dump(mode="json") | content, source)
        keys = [key for key in content if key not in ("name", "description")]
        if keys := [key for key in keys if getattr(other_recipe, key) != getattr(recipe, key)]:
            raise SoftscoreError(
                f"{source} changes {format_values(keys)} outside [policy], which needs training. "
                "Remove that, or train the model again."
            )
    if not isinstance(table, Mapping) or not table:
        raise SoftscoreError(f"{source} has no [policy] table with a setting in it.")
    return dict(table), source


def merge_policy_options(
    options: PolicyOptions, table: Mapping[str, Any], source: str
) -> PolicyOptions:
    """Return `options` with the keys of `table`. None or false resets a key to its default.

    A threshold and a share that would set it exclude each other, so the one in `table` wins.
    """
    # An unknown key is kept even if it is only reset, so that it is reported.
    changes = {
        key: value
        for key, value in table.items()
        if (value is not None and value is not False) or key not in PolicyOptions.model_fields
    }
    inherited = {key: value for key, value in options.model_dump().items() if key not in table}
    rank_by = (inherited | changes).get("rank_by")
    threshold_key = "min_return" if rank_by == "return" else "cut_off"
    if changes.keys() & _SHARE_KEYS:
        for key in (threshold_key, *_SHARE_KEYS):
            inherited.pop(key, None)
    elif (inherited | changes).get(threshold_key) is not None:
        for key in _SHARE_KEYS:
            inherited.pop(key, None)
    elif options.is_default and "min_return" in changes:
        # In a recipe, a minimum return alone would remove the default cut-off.
        inherited["decline_share"] = options.get_decline_share()
    return PolicyOptions.parse_config(inherited | changes, source)


def refit_policy(
    policy: Policy,
    previous_options: PolicyOptions,
    options: PolicyOptions,
    changed_keys: Collection[str],
    population: PopulationSummary | None,
) -> Policy:
    """Return `policy` under new options. A threshold whose options are the same is not moved.

    Args:
        policy: The parent's policy.
        previous_options: The options that it was fitted from.
        options: The new options.
        changed_keys: The keys that the user gave.
        population: The training population, if it is known.

    Raises:
        SoftscoreError: A threshold needs a distribution that `population` lacks.
    """
    cut_off = options.cut_off or 1.0
    min_return = options.min_return
    share = options.get_decline_share()
    is_same_share = (share, options.rank_by) == (
        previous_options.get_decline_share(),
        previous_options.rank_by,
    )
    if share is not None and options.rank_by == "return":
        keeps_threshold = is_same_share and cut_off == policy.cut_off
        min_return = (
            policy.min_return if keeps_threshold else fit_min_return(policy, options, population)
        )
    elif share:
        cut_off = policy.cut_off if is_same_share else _fit_to_pds(options, population).cut_off
    grade_bounds = policy.grade_bounds
    if "grade_bounds" in changed_keys:
        grade_bounds = options.grade_bounds or _fit_to_pds(PolicyOptions(), population).grade_bounds
    return policy.model_copy(
        update={
            "cut_off": cut_off,
            "min_return": min_return,
            "grade_bounds": grade_bounds,
            "is_default_policy": options.is_default,
            "text": options.text,
            "rules": options.rules,
        }
    )


def fit_min_return(
    policy: Policy, options: PolicyOptions, population: PopulationSummary | None
) -> float | None:
    """Return the minimum return that declines the share in `options`, under `policy.economics`."""
    loans = population.get_loans_with_terms() if population else None
    if loans is None:
        raise SoftscoreError(
            "This model stores no distribution of expected returns, so a share of the loans can't "
            "set its minimum return. State min_return in [policy], or train the model again."
        )
    fitted = options.fit_policy(loans.pd, policy.economics, loans.terms, loans.sample_weight)
    return fitted.min_return


def estimate_decline_share(policy: Policy, population: PopulationSummary | None) -> float | None:
    """Return the share of the population that the thresholds decline, or None if it is unknown.

    Knock-out rules and referrals are not counted.
    """
    if population is None:
        return None
    if policy.min_return is None:
        return float(np.mean(population.midpoint_pds > policy.cut_off))
    loans = population.get_loans_with_terms()
    if loans is None:
        return None
    is_declined = loans.pd > policy.compute_max_pds(loans.terms, len(loans.pd))
    return compute_mean(is_declined, loans.sample_weight)


def _fit_to_pds(options: PolicyOptions, population: PopulationSummary | None) -> Policy:
    if population is None:
        raise SoftscoreError(
            f"{NO_DISTRIBUTION_MESSAGE} to set a threshold from a share of the loans. "
            "State cut_off and grade_bounds in [policy], or train the model again."
        )
    return options.fit_policy(population.pd_quantiles)
