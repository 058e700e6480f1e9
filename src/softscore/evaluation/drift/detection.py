"""Compares new applications with a model's drift baseline, in total and month by month."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
import polars as pl

from softscore.arrays import Floats, Ints
from softscore.data.tape.loans import Loans
from softscore.evaluation.base_report import BaseReport, json_key
from softscore.evaluation.data_summary import SourceSummary
from softscore.evaluation.drift.baseline import (
    MIN_TEXTS_PER_KNOWN_WORD,
    MIN_TRACKED_WORD_FRACTION,
    UNDATED_MONTH,
    DriftBaseline,
    TextBaseline,
    get_decision_months,
)
from softscore.evaluation.drift.binned_features import get_text_presence_name
from softscore.evaluation.drift.period_counts import Counts, PeriodCounter
from softscore.evaluation.drift.psi_tests import (
    MIN_SAMPLE_SIZE,
    AlarmCriteria,
    DriftResult,
    WordCounts,
    compare_histograms,
    compare_word_frequencies,
)
from softscore.features.text.document_frequency import find_common_words, list_document_words
from softscore.features.text.topics import MIN_TEXTS_PER_WORD
from softscore.metrics.weighting import SampleWeight, normalize_weights

ALL_PERIODS = "All"
_FAMILY_WISE_ERROR_RATE = 0.001
_MIN_TEXTS_PER_NEW_WORD = 10
_MIN_BASELINE_MONTH_SIZE = 10


class DriftAlarm(DriftResult):
    """A result that raised an alarm, with its variable and period."""

    feature_name: Annotated[str, json_key("gauge")]
    period: str


class DriftReport(BaseReport):
    """The tests of every monitored variable in every period."""

    psi_threshold: Annotated[float, json_key("threshold")]
    application_count: Annotated[int, json_key("applications")]
    period_sizes: Annotated[dict[str, int], json_key("periods")]
    """The applications in "All", and then in each month that has enough, the latest first."""
    results_by_feature: Annotated[dict[str, list[DriftResult | None]], json_key("gauges")]
    """One result for each of `period_sizes`, or None where the sample is too small."""
    alarms: list[DriftAlarm]
    """In descending order of PSI."""


class MonitoringReport(DriftReport):
    """The result of `monitor`: the drift tests, with the model and the data that they concern."""

    model_id: str
    source: Annotated[SourceSummary, json_key("tape")]
    weight_column: str | None = None
    """The header of the column of sampling weights, if the applications are weighted."""


@dataclass(frozen=True)
class _Calendar:
    """The decision months of the new applications, grouped into the periods to test."""

    counter: PeriodCounter
    """Counts the applications by distinct month."""
    baseline_rows: Ints
    """The row of the baseline's counts that corresponds to each distinct month."""
    periods: dict[str, Ints]
    """The indices of the distinct months in each period."""

    @cached_property
    def effective_scales(self) -> dict[str, float]:
        """For each period, the factor from its weighted counts to its effective sample size."""
        return {
            period: self.counter.compute_effective_scale(months)
            for period, months in self.periods.items()
        }

    def compute_baseline_weights(
        self, baseline_sizes: Counts, current_sizes: Counts, period_months: Ints
    ) -> Floats:
        """Return weights that mix the baseline's rows as a period mixes its months.

        The weighted counts sum to the effective sample size of the mixture. A month that is
        small in the baseline is compared with the baseline's total.

        Args:
            baseline_sizes: The number of observations in each row of the baseline.
            current_sizes: The number of new observations in each distinct month.
            period_months: The indices of the period's months.
        """
        rows = self.baseline_rows[period_months]
        total_row = len(baseline_sizes) - 1
        rows = np.where(baseline_sizes[rows] >= _MIN_BASELINE_MONTH_SIZE, rows, total_row)
        month_sizes = current_sizes[period_months]
        row_counts = np.bincount(rows, weights=month_sizes, minlength=len(baseline_sizes))
        row_fractions = row_counts / (month_sizes.sum() or 1)
        weights = row_fractions / baseline_sizes.clip(1)
        return weights / max(row_fractions @ weights, 1e-300)


def detect_drift(
    baseline: DriftBaseline,
    loans: Loans,
    pd: Floats,
    text_headers: dict[str, str],
    psi_threshold: float,
    sample_weight: SampleWeight = None,
) -> DriftReport:
    """Test each monitored variable in each period.

    Args:
        baseline: The counts of the training applications.
        loans: The new applications.
        pd: Their PDs.
        text_headers: The header of each text column, by key.
        psi_threshold: The PSI from which a result is an alarm, provided that it is also
            significant after a Bonferroni correction for all the tests.
        sample_weight: The sampling weights of the new applications.
    """
    calendar = _build_calendar(baseline, loans, normalize_weights(sample_weight))
    document_words = {key: list_document_words(texts) for key, texts in loans.texts.items()}
    features = baseline.bin_features(loans, pd, text_headers, document_words)
    test_count = len(calendar.periods) * (len(features) + len(document_words))
    criteria = AlarmCriteria(psi_threshold, _FAMILY_WISE_ERROR_RATE / test_count)

    results: dict[str, list[DriftResult | None]] = {}
    histograms = {}
    for feature, baseline_counts in zip(features, baseline.histograms, strict=True):
        current_counts = calendar.counter.count_feature_bins(feature)
        histograms[feature.name] = (baseline_counts, current_counts)
        results[feature.name] = _test_feature(
            baseline_counts, current_counts, feature.bin_labels, calendar, criteria
        )
    for key, header in text_headers.items():
        baseline_presence, current_presence = histograms[get_text_presence_name(header)]
        results[f"{header}: word frequencies"] = _test_word_frequencies(
            baseline.texts[key],
            document_words[key],
            baseline_presence[:, -1],
            current_presence[:, -1],
            calendar,
            criteria,
        )

    alarms = [
        DriftAlarm(feature_name=name, period=period, **dict(result))
        for name, period_results in results.items()
        for period, result in zip(calendar.periods, period_results, strict=True)
        if result is not None and result.is_alarm
    ]
    month_sizes = np.bincount(calendar.counter.period_indices)
    return DriftReport(
        psi_threshold=psi_threshold,
        application_count=len(loans),
        period_sizes={
            period: int(month_sizes[months].sum()) for period, months in calendar.periods.items()
        },
        results_by_feature=results,
        alarms=sorted(alarms, key=lambda alarm: -alarm.psi),
    )


def _build_calendar(
    baseline: DriftBaseline, loans: Loans, sample_weight: SampleWeight
) -> _Calendar:
    months, month_indices = np.unique(get_decision_months(loans), return_inverse=True)
    periods: dict[str, Ints] = {ALL_PERIODS: np.arange(len(months))}
    if len(months) > 1:
        is_testable = (months > UNDATED_MONTH) & (np.bincount(month_indices) >= MIN_SAMPLE_SIZE)
        for index in np.flatnonzero(is_testable)[::-1]:
            periods[str(months[index].astype("datetime64[M]"))] = np.array([index])
    counter = PeriodCounter(month_indices, len(months), sample_weight)
    return _Calendar(counter, baseline.find_period_indices(months), periods)


def _test_feature(
    baseline_counts: Counts,
    current_counts: Counts,
    bin_labels: list[str],
    calendar: _Calendar,
    criteria: AlarmCriteria,
) -> list[DriftResult | None]:
    results = []
    for period, months in calendar.periods.items():
        scale = calendar.effective_scales[period]
        weights = calendar.compute_baseline_weights(
            baseline_counts.sum(axis=1), current_counts.sum(axis=1), months
        )
        period_counts = scale * current_counts[months].sum(axis=0)
        results.append(
            compare_histograms(weights @ baseline_counts, period_counts, bin_labels, criteria)
        )
    return results


def _test_word_frequencies(
    text_baseline: TextBaseline,
    document_words: pl.DataFrame,
    baseline_text_counts: Counts,
    current_text_counts: Counts,
    calendar: _Calendar,
    criteria: AlarmCriteria,
) -> list[DriftResult | None]:
    words, baseline_counts = _extend_vocabulary(text_baseline, document_words, baseline_text_counts)
    current_counts = calendar.counter.count_documents(document_words, words)
    tracked_count = len(text_baseline.tracked_words)
    results = []
    for period, months in calendar.periods.items():
        scale = calendar.effective_scales[period]
        weights = calendar.compute_baseline_weights(
            baseline_text_counts, current_text_counts, months
        )
        baseline = WordCounts(weights @ baseline_counts, float(weights @ baseline_text_counts))
        current = WordCounts(
            scale * current_counts[months].sum(axis=0),
            scale * float(current_text_counts[months].sum()),
        )
        results.append(compare_word_frequencies(baseline, current, words, tracked_count, criteria))
    return results


def _extend_vocabulary(
    text_baseline: TextBaseline, document_words: pl.DataFrame, baseline_text_counts: Counts
) -> tuple[pl.Series, Floats]:
    """Append the words that are common in the new texts to the tracked words.

    Returns:
        The words, and their baseline document counts in each period. An appended word has the
        highest count that it can have had without being tracked.
    """
    tracked_words = pl.Series("word", text_baseline.tracked_words, dtype=pl.String)
    new_words = find_common_words(document_words, _MIN_TEXTS_PER_NEW_WORD)
    new_words = new_words.filter(~new_words.is_in(tracked_words.implode()))
    max_untracked_counts = np.minimum(
        np.maximum(MIN_TRACKED_WORD_FRACTION * baseline_text_counts, MIN_TEXTS_PER_WORD - 1),
        baseline_text_counts,
    )
    is_known = text_baseline.get_known_mask(new_words)
    max_word_counts = np.where(is_known, np.inf, MIN_TEXTS_PER_KNOWN_WORD - 1)
    upper_bounds = np.minimum(max_untracked_counts[:, None], max_word_counts)
    words = pl.concat([tracked_words, new_words])
    return words, np.hstack([text_baseline.document_counts, upper_bounds], dtype=np.float64)
