"""Signals with known behaviour, for tests of the code that fits and combines signals."""

from dataclasses import dataclass

import numpy as np

from softscore.signals import Scores, Signal


@dataclass(frozen=True)
class RowRecordingScorer:
    training_rows: np.ndarray

    def score(self, prepared, row_indices, explain=False):
        return Scores(np.isin(row_indices, self.training_rows).astype(float))

    def to_arrays(self):
        return {"training_rows": self.training_rows}


class RowRecordingSignal(Signal):
    """Scores 1 for a loan that it was fitted on, and 0 for any other."""

    kind: str = "row-recording"

    def fit(self, prepared, training_data):
        return RowRecordingScorer(training_data.row_indices)

    def load(self, arrays):
        return RowRecordingScorer(arrays["training_rows"])


@dataclass(frozen=True)
class LinearScorer:
    coefficients: np.ndarray

    def score(self, loans, row_indices, explain=False):
        contributions = loans.values[row_indices] * self.coefficients
        return Scores(contributions.sum(axis=1), contributions if explain else None)

    def to_arrays(self):
        return {"coefficients": self.coefficients}


class LinearSignal(Signal):
    """Multiplies each field by a fixed coefficient, and learns nothing."""

    kind: str = "linear"
    coefficients: tuple[float, ...] = ()

    def fit(self, prepared, training_data):
        return LinearScorer(np.array(self.coefficients))

    def load(self, arrays):
        return LinearScorer(arrays["coefficients"])
