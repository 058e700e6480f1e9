import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from softscore.data.tape.sentinel_inference import find_sentinels

RNG = np.random.default_rng(0)
MONTHS = RNG.integers(0, 84, 2000)
COUNTS = RNG.poisson(1.5, 2000)
PERCENTAGES = RNG.integers(0, 101, 2000)
BALANCES = RNG.lognormal(7, 1.2, 2000).round()


def add_codes(amounts, counts_by_code):
    codes = np.repeat(list(counts_by_code), list(counts_by_code.values()))
    return np.r_[amounts, codes].astype(np.float64)


@pytest.mark.parametrize(
    ("amounts", "counts_by_code"),
    [
        (MONTHS, {-9: 60, -8: 2, -7: 900}),
        (MONTHS, {97: 50, 98: 50, 99: 50}),
        (MONTHS, {-2: 200, -1: 300}),
        (MONTHS % 70, {99: 7, -1: 1}),
        (COUNTS, {96: 1, 98: 2}),
        (COUNTS, {-1: 40}),
        (PERCENTAGES, {999: 3}),
        (PERCENTAGES + 0.25, {999.99: 20}),
        (MONTHS * 30, {9997: 5, 9998: 5, 9999: 5}),
        (BALANCES, {-9999: 1, 9_999_999: 1}),
        (BALANCES, {9999: 100}),
        (-BALANCES, {365_243: 300}),
        (COUNTS > 1, {-9: 30}),
    ],
)
def test_find_sentinels_finds_every_code(amounts, counts_by_code):
    assert find_sentinels(add_codes(amounts, counts_by_code)) == tuple(sorted(counts_by_code))


@pytest.mark.parametrize(
    "amounts",
    [
        pytest.param(PERCENTAGES[PERCENTAGES <= 96], id="utilization up to 96"),
        pytest.param(PERCENTAGES[PERCENTAGES <= 99], id="percentile up to 99"),
        pytest.param(np.r_[BALANCES, -230, -9, -7, -1], id="negative balances"),
        pytest.param(np.r_[BALANCES, -5], id="one small negative balance"),
        pytest.param(RNG.integers(-2, 9, 2000), id="payment statuses"),
        pytest.param(RNG.integers(-9, 60, 2000), id="days early or late"),
        pytest.param(RNG.integers(-1, 2, 2000), id="trend"),
        pytest.param(RNG.choice([-4, 0, 4, 8], 2000), id="steps of four"),
        pytest.param(RNG.choice([12, 24, 36, 96], 2000), id="terms"),
        pytest.param(RNG.choice([199, 299, 499, 999], 2000), id="prices"),
        pytest.param(add_codes(BALANCES, {9999: 40, 10_000: 90}), id="amount below a threshold"),
        pytest.param(RNG.normal(size=2000), id="standard scores"),
    ],
)
def test_find_sentinels_leaves_amounts(amounts):
    assert find_sentinels(amounts.astype(np.float64)) == ()


def test_find_sentinels_finds_code_below_payment_statuses():
    assert find_sentinels(add_codes(np.tile(np.arange(-2, 9), 50), {-9: 20})) == (-9,)


@given(st.lists(st.sampled_from([-9, -2, -1, 96, 99, 999, np.nan]) | st.integers(-20, 120)))
def test_find_sentinels_is_independent_of_order_and_leaves_amounts(cells):
    numbers = np.array(cells, dtype=np.float64)
    sentinels = find_sentinels(numbers)
    assert sentinels == find_sentinels(numbers[::-1])
    assert not sentinels or set(sentinels) < set(numbers[~np.isnan(numbers)])


@pytest.mark.parametrize(
    "codes",
    [
        (0,),
        (9001, 9002, 9003),
        (0, 9999),
        (-1, 0, 1),
        (0, 9001, 9002, 9003),
        tuple(range(-1, 19)),
        (-5000, 0, 4321),
    ],
)
@pytest.mark.parametrize("distribution", ["normal", "uniform"])
def test_find_sentinels_finds_distant_clusters_beside_scores(codes, distribution):
    rng = np.random.default_rng(1)
    scores = rng.normal(680, 50, 1500) if distribution == "normal" else rng.uniform(300, 900, 1500)
    numbers = add_codes(scores.round(), dict.fromkeys(codes, 160 // len(codes)))
    assert find_sentinels(numbers) == codes


@pytest.mark.parametrize(
    ("amounts", "counts_by_value"),
    [
        pytest.param(BALANCES, {0: 600}, id="zero balances"),
        pytest.param(MONTHS + 1, {0: 600}, id="zero months"),
        pytest.param(BALANCES * 30 + 9000, {0: 100}, id="zero beside a long tail"),
        pytest.param(np.log1p(BALANCES + 200), {0: 600}, id="logarithms"),
        pytest.param(np.arange(60, 90), {0: 900}, id="few amounts"),
        pytest.param(MONTHS + 600, {0: 2}, id="rare zero"),
        pytest.param(MONTHS * 100 + 9000, {100: 30, 200: 30, 500: 30}, id="small loans"),
    ],
)
def test_find_sentinels_leaves_frequent_low_amounts(amounts, counts_by_value):
    assert find_sentinels(add_codes(amounts, counts_by_value)) == ()
