import numpy as np
import pytest

from softscore.features.text.preprocessing import TextOptions, TextPreprocessor
from softscore.signals import Loans, Target, TrainingData, registry


@pytest.fixture(scope="session")
def make_text_loans():
    """Return a function from a column of raw texts to `Loans` with only that text, redacted."""
    preprocessor = TextPreprocessor.from_options(TextOptions())

    def make_loans(raw_texts):
        texts = preprocessor.transform({"text": raw_texts.fill_null("")}, None)
        return Loans((), np.empty((len(raw_texts), 0)), texts)

    return make_loans


@pytest.fixture(scope="session")
def make_training_data():
    """Return a function from a simulated tape to unweighted training data of all its rows."""

    def make_unweighted_data(tape):
        labels = (tape["status"] == "Charged Off").to_numpy().astype(int)
        return TrainingData.create_unweighted(np.arange(len(tape)), Target(labels), seed=0)

    return make_unweighted_data


@pytest.fixture
def add_site_directory(monkeypatch):
    """Return a function that makes the packages in a directory count as installed."""

    def add_directory(directory):
        monkeypatch.syspath_prepend(directory)
        registry._find_entry_points.cache_clear()

    yield add_directory
    registry._find_entry_points.cache_clear()
