"""Stakes, disbursement and refunds."""

import pytest

from softscore.marketplace.time_units import SECONDS_PER_DAY


def test_last_stake_disburses_loan_net_of_fee(any_database_harness):
    harness = any_database_harness
    borrower = harness.create_member("borrower")
    large_lender = harness.create_lender(299_000)
    small_lender = harness.create_lender(9000)
    path = f"/listings/{harness.create_listing(borrower)}/stakes"
    assert "at least 25.00" in large_lender.assert_error(409, path, {"cents": 2499})
    assert "balance is 90.00" in small_lender.assert_error(409, path, {"cents": 9001})

    for idempotency_key in ("first", "first", "second"):
        large_lender.post(path, {"cents": 149_500}, idempotency_key)
    assert "only 10.00" in small_lender.assert_error(409, path, {"cents": 2500})
    assert borrower.get_balance() == 0
    assert small_lender.post(path, {"cents": 1000})["state"] == "current"
    assert borrower.get_balance() == 297_000
    assert large_lender.get_balance() == 0
    assert harness.get_logged_decisions(borrower)[-1].outcome == "running"

    assert harness.operator.get("/operator/books")["fees_cents"] == 3000
    harness.operator.assert_error(409, "/operator/fees", {"cents": 3001, "reference": "F"})
    harness.operator.post("/operator/fees", {"cents": 3000, "reference": "F"})
    assert harness.assert_ledger_consistent()["bank"] == -305_000


@pytest.mark.parametrize("final_state", ["expired", "cancelled"])
def test_closed_listing_refunds_stakes(harness, final_state):
    borrower = harness.create_member("borrower")
    lender = harness.create_lender(5000)
    loan_id = harness.create_listing(borrower)
    harness.advance_days(14)
    lender.post(f"/listings/{loan_id}/stakes", {"cents": 5000})
    if final_state == "expired":
        harness.timestamp += SECONDS_PER_DAY
    else:
        borrower.post(f"/loans/{loan_id}/cancellation")

    assert lender.get_balance() == 5000
    assert borrower.get(f"/loans/{loan_id}")["state"] == final_state
    lender.assert_error(409, f"/listings/{loan_id}/stakes", {"cents": 5000})
    assert lender.get("/portfolio")["reserved_cents"] == 0
    assert harness.get_logged_decisions(borrower)[-1].outcome == "not_funded"
    harness.assert_ledger_consistent()
