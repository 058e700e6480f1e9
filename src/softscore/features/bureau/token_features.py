"""Converts a segment's entries to one sparse TF-IDF row per loan.

Each attribute of an entry is binned by its category or by the octile of its rank. The entry then
has a token for each binned attribute and for each pair of them. A loan's row holds
`(1 + log(count)) * idf` for each token, scaled to unit length.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

from softscore.arrays import Floats, Ints, NamedArrays
from softscore.data.tape.credit_files import SegmentRecords
from softscore.features.bureau.rank_features import (
    fit_rank_table,
    get_numeric_attributes,
    interpolate_ranks,
)

_RANK_BIN_COUNT = 8
_MIN_LOANS_PER_TOKEN = 10
_MIN_SQUARED_NORM = 0.5
"""A non-zero weight is at least 1, so a smaller squared norm is rounding error."""
# Columns of the pair table.
_FIRST_ATTRIBUTE, _SECOND_ATTRIBUTE, _SECOND_BIN_COUNT, _FIRST_TOKEN = range(4)


@dataclass(frozen=True)
class SegmentTokenFeatures:
    """The fitted token vectorizer of one segment.

    Attributes:
        attribute_ranks: The rank table of the entries' numbers and ages.
        pair_table: A row for each pair of attributes, including each attribute with itself.
        idf: Each token's inverse document frequency, or 0 if too few training loans had it.
    """

    attribute_ranks: Floats
    pair_table: Ints
    idf: Floats

    @classmethod
    def fit(cls, records: SegmentRecords) -> tuple[SegmentTokenFeatures, Any]:
        """Return the vectorizer fitted to `records`, and their sparse TF-IDF matrix."""
        from scipy.sparse import csr_array

        loan_count = len(records.counts)
        attribute_ranks = fit_rank_table(get_numeric_attributes(records))
        pair_table, token_count = _build_pair_table(records, len(attribute_ranks))
        values, tokens, row_pointers = _build_term_frequencies(
            _bin_attributes(records, attribute_ranks), records.offsets, pair_table, token_count
        )
        document_counts = np.bincount(tokens, minlength=token_count)
        idf = 1 + np.log(loan_count / document_counts.clip(1))
        idf *= document_counts >= _MIN_LOANS_PER_TOKEN
        values *= idf.astype(np.float32)[tokens]
        matrix = csr_array((values, tokens, row_pointers), (loan_count, token_count))
        norms = np.sqrt(matrix.power(2) @ np.ones(token_count, np.float32))
        matrix.data /= np.repeat(norms.clip(1e-9), np.diff(row_pointers))
        return cls(attribute_ranks, pair_table, idf), matrix

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> SegmentTokenFeatures:
        return cls(arrays["facts"], arrays["pairs"], arrays["rarity"])

    def to_arrays(self) -> NamedArrays:
        return {"facts": self.attribute_ranks, "pairs": self.pair_table, "rarity": self.idf}

    def compute_scores(
        self, records: SegmentRecords, coefficients: Floats, leave_one_out: bool
    ) -> tuple[Floats, Floats]:
        """Multiply each loan's TF-IDF row by a coefficient vector.

        Args:
            records: The loans' entries.
            coefficients: A coefficient for each token.
            leave_one_out: Whether to compute the second result, which is otherwise empty.

        Returns:
            Each loan's score, and for each entry the score of its loan without that entry.
        """
        bins = _bin_attributes(records, self.attribute_ranks)
        return _score_loans(
            bins, records.offsets, self.pair_table, self.idf, coefficients, leave_one_out
        )


def _build_pair_table(records: SegmentRecords, numeric_count: int) -> tuple[Ints, int]:
    """Return the pair table and the number of tokens. Each pair has a contiguous token range."""
    segment = records.segment
    bin_counts = [_RANK_BIN_COUNT + 1] * numeric_count
    for index in segment.get_attribute_indices("code"):
        bin_counts.append(len(segment.attributes[index].categories) + 1)
    pairs = []
    token_count = 0
    for second in range(len(bin_counts)):
        for first in range(second + 1):
            pairs.append((first, second, bin_counts[second], token_count))
            token_count += bin_counts[first] * bin_counts[second]
    return np.array(pairs), token_count


def _bin_attributes(records: SegmentRecords, attribute_ranks: Floats) -> Ints:
    """Return each entry's bins: numeric attributes, then coded ones. 0 is a missing value."""
    ranks = interpolate_ranks(get_numeric_attributes(records), attribute_ranks, np.nan)
    rank_bins = np.minimum(np.floor(ranks * _RANK_BIN_COUNT), _RANK_BIN_COUNT - 1)
    categories = records.values[:, records.segment.get_attribute_indices("code")]
    bins = np.hstack([rank_bins, categories]) + 1
    return np.where(np.isnan(bins), 0, bins).astype(np.int32, order="C")


@njit(cache=True, nogil=True, inline="always")
def _get_token(bins: Ints, entry: int, pair_table: Ints, pair: int) -> int:
    first_bin = bins[entry, pair_table[pair, _FIRST_ATTRIBUTE]]
    second_bin = bins[entry, pair_table[pair, _SECOND_ATTRIBUTE]]
    token_offset = first_bin * pair_table[pair, _SECOND_BIN_COUNT] + second_bin
    return pair_table[pair, _FIRST_TOKEN] + token_offset


@njit(cache=True, nogil=True)
def _count_tokens(
    bins: Ints, start: int, end: int, pair_table: Ints, token_counts: Ints, unique_tokens: Ints
) -> int:
    """Count the tokens of the entries `start:end`, and return the number of unique ones.

    `token_counts` must be all zeros. `unique_tokens` is filled, and needs one spare element.
    """
    unique_count = 0
    for entry in range(start, end):
        for pair in range(len(pair_table)):
            token = _get_token(bins, entry, pair_table, pair)
            # Branch-free append: the element is overwritten unless the token is new.
            unique_tokens[unique_count] = token
            unique_count += token_counts[token] == 0
            token_counts[token] += 1
    return unique_count


@njit(cache=True, nogil=True)
def _tabulate_term_frequencies(offsets: Ints) -> Floats:
    """Return `1 + log(count)` for each possible count, and 0 for a count of 0."""
    max_count = np.diff(offsets).max() if len(offsets) > 1 else 0
    return np.concatenate((np.zeros(1), 1 + np.log(np.arange(1, max_count + 1))))


@njit(cache=True, nogil=True)
def _build_term_frequencies(
    bins: Ints, offsets: Ints, pair_table: Ints, token_count: int
) -> tuple[Floats, Ints, Ints]:
    """Return the CSR values, column indices and row pointers of the loans' term frequencies."""
    term_frequencies = _tabulate_term_frequencies(offsets)
    capacity = len(bins) * len(pair_table) + 1
    values = np.empty(capacity, np.float32)
    tokens = np.empty(capacity, np.int32)
    row_pointers = np.zeros(len(offsets), np.int32)
    token_counts = np.zeros(token_count, np.int32)
    for loan in range(len(offsets) - 1):
        row_start = row_pointers[loan]
        row_end = row_start + _count_tokens(
            bins, offsets[loan], offsets[loan + 1], pair_table, token_counts, tokens[row_start:]
        )
        for position in range(row_start, row_end):
            values[position] = term_frequencies[token_counts[tokens[position]]]
            token_counts[tokens[position]] = 0
        row_pointers[loan + 1] = row_end
    return values[: row_pointers[-1]], tokens[: row_pointers[-1]], row_pointers


@njit(cache=True, nogil=True)
def _score_loans(
    bins: Ints,
    offsets: Ints,
    pair_table: Ints,
    idf: Floats,
    coefficients: Floats,
    leave_one_out: bool,
) -> tuple[Floats, Floats]:
    loan_scores = np.zeros(len(offsets) - 1)
    leave_one_out_scores = np.zeros(len(bins) if leave_one_out else 0)
    term_frequencies = _tabulate_term_frequencies(offsets)
    token_counts = np.zeros(len(idf), np.int32)
    unique_tokens = np.empty(len(idf) + 1, np.int32)
    for loan in range(len(loan_scores)):
        start = offsets[loan]
        end = offsets[loan + 1]
        unique_count = _count_tokens(bins, start, end, pair_table, token_counts, unique_tokens)
        dot_product = 0.0
        squared_norm = 0.0
        for token in unique_tokens[:unique_count]:
            weight = term_frequencies[token_counts[token]] * idf[token]
            dot_product += weight * coefficients[token]
            squared_norm += weight**2
        if squared_norm:
            loan_scores[loan] = dot_product / np.sqrt(squared_norm)
        if leave_one_out:
            for entry in range(start, end):
                reduced_product = dot_product
                reduced_squared_norm = squared_norm
                for pair in range(len(pair_table)):
                    token = _get_token(bins, entry, pair_table, pair)
                    weight = term_frequencies[token_counts[token]] * idf[token]
                    reduced_weight = term_frequencies[token_counts[token] - 1] * idf[token]
                    reduced_product += (reduced_weight - weight) * coefficients[token]
                    reduced_squared_norm += reduced_weight**2 - weight**2
                if reduced_squared_norm > _MIN_SQUARED_NORM:
                    leave_one_out_scores[entry] = reduced_product / np.sqrt(reduced_squared_norm)
        for token in unique_tokens[:unique_count]:
            token_counts[token] = 0
    return loan_scores, leave_one_out_scores
