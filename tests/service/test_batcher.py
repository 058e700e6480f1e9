import asyncio

import pytest

from softscore.database.errors import UnavailableError
from softscore.service.batcher import Batcher


def test_batcher_combines_queued_jobs_and_skips_cancelled_ones():
    batches = []

    def negate_numbers(numbers):
        batches.append(numbers)
        return [-number for number in numbers]

    async def submit_jobs():
        batcher = Batcher(negate_numbers)
        first_future = batcher.submit([1, 2])
        batcher.submit([3]).cancel()
        last_future = batcher.submit([4])
        return await asyncio.gather(first_future, last_future)

    assert asyncio.run(submit_jobs()) == [[-1, -2], [-4]]
    assert batches == [[1, 2, 4]]


def test_batcher_continues_after_failed_batch():
    async def submit_jobs():
        batcher = Batcher(lambda numbers: [1 / number for number in numbers])
        with pytest.raises(ZeroDivisionError):
            await batcher.submit([0])
        return await batcher.submit([2])

    assert asyncio.run(submit_jobs()) == [0.5]


def test_batcher_rejects_jobs_while_queue_is_full():
    async def submit_jobs():
        batcher = Batcher(list)
        batcher.submit(range(10_000))
        with pytest.raises(UnavailableError, match="queue is full"):
            batcher.submit([1])
        await batcher.wait_until_idle()
        return await batcher.submit([1])

    assert asyncio.run(submit_jobs()) == [1]
