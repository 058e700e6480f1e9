"""What remains on disk after a signal, a full disk or a concurrent save."""

import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest

from softscore import SoftscoreError
from softscore.data.readers.table_writer import write_table
from softscore.model import storage
from softscore.utils.atomic_write import write_atomically
from softscore.utils.termination import unwind_on_termination

# The writer polls. Python runs a signal handler only between bytecodes, so a signal that arrived
# just before an unbounded `read` system call would not be handled until that call returned.
WRITE_UNTIL_INPUT = """
import pathlib, select, signal, sys
from softscore.utils.atomic_write import write_atomically
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)
with write_atomically(pathlib.Path(sys.argv[1])) as path:
    path.write_text("applicant")
    print(flush=True)
    while not select.select([sys.stdin], [], [], 0.05)[0]:
        pass
"""


@contextmanager
def start_writer(path):
    command = [sys.executable, "-c", WRITE_UNTIL_INPUT, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process


@contextmanager
def limit_file_size(byte_count):
    """Make writes fail as on a full disk, with another error number."""
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


def build_model_files(content):
    names = (storage.WEIGHTS_FILE, storage.REPORT_FILE, storage.METRICS_FILE)
    return storage.add_manifest({}, dict.fromkeys(names, content))


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_signal_removes_draft_and_ends_process(tmp_path, signal_number):
    with start_writer(tmp_path / "out.csv") as process:
        assert list(tmp_path.glob(".draft-*/*/out.csv"))
        process.send_signal(signal_number)
        assert process.wait(timeout=30) == -signal_number
    assert not list(tmp_path.iterdir())


def test_next_write_removes_only_drafts_of_dead_writers(tmp_path):
    (tmp_path / ".draft-of-user").mkdir()
    with start_writer(tmp_path / "live.csv"), start_writer(tmp_path / "killed.csv") as killed:
        killed.kill()
        killed.wait()
        with write_atomically(tmp_path / "new.csv") as path:
            path.touch()
    assert {path.name for path in tmp_path.iterdir()} == {".draft-of-user", "live.csv", "new.csv"}


@pytest.mark.parametrize("handler", [signal.SIG_IGN, lambda *_: None])
def test_existing_signal_handler_is_kept(handler):
    original_handler = signal.signal(signal.SIGTERM, handler)
    try:
        with unwind_on_termination():
            assert signal.getsignal(signal.SIGTERM) is handler
        assert signal.getsignal(signal.SIGTERM) is handler
    finally:
        signal.signal(signal.SIGTERM, original_handler)


@pytest.mark.parametrize("frame_count", [1, 100])
@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl", ".txt"])
def test_full_disk_keeps_previous_table(tmp_path, suffix, frame_count):
    path = tmp_path / f"out{suffix}"
    path.write_text("previous")
    values = np.random.default_rng(0).random((frame_count, 300_000 // frame_count))
    with pytest.raises(SoftscoreError, match="can't be written"), limit_file_size(1_000_000):
        write_table((pl.DataFrame({"pd": chunk}) for chunk in values), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "previous"


def test_full_disk_keeps_previous_model(tmp_path):
    storage.write_model_files(tmp_path, build_model_files(b"old"))
    with pytest.raises(SoftscoreError, match="can't be written"), limit_file_size(1_000_000):
        storage.write_model_files(tmp_path, build_model_files(bytes(2_000_000)))
    assert storage.read_model_files(tmp_path) == build_model_files(b"old")
    assert not list(tmp_path.glob(".*"))


def test_overtaken_save_keeps_both_models(tmp_path, monkeypatch):
    def save_other_model(_):
        monkeypatch.undo()
        storage.write_model_files(tmp_path, build_model_files(b"first"))

    monkeypatch.setattr(storage, "sync_file", save_other_model)
    with pytest.raises(SoftscoreError, match="Another process saved a model") as error:
        storage.write_model_files(tmp_path, build_model_files(b"second"))
    (conflict_directory,) = tmp_path.glob("conflict-*")
    assert str(conflict_directory) in str(error.value)
    assert storage.read_model_files(tmp_path) == build_model_files(b"first")
    assert storage.read_model_files(conflict_directory) == build_model_files(b"second")


def test_concurrent_saves_never_expose_mixed_model(tmp_path):
    def save_and_verify(index):
        try:
            storage.write_model_files(tmp_path, build_model_files(b"%d" % index))
        except SoftscoreError as error:
            assert "Another process" in str(error)
        storage.verify_manifest(storage.read_model_files(tmp_path), tmp_path)

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(save_and_verify, range(200)))
    assert not list(tmp_path.glob(".*"))
