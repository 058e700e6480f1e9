"""Runs cleanup code when the process is asked to terminate."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_TERMINATION_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def unwind_on_termination() -> Iterator[None]:
    """Make SIGTERM and SIGHUP unwind the block, and then end the process as they normally do.

    By default these signals skip every `finally` clause. A signal that already has a handler, as
    under a server, or that is ignored, as under `nohup`, is left alone. Only the main thread can
    handle signals, so this has no effect in other threads.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    handled_signals = [
        each
        for each in _TERMINATION_SIGNALS
        if is_main_thread and signal.getsignal(each) is signal.SIG_DFL
    ]
    received_signals: list[int] = []

    def raise_exit(signal_number: int, _: FrameType | None) -> None:
        received_signals.append(signal_number)
        if len(received_signals) == 1:  # A second signal must not interrupt the cleanup.
            raise SystemExit(128 + signal_number)

    try:
        for signal_number in handled_signals:
            signal.signal(signal_number, raise_exit)
        yield
    finally:
        for signal_number in handled_signals:
            signal.signal(signal_number, signal.SIG_DFL)
        if received_signals:
            signal.raise_signal(received_signals[0])
