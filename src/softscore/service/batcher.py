"""Dynamic batching: whatever is submitted while one batch runs forms the next batch."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from softscore.database.errors import UnavailableError

_TARGET_BATCH_SIZE = 128
"""Jobs are added to a batch until it has at least this many inputs."""

_MAX_QUEUED_INPUTS = 10_000


@dataclass(frozen=True, slots=True)
class _Job[Input, Result]:
    inputs: Sequence[Input]
    future: asyncio.Future[Sequence[Result]]


class Batcher[Input, Result]:
    """Runs a function on batches of submitted inputs, in a thread of its own.

    There is no delay to fill a batch, so a request to an idle service starts at once.

    Args:
        process_batch: Returns one result for each input, in order. If it raises, every job in the
            batch fails with that exception.
    """

    def __init__(self, process_batch: Callable[[list[Input]], Sequence[Result]]) -> None:
        self._process_batch = process_batch
        self._executor = ThreadPoolExecutor(1)
        self._queue: deque[_Job[Input, Result]] = deque()
        self._queued_input_count = 0
        self._worker_task: asyncio.Task[None] | None = None

    def submit(self, inputs: Sequence[Input]) -> asyncio.Future[Sequence[Result]]:
        """Queue `inputs` as one job, which is never split, and return a future of its results.

        Raises:
            UnavailableError: The queue is full.
        """
        if self._queued_input_count >= _MAX_QUEUED_INPUTS:
            raise UnavailableError(
                f"The queue is full, with {self._queued_input_count:,} applications. Retry shortly."
            )
        future = asyncio.get_running_loop().create_future()
        self._queue.append(_Job(inputs, future))
        self._queued_input_count += len(inputs)
        if self._worker_task is None:
            self._worker_task = asyncio.create_task(self._process_queue())
        return future

    async def wait_until_idle(self) -> None:
        """Wait until every queued job has finished."""
        if self._worker_task:
            await self._worker_task

    async def _process_queue(self) -> None:
        while self._queue:
            if jobs := self._dequeue_jobs():
                await self._run_jobs(jobs)
        self._worker_task = None

    def _dequeue_jobs(self) -> list[_Job[Input, Result]]:
        """Remove the jobs of the next batch from the queue, discarding cancelled ones."""
        jobs = []
        batch_size = 0
        while self._queue and batch_size < _TARGET_BATCH_SIZE:
            job = self._queue.popleft()
            self._queued_input_count -= len(job.inputs)
            if not job.future.cancelled():
                jobs.append(job)
                batch_size += len(job.inputs)
        return jobs

    async def _run_jobs(self, jobs: list[_Job[Input, Result]]) -> None:
        batch = [job_input for job in jobs for job_input in job.inputs]
        batch_future = asyncio.wrap_future(self._executor.submit(self._process_batch, batch))
        await asyncio.wait([batch_future])
        error = batch_future.exception()
        end_index = 0
        for job in jobs:
            start_index = end_index
            end_index += len(job.inputs)
            if job.future.cancelled():
                continue
            if error:
                job.future.set_exception(error)
            else:
                job.future.set_result(batch_future.result()[start_index:end_index])
