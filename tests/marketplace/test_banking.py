"""Deposits and withdrawals."""

import pytest
from marketplace_harness import make_withdrawal


def assert_confirmation_rejected(harness, order, cents, reference):
    path = f"/operator/transfers/{order['id']}/confirmation"
    return harness.operator.assert_error(409, path, {"cents": cents, "reference": reference})


def test_deposit_is_credited_once_by_unique_bank_reference(any_database_harness):
    harness = any_database_harness
    lender = harness.create_member("lender")
    first_order = lender.post("/deposits", {"cents": 9000}, "first")
    second_order = lender.post("/deposits", {"cents": 9000}, "second")
    assert lender.post("/deposits", {"cents": 9000}, "first") == first_order
    assert lender.get_balance() == 0
    pending_orders = harness.operator.get("/operator/transfers")["transfers"]
    assert pending_orders[0]["code"] == first_order["code"]

    for mistyped_cents in (900, 90_000):
        assert_confirmation_rejected(harness, first_order, mistyped_cents, "AB-12")
    for _ in range(2):
        harness.confirm_transfer(first_order, reference="AB-12")
    assert "already settled" in assert_confirmation_rejected(harness, second_order, 9000, "ab 12")
    assert_confirmation_rejected(harness, first_order, 9000, "AB-13")
    lender.delete(f"/deposits/{second_order['id']}")
    assert_confirmation_rejected(harness, second_order, 9000, "AB-14")
    assert lender.get_balance() == 9000
    assert harness.operator.get("/operator/books")["bank_cents"] == 9000


def test_withdrawal_reserves_money_until_confirmed_or_rejected(harness):
    lender = harness.create_lender(10_000)
    lender.assert_error(403, "/withdrawals", make_withdrawal(6000, password="guess"))
    withdrawal = make_withdrawal(6000)
    order = lender.post("/withdrawals", withdrawal, "key")
    assert lender.post("/withdrawals", withdrawal, "key") == order
    assert lender.get_balance() == 4000
    lender.assert_error(409, "/withdrawals", withdrawal)
    lender.assert_error(409, f"/deposits/{order['id']}", method="DELETE")

    rejection = {"note": "No such account"}
    harness.operator.post(f"/operator/transfers/{order['id']}/rejection", rejection)
    assert "No such account" in harness.get_emails_to(lender)[-1].body
    assert lender.get_balance() == 10_000
    assert_confirmation_rejected(harness, order, 6000, "X")

    order = lender.post("/withdrawals", withdrawal)
    assert_confirmation_rejected(harness, order, 600, "X")
    harness.confirm_transfer(order, reference="X")
    assert lender.get_balance() == 4000
    assert harness.operator.get("/operator/books")["bank_cents"] == 4000


@pytest.mark.integration
def test_wallet_lists_old_pending_transfer_after_recent_ones(shared_harness):
    lender = shared_harness.create_member("lender")
    pending_order = lender.post("/deposits", {"cents": 1})
    for _ in range(21):
        shared_harness.credit_wallet(lender, 5)
    assert lender.get("/wallet")["transfers"][20:] == [pending_order]
