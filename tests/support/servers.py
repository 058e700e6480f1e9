"""Real servers on loopback: PostgreSQL in a temporary directory, and softscore's own."""

import contextlib
import itertools
import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import psycopg
import pytest


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, timeout=60):
    """Poll `condition` for at most `timeout` seconds, and return its first truthy result."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition was still false after {timeout} s."
        time.sleep(0.05)
    return result


class Postgres:
    """A PostgreSQL server with its files in `directory`."""

    def __init__(self, bin_directory, directory):
        self.bin_directory = bin_directory
        self.directory = directory
        self.port = find_free_port()
        self._database_numbers = itertools.count()
        self._user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self._user:
            shutil.chown(directory, self._user)
        self._run_program(
            "initdb", "--auth=trust", "--username=tester", "--no-sync", "--encoding=UTF8"
        )
        self.start()

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.directory}"
        self._run_program("pg_ctl", "start", "-w", "-o", options, "-l", f"{self.directory}/log")

    def crash(self):
        self._run_program("pg_ctl", "stop", "-m", "immediate", check=False)

    def create_database(self):
        """Create an empty database, and return its URL."""
        server_url = f"postgresql://tester@127.0.0.1:{self.port}"
        name = f"log_{next(self._database_numbers)}"
        with psycopg.connect(f"{server_url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server_url}/{name}"

    def _run_program(self, program, *arguments, check=True):
        command = [self.bin_directory / program, "-D", f"{self.directory}/data", *arguments]
        subprocess.run(
            command, cwd=self.directory, check=check, capture_output=True, user=self._user
        )


@pytest.fixture(scope="session")
def postgres():
    debian_paths = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    initdb_path = shutil.which("initdb") or max(debian_paths, default=None)
    if not initdb_path:
        pytest.skip("Install PostgreSQL's server, such as with: apt-get install postgresql")
    with tempfile.TemporaryDirectory() as directory:
        server = Postgres(Path(initdb_path).resolve().parent, directory)
        yield server
        server.crash()


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.integration)])
def database_url(request, tmp_path):
    """The path of a new SQLite file, or the URL of an empty PostgreSQL database."""
    if request.param == "sqlite":
        return str(tmp_path / "decisions.db")
    return request.getfixturevalue("postgres").create_database()


class ServerProcess:
    """A softscore command that listens on a free port, in a process of its own.

    Args:
        directory: The working directory, which also receives the process's output.
        arguments: The command line after `softscore`, without `--port`.
        ready_path: The URL path that succeeds once the server is ready.
        certificate: The PEM file to trust, if the server uses TLS.
        environment: Additional environment variables.
    """

    def __init__(self, directory, arguments, ready_path, certificate=None, **environment):
        port = find_free_port()
        self.output_path = directory / f"server-{time.monotonic_ns()}.txt"
        command = [sys.executable, "-m", "softscore", *arguments, "--port", port]
        with self.output_path.open("w") as output:
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=directory,
                env=os.environ | environment,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        scheme = "https" if certificate else "http"
        self.url = f"{scheme}://127.0.0.1:{port}"
        self._ready_path = ready_path
        ssl_context = ssl.create_default_context(cafile=certificate) if certificate else False
        self.client = httpx.Client(
            base_url=self.url, timeout=30, trust_env=False, verify=ssl_context
        )
        wait_until(self.is_ready, timeout=120)

    def is_ready(self):
        assert self.process.poll() is None, self.output_path.read_text()
        with contextlib.suppress(httpx.TransportError):
            return self.client.get(self._ready_path).is_success

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@contextlib.contextmanager
def manage_servers(server_class, directory):
    """Yield a function that starts a `server_class` in `directory`. Kill them all on exit."""
    with contextlib.ExitStack() as stack:

        def start_server(*arguments, **options):
            server = server_class(directory, *arguments, **options)
            stack.callback(server.kill)
            return server

        yield start_server
