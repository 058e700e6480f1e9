"""Validation and serialization of the options of signals."""

import polars as pl
import pytest

import softscore
from softscore import SoftscoreError
from softscore.model.recipe import BUILTIN_RECIPE_DIRECTORY, load_recipe
from softscore.signals.transformer import TransformerSignal

BUILTIN_RECIPE_NAMES = sorted(path.stem for path in BUILTIN_RECIPE_DIRECTORY.glob("*.toml"))


@pytest.mark.parametrize("name", BUILTIN_RECIPE_NAMES)
def test_builtin_recipe_round_trips_through_toml(name, tmp_path):
    recipe = load_recipe(name)
    (tmp_path / "copy.toml").write_text(recipe.to_toml())
    assert load_recipe(tmp_path / "copy.toml") == recipe


def test_to_toml_keeps_field_default_that_differs_from_tune_default(tmp_path):
    signal = {"kind": "transformer", "tune": "all", "learning_rate": 1e-3, "warm_up": 0.0}
    recipe = load_recipe({"name": "copy", "signals": [signal]})
    (tmp_path / "copy.toml").write_text(recipe.to_toml())
    assert load_recipe(tmp_path / "copy.toml") == recipe


@pytest.mark.parametrize("name", ["fusion-cnn", "frozen", "distilled", "credit-story", "word2vec"])
def test_recipe_detects_neural_signal(name):
    assert load_recipe(name).has_neural_signal == (name != "word2vec")


@pytest.mark.parametrize(
    ("signal", "expected_message"),
    [
        ({"kind": "similarity", "alpha": 1}, 'alpha needs graph = "threshold"'),
        (
            {"kind": "similarity", "graph": "tree", "neighbours": 5},
            'neighbours needs graph = "nearest"',
        ),
        (
            {"kind": "similarity", "graph": "threshold", "alpha": 1, "alphas": [1]},
            "give alpha, or else",
        ),
        ({"kind": "similarity", "networks": 5}, "would all be alike"),
        ({"kind": "similarity", "features": ["fame"]}, "neighbour_rate"),
        ({"kind": "style", "measures": ["tone"]}, "dictionary must be set"),
        ({"kind": "vectors", "source": "glove"}, "file must be set"),
        ({"kind": "ngrams", "unit": "characters"}, r"sizes is \[1, 2\], .* from 2 to 8"),
        ({"kind": "transformer", "pretrain_tape": "a.csv"}, "pretrain_tape needs pretrain_epochs"),
        ({"kind": "network", "search": {"space": {"folds": [2, 3]}}}, "can't change folds"),
    ],
)
def test_load_recipe_rejects_inconsistent_signal_options(signal, expected_message):
    with pytest.raises(SoftscoreError, match=expected_message):
        load_recipe({"signals": [signal]})


@pytest.mark.parametrize(
    ("recipe", "expected_message"),
    [
        ({"signals": [{"kind": "style", "measures": ["readability"]}]}, "punctuation = true"),
        ({"signals": [{"kind": "ngrams", "column": "descripton"}]}, 'no column "descripton"'),
        ({"signals": [{"kind": "ngrams", "column": "purpose"}]}, "is read as a field"),
        ({"text": {"punctuation": True}}, "safeguards.protected = false"),
        ({"signals": [{"kind": "vectors", "source": "glove", "file": "no.txt"}]}, "can't be read"),
        pytest.param(
            {"signals": [{"kind": "transformer", "encoder": "./absent"}]},
            "is not a directory with",
            marks=pytest.mark.integration,
        ),
    ],
)
def test_train_rejects_unusable_text_signal(
    tape_with_predictive_text, fast_recipe, recipe, expected_message
):
    with pytest.raises(SoftscoreError, match=expected_message):
        softscore.train(tape_with_predictive_text, fast_recipe | recipe)


def test_read_pretraining_texts_redacts_them(tmp_path):
    tape_path = tmp_path / "unlabeled.csv"
    pl.DataFrame({"Description": ["My wife Jennifer needs a tractor", None]}).write_csv(tape_path)
    signal = TransformerSignal(
        column="description", pretrain_epochs=1, pretrain_tape=str(tape_path)
    )
    assert signal.read_pretraining_texts() == ["needs a tractor"]
