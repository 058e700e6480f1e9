"""Tests of one distribution against its baseline, by the population stability index (PSI)."""

from typing import Annotated, NamedTuple

import numpy as np
import polars as pl

from softscore.arrays import Floats
from softscore.evaluation.base_report import BaseReport, json_key
from softscore.metrics.psi import compute_g_test_p_value, compute_psi_terms

MIN_SAMPLE_SIZE = 50
"""The applications that a period needs to be tested, or the texts that a text variable needs."""
_MAX_REPORTED_BINS = 3
_MAX_REPORTED_WORDS = 5


class BinShift(BaseReport):
    """The fraction of applications in one bin, in training and now."""

    label: Annotated[str, json_key("bin")]
    baseline_fraction: Annotated[float, json_key("was")]
    current_fraction: Annotated[float, json_key("now")]
    is_upper_bound: Annotated[bool, json_key("at_most")]
    """Whether `baseline_fraction` is only a bound, for a word whose counts were not stored."""


class DriftResult(BaseReport):
    """The test of one variable in one period."""

    psi: Annotated[float, json_key("index")]
    is_alarm: Annotated[bool, json_key("alarm")]
    largest_shifts: Annotated[list[BinShift], json_key("moved")]


class AlarmCriteria(NamedTuple):
    """An alarm needs a PSI of at least `min_psi` and a p-value below `significance_level`."""

    min_psi: float
    significance_level: float


class WordCounts(NamedTuple):
    """The number of texts that contain each word, and the number of all texts."""

    document_counts: Floats
    text_count: float

    @property
    def fractions(self) -> Floats:
        return self.document_counts / self.text_count

    def to_histograms(self) -> Floats:
        """Return two bins for each word: the texts with it and the texts without it."""
        counts_without = (self.text_count - self.document_counts).clip(0)
        return np.column_stack([self.document_counts, counts_without])


def compare_histograms(
    baseline_counts: Floats, current_counts: Floats, bin_labels: list[str], criteria: AlarmCriteria
) -> DriftResult | None:
    """Test two histograms of one variable. Return None if either has too few observations."""
    if current_counts.sum() < MIN_SAMPLE_SIZE or not baseline_counts.any():
        return None
    psi_terms = compute_psi_terms(baseline_counts, current_counts)
    psi = float(psi_terms.sum())
    is_alarm = psi >= criteria.min_psi and bool(
        compute_g_test_p_value(baseline_counts, current_counts) < criteria.significance_level
    )
    # With two bins, the second shift only mirrors the first.
    reported_count = 1 if len(bin_labels) == 2 else _MAX_REPORTED_BINS
    shifts = [
        BinShift(
            label=bin_labels[index],
            baseline_fraction=float(baseline_counts[index] / baseline_counts.sum()),
            current_fraction=float(current_counts[index] / current_counts.sum()),
            is_upper_bound=False,
        )
        for index in np.argsort(-psi_terms)[:reported_count]
        if psi_terms[index] > 0
    ]
    return DriftResult(psi=psi, is_alarm=is_alarm, largest_shifts=shifts)


def compare_word_frequencies(
    baseline: WordCounts,
    current: WordCounts,
    words: pl.Series,
    tracked_count: int,
    criteria: AlarmCriteria,
) -> DriftResult | None:
    """Test each word's document frequency, with a Bonferroni correction over the words.

    Args:
        baseline: The counts in training.
        current: The counts in the period to test.
        words: The words that both count.
        tracked_count: The number of leading words whose baseline counts are exact. The other
            baseline counts are upper bounds, so only an increase above them is evidence.
        criteria: The alarm's thresholds before the correction.

    Returns:
        The PSI of the word that shifted most, or None if there are too few texts or no words.
    """
    if current.text_count < MIN_SAMPLE_SIZE or not baseline.text_count or not len(words):
        return None
    baseline_fractions = baseline.fractions
    current_fractions = current.fractions
    is_tracked = np.arange(len(words)) < tracked_count
    is_testable = is_tracked | (current_fractions > baseline_fractions)
    histograms = (baseline.to_histograms(), current.to_histograms())
    psis = compute_psi_terms(*histograms).sum(axis=1) * is_testable
    p_values = np.where(is_testable, compute_g_test_p_value(*histograms), 1)
    is_alarm = (psis >= criteria.min_psi) & (p_values < criteria.significance_level / len(words))
    if is_alarm.any():
        reported_count = min(is_alarm.sum(), _MAX_REPORTED_WORDS)
        reported_indices = np.argsort(-psis * is_alarm)[:reported_count].tolist()
    else:
        reported_indices = [int(p_values.argmin())]
    shifts = [
        BinShift(
            label=f'"{words[index]}"',
            baseline_fraction=float(baseline_fractions[index]),
            current_fraction=float(current_fractions[index]),
            is_upper_bound=not is_tracked[index],
        )
        for index in reported_indices
    ]
    return DriftResult(
        psi=float(psis[reported_indices[0]]), is_alarm=bool(is_alarm.any()), largest_shifts=shifts
    )
