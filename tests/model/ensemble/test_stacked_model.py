import numpy as np
import pytest
from fake_signals import LinearScorer, LinearSignal

from softscore.data.tape.loans import FieldSpec, Loans
from softscore.model.ensemble.meta_learner import Calibration, MetaLearner
from softscore.model.ensemble.stacked_model import StackedModel

COEFFICIENTS = np.array([1.0, -2.0, 0.0])
INTERCEPT = -1.5
SIGNAL_COEFFICIENT = 0.5


class ExpensiveLinearSignal(LinearSignal):
    is_expensive_to_score = True


def create_stacked_model(signal):
    meta_learner = MetaLearner(
        np.array([SIGNAL_COEFFICIENT]), np.array([False]), calibration=Calibration(INTERCEPT)
    )
    return StackedModel((signal,), (LinearScorer(COEFFICIENTS).to_arrays(),), meta_learner)


def create_loans(loan_count):
    fields = tuple(FieldSpec(key=key, name=key, kind="number") for key in "abc")
    values = np.random.default_rng(0).normal(size=(loan_count, 3)).astype(np.float32)
    return Loans(fields, values, {})


@pytest.mark.parametrize("signal_class", [LinearSignal, ExpensiveLinearSignal])
@pytest.mark.parametrize("loan_count", [10, 3000], ids=["one-chunk", "several-chunks"])
def test_score_with_cached_log_odds_gives_each_field_its_own_contribution(signal_class, loan_count):
    stacked_model = create_stacked_model(signal_class())
    loans = create_loans(loan_count)
    cached_log_odds = stacked_model.score(loans).signal_log_odds

    output = stacked_model.score(loans, explain=True, cached_log_odds=cached_log_odds)

    expected = SIGNAL_COEFFICIENT * COEFFICIENTS * loans.values
    assert output.contributions == pytest.approx(expected)
    assert output.fused.log_odds == pytest.approx(INTERCEPT + expected.sum(axis=1))


def test_score_reuses_cached_log_odds_only_for_expensive_signal():
    loans = create_loans(10)
    cached_log_odds = np.full((10, 1), 4.0)
    expensive_model = create_stacked_model(ExpensiveLinearSignal())
    cheap_model = create_stacked_model(LinearSignal())

    expensive_output = expensive_model.score(loans, cached_log_odds=cached_log_odds)
    cheap_output = cheap_model.score(loans, cached_log_odds=cached_log_odds)

    assert expensive_output.signal_log_odds == pytest.approx(cached_log_odds)
    assert cheap_output.signal_log_odds[:, 0] == pytest.approx(loans.values @ COEFFICIENTS)


def test_rescore_fields_keeps_cached_log_odds_of_signal_that_stores_the_loans():
    class RowStoringSignal(LinearSignal):
        stores_training_rows = True

    stacked_model = create_stacked_model(RowStoringSignal())
    loans = create_loans(10)
    cached_log_odds = np.full((10, 1), 4.0)

    training_log_odds = stacked_model.rescore_fields(loans, cached_log_odds, is_training_data=True)
    new_log_odds = stacked_model.rescore_fields(loans, cached_log_odds)

    assert training_log_odds == pytest.approx(INTERCEPT + SIGNAL_COEFFICIENT * 4.0)
    assert new_log_odds == pytest.approx(stacked_model.score(loans).fused.log_odds)
    assert (cached_log_odds == 4.0).all()
