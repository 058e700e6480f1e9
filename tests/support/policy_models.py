"""A model with a knock-out rule and predictive text, for tests of each way of scoring."""

import polars as pl
from model_fitting import fit_model_without_report

_RULE = {"column": "defaults", "above": 0, "decision": "decline", "reason": "You defaulted before."}
_RECIPE = {
    "folds": 2,
    "signals": [{"kind": "splines"}, {"kind": "ngrams", "unit": "words", "sizes": [1, 2]}],
    "policy": {"rules": [_RULE]},
}


def fit_policy_model(tape_with_predictive_text):
    return fit_model_without_report(tape_with_predictive_text.with_columns(defaults=0), _RECIPE)


def make_policy_applications(holdout_tape):
    """Return applications with adverse text, of which some match the rule or lack its value."""
    return holdout_tape.head(60).with_columns(
        description=pl.lit("The roof needs some work. I am desperate and behind on bills."),
        defaults=pl.Series([0, 0, 0, 0, 1, None] * 10),
    )
