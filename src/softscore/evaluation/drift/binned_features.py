"""The monitored variables: the PD, each field and five properties of each text, put into bins.

Their names and bin labels are values in `metrics.json` and in the service's Prometheus metrics.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import polars as pl

from softscore.arrays import Floats, Ints, Mask
from softscore.data.tape.loans import UNSEEN_LEVEL, FieldSpec, Loans
from softscore.data.tape.schema import mask_sentinels
from softscore.evaluation.feature_effects import format_bin_edge, format_sentinel
from softscore.features.text import tone_and_language
from softscore.features.text.utf8_buffer import pack_texts
from softscore.metrics.weighting import SampleWeight, compute_quantiles

MISSING_BIN_LABEL = "empty"
SENTINEL_BIN_LABEL = "a code for none"
_NOT_APPLICABLE = -1
_UNSEEN_PERCENT_EDGES = np.array([0, 5, 10, 25, 50])


@dataclass(frozen=True)
class BinnedFeature:
    """One monitored variable for a set of applications."""

    name: str
    bin_labels: list[str]
    bin_indices: Ints
    """Each application's bin, or -1 if the variable does not apply to it."""


@dataclass(frozen=True)
class DecileBinner:
    """Bins numeric variables at the deciles of the first values that it is given for each."""

    edges: dict[str, list[float]] = field(default_factory=dict)
    sample_weight: SampleWeight = None
    """The sampling weights of the values from which edges are fitted."""

    def bin_values(self, name: str, values: Floats, unit: str = "") -> BinnedFeature:
        """Bin `values` by the edges of `name`, which are fitted and added if it has none."""
        if name not in self.edges:
            deciles = np.zeros(1)
            if not np.isnan(values).all():
                fractions = np.arange(1, 10) / 10
                deciles = compute_quantiles(values, fractions, self.sample_weight, "lower")
            self.edges[name] = np.unique(deciles).tolist()
        return _bin_by_edges(name, values, np.array(self.edges[name]), unit)

    def get_separate_sentinels(self, field_spec: FieldSpec) -> list[float]:
        """Return the sentinels of a field that have a bin each, or none if they share one.

        They are recorded when the field is first binned. A baseline without that record has one bin
        for all of them.
        """
        name = f"sentinels {field_spec.key}"
        if len(field_spec.sentinel_values) > 1 and f"field {field_spec.key}" not in self.edges:
            self.edges[name] = list(field_spec.sentinel_values)
        return self.edges.get(name, [])


def get_text_presence_name(header: str) -> str:
    """Return the name of the variable whose last bin counts the non-empty texts of a column."""
    return f"{header}: empty share"


def bin_pd_and_fields(loans: Loans, pd: Floats, binner: DecileBinner) -> Iterator[BinnedFeature]:
    """Yield the PD, and then each field that is not a ratio of other fields."""
    yield binner.bin_values("PD", (100 * pd).round(6), "%")
    for field_spec, values in zip(loans.fields, loans.values.T, strict=True):
        if field_spec.kind != "ratio":
            yield _bin_field(field_spec, values, binner)


def bin_text_properties(
    header: str, texts: pl.Series, word_rows: Ints, is_unseen_word: Mask, binner: DecileBinner
) -> Iterator[BinnedFeature]:
    """Yield the presence, length, tone, language and fraction of unseen words of each text.

    Args:
        header: The name of the text column.
        texts: The preprocessed texts.
        word_rows: For each distinct word of each text, the index of that text.
        is_unseen_word: For each of those words, whether it was rare or absent in training.
        binner: Holds the bin edges of the length.
    """
    has_text = (texts != "").to_numpy()
    yield BinnedFeature(
        get_text_presence_name(header), [MISSING_BIN_LABEL, "written"], has_text.astype(np.int64)
    )

    word_counts = texts.str.count_matches(" ", literal=True).to_numpy() + 1
    yield binner.bin_values(f"{header}: length", np.where(has_text, word_counts, np.nan), " words")

    text_buffer = pack_texts(texts.to_list())
    tones = np.where(has_text, tone_and_language.classify_tone(text_buffer), _NOT_APPLICABLE)
    yield BinnedFeature(f"{header}: tone", list(tone_and_language.TONE_NAMES), tones)

    languages = tone_and_language.detect_language(texts, text_buffer)
    yield BinnedFeature(
        f"{header}: language",
        tone_and_language.get_language_names(),
        np.where(has_text, languages, _NOT_APPLICABLE),
    )

    unseen_counts = np.bincount(word_rows, weights=is_unseen_word, minlength=len(texts))
    distinct_counts = np.bincount(word_rows, minlength=len(texts))
    unseen_percents = np.where(has_text, 100 * (unseen_counts / distinct_counts.clip(1)), np.nan)
    yield _bin_by_edges(
        f"{header}: unseen words", unseen_percents, _UNSEEN_PERCENT_EDGES, "% unseen"
    )


def _bin_by_edges(name: str, values: Floats, edges: Floats | Ints, unit: str) -> BinnedFeature:
    edge_labels = [format_bin_edge(edge) for edge in edges]
    bin_labels = [
        f"up to {edge_labels[0]}{unit}",
        *(f"over {low} to {high}{unit}" for low, high in pairwise(edge_labels)),
        f"over {edge_labels[-1]}{unit}",
    ]
    bin_indices = np.where(np.isnan(values), _NOT_APPLICABLE, np.searchsorted(edges, values))
    return BinnedFeature(name, bin_labels, bin_indices)


def _bin_field(field_spec: FieldSpec, values: Floats, binner: DecileBinner) -> BinnedFeature:
    """Bin a field, adding bins for unseen levels or each sentinel, and for missing values."""
    if field_spec.kind == "category":
        bin_labels = [*field_spec.levels, "rare or unseen"]
        bin_indices = np.where(
            values == UNSEEN_LEVEL, len(field_spec.levels), np.nan_to_num(values)
        )
    else:
        numbers = mask_sentinels(field_spec, values)
        unit = " years" if field_spec.kind == "date" else ""
        sentinels = binner.get_separate_sentinels(field_spec)
        deciles = binner.bin_values(f"field {field_spec.key}", numbers, unit)
        sentinel_labels = [format_sentinel(field_spec, sentinel) for sentinel in sentinels]
        bin_labels = [*deciles.bin_labels, *(sentinel_labels or [SENTINEL_BIN_LABEL])]
        bin_indices = np.where(np.isnan(numbers), len(deciles.bin_labels), deciles.bin_indices)
        for bin_index, sentinel in enumerate(sentinels, len(deciles.bin_labels)):
            bin_indices[values == sentinel] = bin_index
    bin_indices = np.where(np.isnan(values), len(bin_labels), bin_indices).astype(np.int64)
    return BinnedFeature(field_spec.name, [*bin_labels, MISSING_BIN_LABEL], bin_indices)
