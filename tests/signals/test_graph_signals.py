"""The similarity and referral signals, called without the training pipeline."""

import numpy as np
import polars as pl
import pytest

from softscore import SoftscoreError
from softscore.features.graph.memory_limits import check_graph_size
from softscore.signals import FieldSpec, Loans, ReferrerScorer, Target, TrainingData
from softscore.signals.referrals import ReferralSignal
from softscore.signals.similarity import SimilaritySignal

LOAN_COUNT = 300
ALL_ROWS = np.arange(LOAN_COUNT)


@pytest.fixture(scope="module")
def training_data():
    labels = np.random.default_rng(1).integers(2, size=LOAN_COUNT)
    return TrainingData.create_unweighted(ALL_ROWS, Target(labels), seed=0)


@pytest.fixture(scope="module")
def referrals():
    """Random referrals among 25 people. Every seventh outcome never becomes known."""
    rng = np.random.default_rng(0)
    borrowers, referrers = rng.integers(25, size=(2, LOAN_COUNT)).astype(str)
    days = rng.integers(100, size=LOAN_COUNT).astype(float)
    known_days = days + rng.integers(30, size=LOAN_COUNT)
    known_days[::7] = np.nan
    columns = {
        "borrower": borrowers,
        "referrer": referrers,
        "application_day": days,
        "decision_day": days,
    }
    return pl.DataFrame(columns | {"outcome_day": known_days})


def test_referral_scorer_counts_only_events_before_the_application(referrals, training_data):
    signal = ReferralSignal()
    scorer = signal.load(signal.fit(referrals, training_data).to_arrays())
    assert isinstance(scorer, ReferrerScorer)
    event_counts = scorer.history.count_prior_events(referrals)
    columns = {name: referrals[name].to_numpy() for name in referrals.columns}
    for row_index, (referrer, day) in enumerate(
        referrals.select("referrer", "application_day").rows()
    ):
        is_same_referrer = columns["referrer"] == referrer
        expected = [np.sum(is_same_referrer & (columns["decision_day"] < day))]
        for is_linked in (columns["borrower"] == referrer, is_same_referrer):
            known_labels = training_data.labels[is_linked & (columns["outcome_day"] < day)]
            expected += [np.sum(known_labels == 1), np.sum(known_labels == 0)]
        assert event_counts[row_index].tolist() == expected


def test_similarity_signal_skips_constrained_fields():
    fields = (
        FieldSpec(key="debt", name="debt", kind="number", monotone_constraint=1),
        FieldSpec(key="age", name="age", kind="number"),
    )
    loans = Loans(fields, np.array([[1.0, 2.0]] * 100), {})
    signal = SimilaritySignal()
    assert signal.get_feature_keys(loans) == ["age"]
    assert (signal.prepare(loans).values == 2).all()
    assert signal.expand_for_data(Loans(fields[:1], loans.values[:, :1], {})) == []


def test_check_graph_size_names_the_largest_feasible_alpha():
    expected_message = r"alpha of 5 among 100,000 .* largest that fits is 0.5"
    with pytest.raises(SoftscoreError, match=expected_message):
        check_graph_size(SimilaritySignal(graph="threshold", alpha=5), 100_000)
