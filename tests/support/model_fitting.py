"""Shortcuts for tests that need a fitted model, but neither its validation nor its report."""

import numpy as np

from softscore.model.recipe import load_recipe
from softscore.training.data_options import DataOptions
from softscore.training.experiment import Experiment
from softscore.training.model_builder import fit_model
from softscore.training.pipeline import read_training_dataset


def create_experiment(tape, recipe, **options):
    """Read `tape` as `softscore.train` would with the same arguments, and fit nothing yet."""
    loaded_recipe = load_recipe(recipe)
    dataset = read_training_dataset(tape, loaded_recipe, DataOptions.from_kwargs(options))
    return Experiment(loaded_recipe, dataset)


def fit_model_without_report(tape, recipe, **options):
    """Return the model that `softscore.train` would, in a fraction of the time."""
    experiment = create_experiment(tape, recipe, **options)
    all_rows = np.arange(len(experiment.dataset.loans))
    return fit_model(experiment.drop_leaking_columns(all_rows)).model
