import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated_cases import simulate_loans

import softscore
from softscore import SoftscoreError
from softscore.data.dataset.column_overrides import ColumnOverrides
from softscore.data.inference.association import (
    compute_determination,
    compute_rank_scores,
    correlate_columns,
)
from softscore.data.inference.resolution import draft_profile, resolve_profile

ROW_COUNT = 1500
RNG = np.random.default_rng(1)
LOANS = simulate_loans(ROW_COUNT)
AGES = (18 + 60 * RNG.beta(2, 3.5, ROW_COUNT)).astype(int)
SUB_GRADES = RNG.integers(0, 35, ROW_COUNT)
RATES = np.round(6 + 0.55 * SUB_GRADES + RNG.normal(0, 0.3, ROW_COUNT), 2)
TERMS = RNG.choice([36, 60], ROW_COUNT)
STATES = RNG.choice(["CA", "NY", "TX", "FL", "OH", "WA", "GA", "NV"], ROW_COUNT)


@pytest.fixture
def infer(load_table):
    def infer_profile(columns, **options):
        frame = LOANS.with_columns(pl.Series(name, values) for name, values in columns.items())
        return draft_profile(load_table(frame), None, ColumnOverrides(target="bad", **options))

    return infer_profile


def choose(*values):
    return RNG.choice(values, ROW_COUNT)


@pytest.mark.parametrize(
    "values",
    [
        choose("M", "F"),
        choose("Nam", "Nữ"),
        choose("男", "女"),
        choose("casado", "soltero", "viudo"),
        choose("Islam", "Kristen", "Hindu"),
        choose("18-25", "26-35", "36-50", "51-65", "65+"),
        choose(*(f"{code:05}" for code in RNG.integers(1000, 99_999, 80))),
        choose(*RNG.integers(10_000, 99_999, 80)),
        STATES,
        AGES,
        2020 - AGES,
        -(AGES * 365 + RNG.integers(0, 365, ROW_COUNT)),
    ],
)
def test_protected_trait_is_recognised_by_its_values_alone(infer, values):
    assert infer({"x1": values}).profile.protected == ("x1",)


@pytest.mark.parametrize(
    "values",
    [
        choose("Y", "N"),
        choose(12, 24, 36, 48, 60, 72),
        choose("rent", "own", "mortgage"),
        np.round(RNG.normal(38, 12, ROW_COUNT).clip(0), 1),
        RNG.integers(0, 100, ROW_COUNT),
        RNG.normal(690, 50, ROW_COUNT).astype(int),
        RNG.integers(10_000, 99_999, ROW_COUNT),
        RNG.integers(100, 999, ROW_COUNT) * 100,
    ],
)
def test_ordinary_values_under_an_anonymous_header_stay_an_input(infer, values):
    profile = infer({"x1": values}).profile
    assert "x1" in (*profile.fields, *profile.categories)


def test_known_input_is_not_protected_for_resembling_ages(infer):
    assert not infer(
        {"months_at_address": AGES, "payment_frequency": choose("M", "F")}
    ).profile.protected


@pytest.mark.parametrize(
    ("source", "values"),
    [
        ({"age": AGES}, np.log(AGES)),
        ({"age": AGES}, (AGES >= 60).astype(int)),
        ({"age": AGES}, np.array(list("kqzw"))[AGES // 15 % 4]),
        ({"age": AGES}, LOANS["income"].to_numpy() / AGES),
        ({"state": STATES}, np.isin(STATES, ["CA", "WA", "NV"])),
        ({"state": STATES}, np.char.add(np.char.add("branch ", STATES), choose("1", "2", "3"))),
    ],
)
def test_column_that_follows_from_a_protected_trait_is_protected(infer, source, values):
    draft = infer({**source, "x1": values})
    assert "x1" in draft.profile.protected
    assert next(iter(source)) in draft.evidence["x1"]


@pytest.mark.parametrize(
    ("grade_header", "grades"), [("grade", list("ABCDEFG")), ("x0", [1, 2, 3, 4, 5, 6, 7])]
)
def test_grade_sub_grade_rate_and_instalment_are_all_price(infer, grade_header, grades):
    monthly_rates = RATES / 1200
    instalments = LOANS["amount"].to_numpy() * monthly_rates / (1 - (1 + monthly_rates) ** -TERMS)
    columns = {
        grade_header: np.array(grades)[SUB_GRADES // 5],
        "x1": [f"t{code * 11 % 35}" for code in SUB_GRADES],
        "x2": RATES,
        "x3": instalments.round(2),
        "x4": TERMS,
        "credit_score": 850 - 8 * SUB_GRADES,
    }
    assert infer(columns).profile.price == (grade_header, "x1", "x2", "x3")


def test_amount_stays_an_input_beside_a_payment_that_nearly_repeats_it(infer):
    profile = infer({"total_pymnt": LOANS["amount"] * 1.1, "x1": LOANS["income"] * 0 + 1}).profile
    assert "amount" in profile.fields
    assert profile.after_decision == ("total_pymnt",)


def test_user_can_overrule_circumstantial_evidence(infer):
    profile = infer({"x1": AGES}, allow=("x1",)).profile
    assert "x1" in profile.fields
    assert not profile.protected


def test_many_unknown_headers_stop_training_until_they_are_confirmed(load_table):
    table = load_table(LOANS.rename({"income": "qwzr", "amount": "pjolk", "inquiries": "vxtraq"}))
    with pytest.raises(SoftscoreError, match="3 of the 6 headers are not understood") as raised:
        resolve_profile(table, None, ColumnOverrides(target="bad"))
    assert "--confirm-inputs" in raised.value.cli_message
    profile = resolve_profile(table, None, ColumnOverrides(target="bad", confirm_inputs=True))
    assert "vxtraq" in profile.fields


def test_doubtful_header_is_an_open_finding_until_it_is_settled():
    frame = LOANS.with_columns(vxtraq=pl.Series(choose(1, 2)), x7=pl.Series(choose(3, 4, 5)))
    anonymous, unknown = softscore.inspect(frame, target="bad").remarks
    assert '"x7" have anonymous headers' in anonymous
    assert '"vxtraq" are not understood' in unknown
    assert not softscore.inspect(frame, target="bad", confirm_inputs=True, ignore="x7").remarks


def test_all_questions_are_asked_in_one_message(load_table):
    frame = LOANS.with_columns(
        x1=5 - 4 * pl.col("bad"), bad=pl.col("bad").replace_strict({0: "G", 1: "B"})
    )
    with pytest.raises(SoftscoreError, match="2 questions") as raised:
        resolve_profile(load_table(frame), None, ColumnOverrides(target="bad"))
    assert "--weight x1" in raised.value.cli_message
    assert "--bad VALUE" in raised.value.cli_message


def test_named_weight_is_used_and_a_vehicles_weight_is_not(infer):
    columns = {
        "weight": 4.75 - 3.75 * LOANS["bad"],
        "vehicle_weight": RNG.integers(900, 2500, ROW_COUNT),
    }
    profile = infer(columns).profile
    assert profile.weight == "weight"
    assert "vehicle_weight" in profile.fields


def test_order_of_rows_does_not_change_the_profile(load_table):
    frame = LOANS.with_columns(x1=pl.Series(AGES), x2=pl.Series(AGES // 10), x3=pl.Series(TERMS))
    overrides = ColumnOverrides(target="bad")
    shuffled = frame.sample(fraction=1, shuffle=True, seed=0)
    assert resolve_profile(load_table(frame), None, overrides) == resolve_profile(
        load_table(shuffled), None, overrides
    )


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1), st.integers(2, 250))
def test_independent_codes_determine_nothing_however_many_levels_they_have(seed, level_count):
    rng = np.random.default_rng(seed)
    predictor = rng.integers(0, level_count, 1000)
    assert abs(compute_determination(predictor, rng.integers(0, 3, 1000))) < 0.15
    assert compute_determination(predictor, predictor % 2) == pytest.approx(1)


def test_correlation_of_rank_scores_is_spearmans():
    from scipy.stats import spearmanr

    values = np.column_stack([AGES, AGES + RNG.normal(0, 9, ROW_COUNT), -RATES])
    ranks = compute_rank_scores(values)
    expected = np.abs(spearmanr(values).statistic)
    np.testing.assert_allclose(correlate_columns(ranks, ranks), expected, atol=1e-9)


def test_date_of_a_credit_history_is_not_taken_for_the_decision_date(infer):
    def draw_dates(first_day, last_day):
        return RNG.integers(first_day, last_day, ROW_COUNT).astype("datetime64[D]")

    history = {"x1": draw_dates(14_000, 17_000), "x2": draw_dates(13_000, 17_000)}
    assert infer(history).profile.date is None
    profile = infer({**history, "x3": draw_dates(17_100, 17_800)}).profile
    assert (profile.date, profile.dates) == ("x3", ("x1", "x2"))
