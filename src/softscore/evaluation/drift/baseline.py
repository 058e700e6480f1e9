"""The drift baseline: monthly histograms of the training applications, stored with the model."""

import json
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Self

import numpy as np
import polars as pl

from softscore.arrays import Floats, Ints, Mask, NamedArrays
from softscore.data.tape.loans import Loans
from softscore.evaluation.drift.binned_features import (
    BinnedFeature,
    DecileBinner,
    bin_pd_and_fields,
    bin_text_properties,
)
from softscore.evaluation.drift.period_counts import Counts, PeriodCounter
from softscore.features.text.document_frequency import find_common_words, list_document_words
from softscore.features.text.topics import MIN_TEXTS_PER_WORD
from softscore.features.text.word_hashing import hash_words
from softscore.metrics.weighting import SampleWeight

MIN_TEXTS_PER_KNOWN_WORD = 5
MIN_TRACKED_WORD_FRACTION = 0.01
"""A word's counts are stored if it occurs in this fraction of the texts of any month."""
UNDATED_MONTH = -(10**6)


@dataclass(frozen=True)
class TextBaseline:
    """The vocabulary of one text column in training."""

    known_word_hashes: Ints
    """The sorted hashes of the words in at least `MIN_TEXTS_PER_KNOWN_WORD` texts."""
    tracked_words: list[str]
    document_counts: Counts
    """The number of texts that contain each tracked word, with a row for each period."""

    def get_known_mask(self, words: pl.Series) -> Mask:
        return np.isin(hash_words(words.to_list()), self.known_word_hashes)


@dataclass(frozen=True)
class DriftBaseline:
    """Counts of the training applications.

    Each array of counts has a row for each period: each of `months`, and then all the loans.
    With sampling weights, the counts of each period are scaled to its effective sample size.
    """

    months: Ints
    """The distinct decision months, in ascending order and in months since 1970."""
    bin_edges: dict[str, list[float]]
    histograms: tuple[Counts, ...]
    """The bin counts of each variable, in the order of `bin_features`."""
    texts: dict[str, TextBaseline]

    @classmethod
    def fit(
        cls,
        loans: Loans,
        pd: Floats,
        text_headers: dict[str, str],
        sample_weight: SampleWeight = None,
    ) -> Self:
        """Count the training loans.

        Args:
            loans: The training loans.
            pd: The PD that each would get as a new application.
            text_headers: The header of each text column, by key.
            sample_weight: The sampling weight of each loan.
        """
        loan_months = get_decision_months(loans)
        months = np.unique(loan_months[loan_months > UNDATED_MONTH])
        counter = PeriodCounter(
            _find_period_indices(months, loan_months), len(months) + 1, sample_weight
        )
        binner = DecileBinner(sample_weight=sample_weight)
        features = list(bin_pd_and_fields(loans, pd, binner))
        text_baselines = {}
        for key, texts in loans.texts.items():
            document_words = list_document_words(texts)
            text_baselines[key] = _fit_text_baseline(texts, document_words, counter)
            # Like a new text, a training text is compared with the other texts only.
            known_to_others = find_common_words(document_words, MIN_TEXTS_PER_KNOWN_WORD + 1)
            is_unseen = ~document_words["word"].is_in(known_to_others.implode()).to_numpy()
            features += bin_text_properties(
                text_headers[key], texts, document_words["row"].to_numpy(), is_unseen, binner
            )
        histograms = tuple(
            counter.to_baseline_counts(counter.count_feature_bins(feature)) for feature in features
        )
        return cls(months, binner.edges, histograms, text_baselines)

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> Self:
        """Read a baseline from the output of `to_arrays`."""
        layout = json.loads(arrays["layout"].tobytes())
        histogram_keys = takewhile(arrays.__contains__, (f"gauge {index}" for index in count()))
        return cls(
            months=arrays["months"],
            bin_edges=layout["scales"],
            histograms=tuple(arrays[key] for key in histogram_keys),
            texts={
                key: TextBaseline(arrays[f"known {key}"], words, arrays[f"words {key}"])
                for key, words in layout["words"].items()
            },
        )

    def to_arrays(self) -> NamedArrays:
        """Return the baseline under the keys of the stored model format."""
        arrays: NamedArrays = {"months": self.months}
        for key, text in self.texts.items():
            arrays[f"known {key}"] = text.known_word_hashes
            arrays[f"words {key}"] = text.document_counts
        for index, histogram in enumerate(self.histograms):
            arrays[f"gauge {index}"] = histogram
        tracked_words = {key: text.tracked_words for key, text in self.texts.items()}
        layout = json.dumps({"scales": self.bin_edges, "words": tracked_words})
        arrays["layout"] = np.frombuffer(layout.encode(), dtype=np.uint8)
        return arrays

    def find_period_indices(self, months: Ints) -> Ints:
        """Return the row for each month: its own if training had it, otherwise the total."""
        return _find_period_indices(self.months, months)

    def bin_features(
        self,
        loans: Loans,
        pd: Floats,
        text_headers: dict[str, str],
        document_words: dict[str, pl.DataFrame],
    ) -> list[BinnedFeature]:
        """Bin new applications as the training loans were binned.

        Args:
            loans: The applications.
            pd: Their PDs.
            text_headers: The header of each text column, by key.
            document_words: The result of `list_document_words` for each text column, by key.
        """
        binner = DecileBinner(dict(self.bin_edges))
        features = list(bin_pd_and_fields(loans, pd, binner))
        for key, texts in loans.texts.items():
            words = document_words[key]["word"]
            distinct_words = words.unique()
            unseen_words = distinct_words.filter(~self.texts[key].get_known_mask(distinct_words))
            is_unseen = words.is_in(unseen_words.implode()).to_numpy()
            word_rows = document_words[key]["row"].to_numpy()
            features += bin_text_properties(text_headers[key], texts, word_rows, is_unseen, binner)
        return features


def get_decision_months(loans: Loans) -> Ints:
    """Return each loan's decision month in months since 1970, or `UNDATED_MONTH`."""
    days = np.full(len(loans), np.nan) if loans.decision_days is None else loans.decision_days
    months = np.nan_to_num(days).astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    return np.where(np.isnan(days), UNDATED_MONTH, months)


def _fit_text_baseline(
    texts: pl.Series, document_words: pl.DataFrame, counter: PeriodCounter
) -> TextBaseline:
    known_words = find_common_words(document_words, MIN_TEXTS_PER_KNOWN_WORD)
    candidates = find_common_words(document_words, MIN_TEXTS_PER_WORD)
    document_counts = counter.to_baseline_counts(
        counter.count_documents(document_words, candidates)
    )
    has_text = (texts != "").to_numpy()
    text_counts = counter.to_baseline_counts(counter.count_flags(has_text))
    min_counts = MIN_TRACKED_WORD_FRACTION * text_counts.clip(1)
    is_tracked = (document_counts >= min_counts).any(axis=0)
    return TextBaseline(
        known_word_hashes=np.sort(hash_words(known_words.to_list())),
        tracked_words=candidates.filter(is_tracked).to_list(),
        document_counts=document_counts[:, is_tracked],
    )


def _find_period_indices(training_months: Ints, months: Ints) -> Ints:
    is_training_month = np.isin(months, training_months)
    total_index = len(training_months)
    return np.where(is_training_month, np.searchsorted(training_months, months), total_index)
