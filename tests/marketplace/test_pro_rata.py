from fractions import Fraction

from hypothesis import given, settings
from hypothesis import strategies as st

from softscore.marketplace.pro_rata import allocate_pro_rata


def add_allocations(received_cents, allocations):
    return [sum(pair) for pair in zip(received_cents, allocations, strict=True)]


@settings(max_examples=200)
@given(
    stakes=st.lists(st.integers(1, 10**7), min_size=1, max_size=30),
    payments=st.lists(st.integers(1, 5) | st.integers(1, 10**6), max_size=40),
)
def test_allocate_pro_rata_sums_to_payment_and_bounds_rounding_error(stakes, payments):
    total_stake = sum(stakes)
    received_cents = [0] * len(stakes)
    for payment in payments:
        allocations = allocate_pro_rata(payment, stakes, received_cents)
        assert sum(allocations) == payment
        assert min(allocations) >= 0
        received_cents = add_allocations(received_cents, allocations)
        total_received = sum(received_cents)
        tolerance_cents = 1 if payment * min(stakes) >= 2 * total_stake else 2
        for stake, received in zip(stakes, received_cents, strict=True):
            assert abs(received - Fraction(total_received * stake, total_stake)) < tolerance_cents


def test_allocate_pro_rata_rotates_remainder_among_equal_lenders():
    received_cents = [0, 0, 0]
    for _ in range(3):
        allocations = allocate_pro_rata(100, [1, 1, 1], received_cents)
        received_cents = add_allocations(received_cents, allocations)
    assert received_cents == [100, 100, 100]
