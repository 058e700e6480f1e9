"""Tests a text column for words that give the outcome away, as a collector's notes do."""

import numpy as np
import polars as pl

from softscore.arrays import Ints, Mask
from softscore.data.dataset.leakage.column_tests import ColumnTester
from softscore.data.dataset.leakage.findings import LeakFinding
from softscore.data.dataset.leakage.regions import MIN_LIKELIHOOD_RATIO, compute_evidence
from softscore.data.dataset.leakage.sample import ScreenSample
from softscore.errors import format_values

_WORD_PATTERN = r"\p{Han}{1,2}|[\p{L}\p{M}--\p{Han}]{2,}"
_EDGE_CHARACTERS = 300
"""A long text is read at its start and at its end, where later notes are added."""
_MIN_WORD_EVIDENCE = 4.0
_MIN_COVERAGE = 0.1
"""Honest texts have rare words that only one class uses, so markers must cover this much of it."""


def find_text_leaks(tester: ColumnTester, key: str, text: pl.Series) -> list[LeakFinding]:
    """Return the findings on the column `key`, whose `text` has a row for each sampled loan.

    For each class, one half of the sample selects the words that mark it, and the other half is
    tested for whether it has any of them. That flag is then screened as a category is, and so is
    whether the text is empty.
    """
    sample = tester.sample
    loans, word_ids, words = _index_words(text.fill_null(""))
    flags = [(text.fill_null("") != "").to_numpy()]
    predicates = [("is empty", "is filled")]
    for label in (0, 1):
        has_marker, marker_ids = _flag_marker_words(sample, loans, word_ids, len(words), label)
        if sample.class_weight[has_marker & (sample.labels == label)].sum() >= _MIN_COVERAGE:
            examples = format_values(words.gather(marker_ids[:3]))
            flags.append(has_marker)
            predicates.append((f"lacks words such as {examples}", f"has words such as {examples}"))
    results = tester.test_bins(
        np.array(flags, dtype=np.int64),
        kind="category",
        describe_bins=lambda row, bins: predicates[row][bins[0]],
    )
    return [
        LeakFinding(key, result.grade, f"it {result.evidence}")
        for result in results
        if result.grade
    ]


def _index_words(text: pl.Series) -> tuple[Ints, Ints, pl.Series]:
    """Return the loan and the word id of each distinct word of each text, and the words by id."""
    cell = pl.col("text")
    edges = cell.str.head(_EDGE_CHARACTERS) + " " + cell.str.tail(_EDGE_CHARACTERS)
    excerpt = pl.when(cell.str.len_bytes() > 2 * _EDGE_CHARACTERS).then(edges).otherwise(cell)
    occurrences = (
        text.to_frame("text")
        .select(word=excerpt.str.to_lowercase().str.extract_all(_WORD_PATTERN).list.unique())
        .with_row_index("loan")
        .explode("word")
        .drop_nulls()
    )
    words = occurrences["word"].unique().sort()
    word_ids = occurrences["word"].cast(pl.Enum(words)).to_physical().to_numpy()
    return occurrences["loan"].to_numpy(), word_ids.astype(np.int64), words


def _flag_marker_words(
    sample: ScreenSample, loans: Ints, word_ids: Ints, word_count: int, label: int
) -> tuple[Mask, Ints]:
    """Return whether each loan has a word that marks the class `label` in the other half.

    The ids of those words are also returned, with the strongest first.
    """
    has_marker = np.zeros(len(sample), dtype=bool)
    total_evidence = np.zeros(word_count)
    for half in (0, 1):
        is_selecting = sample.halves == half
        weights = [
            sample.evidence_weight * (is_selecting & (sample.labels == marked_label))
            for marked_label in (label, 1 - label)
        ]
        totals = np.sum(weights, axis=1, keepdims=True)
        inside = np.array([np.bincount(word_ids, weight[loans], word_count) for weight in weights])
        evidence = compute_evidence(inside, totals - inside, null_odds_ratio=2)
        is_pure = inside[0] * totals[1] >= MIN_LIKELIHOOD_RATIO * inside[1] * totals[0]
        is_marker = is_pure & (evidence >= _MIN_WORD_EVIDENCE)
        has_marker[loans[is_marker[word_ids] & ~is_selecting[loans]]] = True
        total_evidence += evidence * is_marker
    return has_marker, np.argsort(-total_evidence, kind="stable")[
        : np.count_nonzero(total_evidence)
    ]
