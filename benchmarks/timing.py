"""Timers for functions, commands and servers, which the benchmarks share."""

import asyncio
import itertools
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
import psutil

# A child's peak memory starts at its parent's, so a small launcher process starts the command.
_LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
subprocess.run([sys.executable, "-m", "softscore", *sys.argv[1:]], stdout=sys.stderr, check=True)
print(time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
_REQUEST_HEAD = b"POST /v1/score HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"


class ResourceUsage(NamedTuple):
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


class LoadResult(NamedTuple):
    requests_per_second: float
    latencies_ms: np.ndarray


def time_call[Result](function: Callable[..., Result], *arguments: Any) -> tuple[Result, float]:
    """Return the result of `function(*arguments)`, and the seconds that it took."""
    start_time = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - start_time


def measure_best_seconds(function: Callable[[], object], repeat_count: int = 3) -> float:
    return min(time_call(function)[1] for _ in range(repeat_count))


def measure_latencies_ms(function: Callable[[Any], object], inputs: Iterable[Any]) -> np.ndarray:
    """Return the milliseconds that `function` takes on each of `inputs`."""
    return 1000 * np.array([time_call(function, argument)[1] for argument in inputs])


def measure_command(*arguments: object) -> ResourceUsage:
    """Run a softscore command, and return its time and peak memory, including start-up."""
    command = [sys.executable, "-c", _LAUNCHER_SCRIPT, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    seconds, peak_rss = map(float, result.stdout.split())
    return ResourceUsage(seconds, peak_rss * _BYTES_PER_RSS_UNIT / 1e9)


@contextmanager
def run_server(
    *python_arguments: object, ready_path: str = "/ready"
) -> Iterator[tuple[int, psutil.Process]]:
    """Run a server on a free loopback port, and yield the port and the process once it is ready.

    Args:
        python_arguments: The interpreter's arguments, to which the port is appended.
        ready_path: The URL path that succeeds once the server is ready.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [sys.executable, *map(str, python_arguments), str(port)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    try:
        while process.poll() is None:
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}{ready_path}"):
                break
            time.sleep(0.05)
        yield port, process
    finally:
        process.terminate()
        process.wait()


async def generate_load(
    port: int, bodies: list[bytes], client_count: int, request_count: int
) -> LoadResult:
    """Post `request_count` scoring requests from concurrent clients, cycling through `bodies`."""
    pending_bodies = itertools.islice(itertools.cycle(bodies), request_count)
    latencies = []

    async def run_client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for body in pending_bodies:
            request_time = time.perf_counter()
            writer.write(_REQUEST_HEAD + b"Content-Length: %d\r\n\r\n" % len(body) + body)
            headers = await reader.readuntil(b"\r\n\r\n")
            content_length = int(headers.split(b"content-length: ")[1].split()[0])
            response_body = await reader.readexactly(content_length)
            assert headers.startswith(b"HTTP/1.1 200"), response_body
            latencies.append(time.perf_counter() - request_time)
        writer.close()

    start_time = time.perf_counter()
    await asyncio.gather(*(run_client() for _ in range(client_count)))
    elapsed_seconds = time.perf_counter() - start_time
    return LoadResult(request_count / elapsed_seconds, 1000 * np.array(latencies))


def print_row(*cells: object) -> None:
    """Print one row of a Markdown table."""
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def run_selected(benchmarks: Mapping[str, Callable[[], None]]) -> None:
    """Run the benchmarks that the command line names, or all of them if it names none."""
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
