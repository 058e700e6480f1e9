"""`train --processes`: runs the same command in one process for each rank."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from softscore.features.neural.options import RENDEZVOUS_VARIABLE
from softscore.utils.termination import unwind_on_termination


@contextmanager
def launch_ranks(process_count: int) -> Iterator[bool]:
    """Start the other ranks, and kill them on exit.

    Args:
        process_count: The number of ranks, including this process. Nothing is started if it is 1,
            or if this process is already a rank, as under torchrun.

    Yields:
        Whether this process is rank 0, which alone prints results and saves the model.
    """
    if process_count == 1 or "WORLD_SIZE" in os.environ:
        yield os.environ.get("RANK", "0") == "0"
        return
    with unwind_on_termination(), tempfile.TemporaryDirectory() as rendezvous_directory:
        os.environ.update(_make_shared_environment(process_count, Path(rendezvous_directory)))
        os.environ.update(_make_rank_environment(0))
        workers = [_start_rank(rank) for rank in range(1, process_count)]
        try:
            yield True
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def _make_shared_environment(process_count: int, rendezvous_directory: Path) -> dict[str, str]:
    thread_count = max((os.process_cpu_count() or 1) // process_count, 1)
    environment = {
        RENDEZVOUS_VARIABLE: (rendezvous_directory / "rendezvous").as_uri(),
        "MASTER_ADDR": "127.0.0.1",
        "WORLD_SIZE": str(process_count),
        "LOCAL_WORLD_SIZE": str(process_count),
        "POLARS_MAX_THREADS": str(thread_count),
        "OMP_NUM_THREADS": str(thread_count),
    }
    if sys.platform == "linux":
        environment["GLOO_SOCKET_IFNAME"] = "lo"
    return environment


def _make_rank_environment(rank: int) -> dict[str, str]:
    return {"RANK": str(rank), "LOCAL_RANK": str(rank)}


def _start_rank(rank: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-m", "softscore", *sys.argv[1:]],
        env=os.environ | _make_rank_environment(rank),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
