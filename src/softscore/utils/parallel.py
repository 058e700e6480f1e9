"""Parallel execution on threads. Processes are avoided because a fork hangs Polars and XGBoost."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import polars as pl

_MAX_UNSPLIT_ROWS = 1000
_MAX_CHUNK_ROWS = 8000


def get_thread_count() -> int:
    """Return the number of cores that this process may use, within any container limit."""
    return pl.thread_pool_size()


def map_parallel[Argument, Result](
    function: Callable[[Argument], Result], arguments: Sequence[Argument]
) -> list[Result]:
    """Call `function` on each of `arguments` in a thread pool, and return the results in order."""
    if len(arguments) < 2:
        return [function(argument) for argument in arguments]
    pool = ThreadPoolExecutor(get_thread_count())
    try:
        return list(pool.map(function, arguments))
    finally:
        pool.shutdown(cancel_futures=True)


def split_row_chunks(row_count: int) -> list[slice]:
    """Split `row_count` rows into consecutive chunks of nearly equal size for `map_parallel`.

    Chunks are large enough to amortize fixed costs and small enough to bound memory.
    """
    if row_count <= _MAX_UNSPLIT_ROWS:
        return [slice(0, row_count)]
    thread_count = get_thread_count()
    chunk_count = thread_count * math.ceil(row_count / (_MAX_CHUNK_ROWS * thread_count))
    return [
        slice(row_count * index // chunk_count, row_count * (index + 1) // chunk_count)
        for index in range(chunk_count)
    ]


def prefetch[Element](iterator: Iterator[Element]) -> Iterator[Element]:
    """Yield the elements of `iterator`, while another thread produces the next one."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(list, islice(iterator, 1))
        while elements := future.result():
            future = pool.submit(list, islice(iterator, 1))
            yield elements[0]
