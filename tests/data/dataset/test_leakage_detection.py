"""The leak screen on simulated loans whose headers say nothing."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit
from scipy.stats import binom, rankdata
from simulated_cases import simulate_loans
from sklearn.metrics import roc_auc_score

from softscore.data.dataset.leakage.findings import LeakageThresholds
from softscore.data.dataset.leakage.histograms import (
    ClassHistograms,
    assign_quantile_bins,
    compute_midranks,
)
from softscore.data.dataset.leakage.identities import find_sum_terms
from softscore.data.dataset.leakage.regions import compute_evidence
from softscore.data.dataset.leakage.sample import ScreenSample
from softscore.data.dataset.leakage_detection import detect_leakage
from softscore.data.dataset.target import Target
from softscore.data.tape.loans import FieldSpec, Loans

ROW_COUNT = 3000
FRAME = simulate_loans(ROW_COUNT)
LABELS = FRAME["bad"].to_numpy()
IS_BAD = LABELS == 1
AMOUNT = FRAME["amount"].to_numpy()
TERM = np.random.default_rng(1).choice([12, 24, 36, 60], ROW_COUNT)
HONEST_COLUMNS = {
    "x1": FRAME["income"].to_numpy(),
    "x2": AMOUNT,
    "x3": FRAME["utilization"].to_numpy(),
    "x4": FRAME["inquiries"].to_numpy(),
    "x5": TERM,
}


def draw_flags(rng, good_rate, bad_rate):
    return rng.random(ROW_COUNT) < np.where(IS_BAD, bad_rate, good_rate)


def draw_score(rng, auc_shift=1.41):
    """The default shift gives an AUC of 0.84."""
    return np.round(700 + 50 * (rng.normal(size=ROW_COUNT) - auc_shift * LABELS))


def make_field(key):
    if key.startswith("category"):
        return FieldSpec(key=key, name=key, kind="category", levels=tuple(map(str, range(100))))
    return FieldSpec(key=key, name=key, kind="number", sentinel_values=(-9.0,))


def screen(columns, texts=None, target=None, group_ids=None, rows=None, **thresholds):
    """Screen `columns` and `texts` beside the honest columns, and return the findings by key."""
    columns = HONEST_COLUMNS | columns
    values = np.column_stack(list(columns.values())).astype(np.float32)
    loans = Loans(tuple(map(make_field, columns)), values, texts or {})
    all_rows = np.arange(ROW_COUNT)
    sample = ScreenSample.draw(
        target or Target(LABELS),
        all_rows if group_ids is None else group_ids,
        all_rows if rows is None else rows,
        seed=0,
    )
    keys = {*columns, *loans.texts}
    findings = detect_leakage(loans, sample, keys, LeakageThresholds(**thresholds))
    return {finding.key: finding for finding in findings}


def list_excluded(findings):
    return sorted(key for key, finding in findings.items() if finding.is_excluded)


@pytest.fixture
def rng():
    return np.random.default_rng(2)


LEAKS = {
    "paid_off_flag": lambda rng: draw_flags(rng, 0.15, 0),
    "payoff_day": lambda rng: np.where(
        draw_flags(rng, 0.4, 0), rng.uniform(1, 900, ROW_COUNT), np.nan
    ),
    "months_on_book": lambda rng: np.where(
        draw_flags(rng, 0.5, 0), TERM, np.ceil(rng.random(ROW_COUNT) * (TERM - 1))
    ),
    "principal_repaid": lambda rng: AMOUNT * np.where(IS_BAD, rng.uniform(0.7, 0.99, ROW_COUNT), 1),
    "rare_recoveries": lambda rng: draw_flags(rng, 0, 0.06) * rng.uniform(1, 900, ROW_COUNT),
    "collection_calls": lambda rng: draw_flags(rng, 0.01, 0.6) * rng.integers(1, 9, ROW_COUNT),
    "overwritten_by_sentinel": lambda rng: np.where(
        draw_flags(rng, 0, 0.1), -9, rng.uniform(0, 50, ROW_COUNT)
    ),
    "smooth_but_too_strong": lambda rng: draw_score(rng, 2.5),
    "category_of_collectors": lambda rng: np.where(
        draw_flags(rng, 0, 0.5), rng.integers(0, 12, ROW_COUNT), rng.integers(12, 100, ROW_COUNT)
    ),
    "category_of_closures": lambda rng: np.where(
        draw_flags(rng, 0.5, 0), rng.integers(0, 20, ROW_COUNT), rng.integers(20, 60, ROW_COUNT)
    ),
}
HONEST_PREDICTORS = {
    "score": draw_score,
    "count": lambda rng: rng.poisson(rng.gamma(0.4, np.where(IS_BAD, 3, 0.6))),
    "often_missing": lambda rng: np.where(
        draw_flags(rng, 0.1, 0.66), np.nan, rng.random(ROW_COUNT)
    ),
    "adverse_flag": lambda rng: draw_flags(rng, 0.02, 0.2),
    "secured_flag": lambda rng: draw_flags(rng, 0.2, 0.04),
    "category_of_grades": lambda rng: np.clip(draw_score(rng) // 12 - 35, 0, 40),
}


@pytest.mark.parametrize("name", LEAKS)
def test_leak_is_the_only_column_excluded(name, rng):
    key = "category" if name.startswith("category") else "x9"
    assert list_excluded(screen({key: LEAKS[name](rng)})) == [key]


@pytest.mark.parametrize("name", HONEST_PREDICTORS)
def test_honest_predictor_is_kept(name):
    key = "category" if name.startswith("category") else "x9"
    for seed in range(10, 15):
        assert not list_excluded(
            screen({key: HONEST_PREDICTORS[name](np.random.default_rng(seed))})
        )


def test_honest_predictors_are_kept_beside_leaks(rng):
    columns = {name: draw(rng) for name, draw in (HONEST_PREDICTORS | LEAKS).items()}
    assert list_excluded(screen(columns)) == sorted(LEAKS)


def test_evidence_names_the_reference_and_both_shares(rng):
    finding = screen({"x9": LEAKS["principal_repaid"](rng)})["x9"]
    assert (finding.grade, finding.reference_key) == ("certain", "x2")
    assert finding.reason == (
        'a leak: its ratio to "x2" is 1 for 100.0% of repaid loans and no defaulted loans'
    )


def test_familiar_header_lowers_a_grade_unless_it_is_certain(rng):
    assert screen({"x9": draw_score(rng)})["x9"].grade == "borderline"
    assert not screen({"bureau_score": draw_score(rng)})
    assert screen({"bureau_score": draw_score(rng, 2.2)})["bureau_score"].grade == "borderline"
    leak = np.where(draw_flags(rng, 0, 0.4), 300, draw_score(rng, 0.5))
    assert screen({"bureau_score": leak})["bureau_score"].grade == "certain"


def test_thresholds_are_applied(rng):
    assert list_excluded(screen({"x9": draw_score(rng)}, column_auc=0.8)) == ["x9"]
    assert not screen({"x9": LEAKS["rare_recoveries"](rng)}, pocket_loans=100)


def test_terms_and_repeats_of_a_leak_are_doubtful(rng):
    principal = LEAKS["principal_repaid"](rng).round(2)
    interest = (AMOUNT * rng.uniform(0.01, 0.1, ROW_COUNT)).round(2)
    late_fee = draw_flags(rng, 0.03, 0.1) * 15
    service_fee = interest * rng.uniform(0.09, 0.11, ROW_COUNT)
    columns = {"x6": principal, "x7": interest, "x8": late_fee, "x9": service_fee}
    findings = screen(columns | {"x10": principal + interest + late_fee, "x11": AMOUNT - principal})
    assert list_excluded(findings) == ["x10", "x11", "x6", "x7", "x8", "x9"]
    assert findings["x8"].reason.startswith("a suspected leak: it is a term of a sum with")
    assert findings["x9"].reason == 'a suspected leak: it repeats the leak "x7"'


def test_refreshed_score_is_excluded_only_on_a_tape_with_other_leaks(rng):
    original = draw_score(rng, 0.4)
    refreshed = np.round(original + 40 * rng.normal(size=ROW_COUNT) - 70 * LABELS)
    columns = {"x6": original, "x7": refreshed}
    assert not list_excluded(screen(columns))
    findings = screen(columns | {"x8": LEAKS["payoff_day"](rng)})
    assert list_excluded(findings) == ["x7", "x8"]
    assert 'a later value of "x6"' in findings["x7"].evidence


def test_text_is_excluded_only_if_its_words_give_the_outcome_away(rng):
    purposes = rng.choice(["a new car", "to fix the roof", "stock for my shop"], ROW_COUNT)
    honest = np.char.add(purposes, np.where(draw_flags(rng, 0.05, 0.2), " urgently", ""))
    notes = rng.choice(
        [" Collector called", " charged off", " 已核销", " sold to agency"], ROW_COUNT
    )
    leaking = np.char.add(honest, np.where(draw_flags(rng, 0, 0.4), notes, ""))
    findings = screen({}, texts={"honest": pl.Series(honest), "leaking": pl.Series(leaking)})
    assert list(findings) == ["leaking"]
    assert "has words such as" in findings["leaking"].evidence
    assert not screen({}, texts={"empty": pl.Series([""] * ROW_COUNT)})


def test_copies_of_one_loan_are_not_evidence():
    is_copy = IS_BAD & (IS_BAD.cumsum() <= 40)
    group_ids = np.where(is_copy, -1, np.arange(ROW_COUNT))
    assert list_excluded(screen({"x9": is_copy})) == ["x9"]
    assert not screen({"x9": is_copy}, group_ids=group_ids)


def test_purity_is_measured_in_the_weighted_population(rng):
    """The segment's repaid loans were sampled at a hundredth of the others' rate."""
    is_in_segment = draw_flags(rng, 0.003, 0.4)
    target = Target(LABELS, sample_weight=np.where(is_in_segment & ~IS_BAD, 100.0, 1.0))
    assert list_excluded(screen({"x9": is_in_segment})) == ["x9"]
    assert not screen({"x9": is_in_segment}, target=target)


def test_outcomes_outside_the_rows_are_not_read():
    is_new = np.arange(ROW_COUNT) >= 2000
    assert not screen({"x9": IS_BAD & is_new}, rows=np.flatnonzero(~is_new))


def test_noise_columns_give_no_finding_and_do_not_hide_a_leak(rng):
    noise = [rng.lognormal(size=(300, ROW_COUNT)), rng.poisson(0.03, (300, ROW_COUNT))]
    columns = {f"noise{index}": column for index, column in enumerate(np.vstack(noise))}
    findings = screen(columns | {"x9": LEAKS["principal_repaid"](rng)}, rows=np.arange(600))
    assert list(findings) == ["x9"]


def test_degenerate_columns_give_no_finding():
    constants = {"x7": np.nan, "x8": 0, "x9": 1e30, "category": np.nan}
    assert not screen({key: np.full(ROW_COUNT, value) for key, value in constants.items()})


def test_midranks_match_scipy(rng):
    values = rng.integers(0, 20, (5, 200)).astype(float)
    expected = (rankdata(values, axis=1) - 0.5) / 200
    assert compute_midranks(values, np.ones(200)) == pytest.approx(expected, abs=1e-6)


def test_binned_auc_matches_scikit_learn(rng):
    score = draw_score(rng)
    weights = rng.uniform(0.5, 2, ROW_COUNT)
    all_rows = np.arange(ROW_COUNT)
    sample = ScreenSample.draw(
        replace(Target(LABELS), sample_weight=weights), all_rows, all_rows, 0
    )
    bins = assign_quantile_bins(score[None], sample)
    (auc,) = ClassHistograms.from_bins(bins, sample, "number").compute_aucs()
    assert auc == pytest.approx(roc_auc_score(LABELS, -score, sample_weight=weights), abs=0.003)


@pytest.mark.parametrize(("inside", "outside"), [((30, 0), (100, 900)), ((80, 5), (40, 60))])
def test_evidence_matches_a_numerical_likelihood_ratio(inside, outside):
    def compute_log_likelihood(inside_rate, outside_rate):
        inside_term = binom.logpmf(inside[0], sum(inside), inside_rate)
        return inside_term + binom.logpmf(outside[0], sum(outside), outside_rate)

    null_fit = minimize_scalar(
        lambda log_odds: -compute_log_likelihood(expit(log_odds + np.log(3)), expit(log_odds))
    )
    best = compute_log_likelihood(inside[0] / sum(inside), outside[0] / sum(outside))
    evidence = compute_evidence(np.array(inside, float), np.array(outside, float), 3)
    assert evidence == pytest.approx(best + null_fit.fun, abs=1e-5)


def test_sum_terms_omit_the_principal_and_unrelated_columns(rng):
    repaid = (AMOUNT * rng.random(ROW_COUNT)).round(2)
    columns = np.array([rng.lognormal(8, 1, ROW_COUNT), AMOUNT, repaid])
    assert find_sum_terms(AMOUNT - repaid, columns) == [2]
    assert find_sum_terms(AMOUNT - 0.9 * repaid, columns) == []
