"""Proxy detection: how well each signal, theme, text and field separates two protected groups."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from softscore.arrays import Floats, Ints, Mask
from softscore.data.dataset.splitting import assign_folds, compute_group_ids
from softscore.data.dataset.target import Target
from softscore.data.tape.binning import FieldBinner, sum_by_bin
from softscore.data.tape.loans import Loans
from softscore.evaluation.base_report import BaseReport
from softscore.metrics.ranking import compute_auc
from softscore.metrics.weighting import SampleWeight, apply_weights, compute_mean, take_weights
from softscore.model.ensemble.cross_fitting import cross_fit_signal
from softscore.signals import TrainingData
from softscore.signals.ngrams import NgramSignal

_PRIOR_LOAN_COUNT = 20
_MAX_TEXTS_PER_GROUP = 3000
_TEXT_FOLD_COUNT = 3


class Proxy(BaseReport):
    """An input's AUC for group membership: 0.5 reveals nothing, and 1 identifies the group."""

    kind: Literal["signal", "theme", "text", "field"]
    name: str
    auc: float


@dataclass(frozen=True)
class ProxyDetector:
    """The inputs of a set of loans, to be tested as proxies for any pair of groups."""

    loans: Loans
    signal_log_odds: dict[str, Floats]
    theme_masks: dict[str, Mask]
    text_headers: dict[str, str]
    """The header of each text column, by key."""
    seed: int
    sample_weight: SampleWeight = None

    def rank_proxies(self, is_member: Mask, is_reference: Mask) -> list[Proxy]:
        """Return every input's AUC for separating the two groups, in descending order."""
        rows = np.flatnonzero(is_member | is_reference)
        membership = is_member[rows].astype(np.int64)
        sample_weight = take_weights(self.sample_weight, rows)
        proxies = []
        for name, log_odds in self.signal_log_odds.items():
            auc = compute_auc(membership, log_odds[rows], sample_weight).value
            proxies.append(Proxy(kind="signal", name=name, auc=max(auc, 1 - auc)))
        for name, has_theme in self.theme_masks.items():
            member_fraction = compute_mean(has_theme, self.sample_weight, is_member)
            reference_fraction = compute_mean(has_theme, self.sample_weight, is_reference)
            auc = 0.5 + (member_fraction - reference_fraction) / 2
            proxies.append(Proxy(kind="theme", name=name, auc=max(auc, 1 - auc)))
        for key, header in self.text_headers.items():
            auc = self._compute_text_auc(key, rows, membership)
            proxies.append(Proxy(kind="text", name=header, auc=auc))
        if self.loans.fields:
            field_aucs = self._compute_field_aucs(rows, membership).tolist()
            for field, auc in zip(self.loans.fields, field_aucs, strict=True):
                proxies.append(Proxy(kind="field", name=field.name, auc=auc))
        return sorted(proxies, key=lambda proxy: -proxy.auc)

    @cached_property
    def _bin_indices(self) -> Ints:
        rows = np.arange(len(self.loans))
        return FieldBinner.fit(self.loans, rows).assign_bins(self.loans, rows)

    def _compute_field_aucs(self, rows: Ints, membership: Ints) -> Floats:
        """Return the larger of two AUCs for each field.

        One orders the field's bins by value. The other splits the loans into two folds, and orders
        each fold's bins by the fraction of members that they have in the other fold.
        """
        fold_ids = assign_folds(membership, rows, 2, self.seed)
        bin_indices = self._bin_indices[rows]
        sample_weight = take_weights(self.sample_weight, rows)

        def count_by_bin(fold_id: int, label: int) -> Floats:
            is_counted = (fold_ids == fold_id) & (membership == label)
            return sum_by_bin(
                bin_indices, apply_weights(is_counted.astype(np.float64), sample_weight)
            )

        # The axes are fold, membership, field and bin.
        counts = np.array([[count_by_bin(fold, 0), count_by_bin(fold, 1)] for fold in (0, 1)])
        smoothed_member_counts = counts[:, 1] + _PRIOR_LOAN_COUNT * compute_mean(
            membership, sample_weight
        )
        member_fractions = smoothed_member_counts / (counts.sum(axis=1) + _PRIOR_LOAN_COUNT)
        order_from_other_fold = np.argsort(member_fractions[::-1], axis=2)[:, None]
        reordered_counts = np.take_along_axis(counts, order_from_other_fold, axis=3)
        fold_aucs = [_compute_binned_auc(*fold_counts) for fold_counts in reordered_counts]
        monotone_aucs = 0.5 + np.abs(_compute_binned_auc(*counts.sum(axis=0)) - 0.5)
        return np.maximum(np.mean(fold_aucs, axis=0), monotone_aucs)

    def _compute_text_auc(self, key: str, rows: Ints, membership: Ints) -> float:
        """Return the out-of-fold AUC of a unigram model that predicts membership from a text."""
        rng = np.random.default_rng(self.seed)
        shuffled_groups = [rng.permutation(np.flatnonzero(membership == label)) for label in (0, 1)]
        sampled = np.concatenate([indices[:_MAX_TEXTS_PER_GROUP] for indices in shuffled_groups])
        loans = self.loans.take(rows[sampled])
        labels = membership[sampled]
        duplicate_group_ids = compute_group_ids(len(loans), [], [loans.texts[key]])
        if np.bincount(duplicate_group_ids).max() > len(loans) / 2:
            return 0.5
        signal = NgramSignal(column=key, sizes=(1, 1), min_texts=3)
        training_data = TrainingData.create_unweighted(
            np.arange(len(loans)), Target(labels), self.seed
        )
        fold_ids = assign_folds(labels, duplicate_group_ids, _TEXT_FOLD_COUNT, self.seed)
        cross_fit = cross_fit_signal(signal, signal.prepare(loans), training_data, fold_ids)
        sample_weight = take_weights(self.sample_weight, rows[sampled])
        return max(compute_auc(labels, cross_fit.out_of_fold_log_odds, sample_weight).value, 0.5)


def _compute_binned_auc(reference_counts: Floats, member_counts: Floats) -> Floats:
    """Return the AUC of each row of bin counts, with the bins ranked in the order given."""
    pair_counts = np.maximum(reference_counts.sum(axis=1) * member_counts.sum(axis=1), 1)
    lower_reference_counts = reference_counts.cumsum(axis=1) - reference_counts / 2
    return (member_counts * lower_reference_counts).sum(axis=1) / pair_counts
