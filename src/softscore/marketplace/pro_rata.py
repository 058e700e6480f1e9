"""Pro rata allocation of a payment to a loan's lenders, in integer cents."""

from collections.abc import Sequence


def allocate_pro_rata(
    payment_cents: int, stake_cents: Sequence[int], received_cents: Sequence[int]
) -> list[int]:
    """Divide a payment so that rounding errors do not accumulate over the life of the loan.

    Each lender is brought up to their exact fraction of all payments so far, rounded down. The
    remaining cents go to the lenders with the largest deficits.

    Args:
        payment_cents: The new payment.
        stake_cents: Each lender's stake.
        received_cents: What each lender has received from earlier payments.

    Returns:
        Each lender's cents. They are non-negative and sum to `payment_cents`.
    """
    total_stake = sum(stake_cents)
    total_paid = sum(received_cents) + payment_cents
    # Scaled by `total_stake`, so that the arithmetic stays in exact integers.
    scaled_entitlements = [
        total_paid * stake - received * total_stake
        for stake, received in zip(stake_cents, received_cents, strict=True)
    ]
    allocations = [max(entitlement // total_stake, 0) for entitlement in scaled_entitlements]

    def compute_deficit(lender_index: int) -> int:
        return scaled_entitlements[lender_index] - allocations[lender_index] * total_stake

    lender_indices = range(len(stake_cents))
    unallocated_cents = max(payment_cents - sum(allocations), 0)
    for lender_index in sorted(lender_indices, key=compute_deficit, reverse=True)[
        :unallocated_cents
    ]:
        allocations[lender_index] += 1

    # A payment of a few cents can be over-allocated, because lenders who are ahead return nothing.
    for _ in range(sum(allocations) - payment_cents):
        recipient_indices = (index for index in lender_indices if allocations[index])
        allocations[min(recipient_indices, key=compute_deficit)] -= 1
    return allocations
