"""Put off Ctrl-C, SIGTERM and SIGHUP until there is a whole update to save."""

import contextlib
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any, NoReturn


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yields the signals that have come. A second Ctrl-C interrupts at once."""
    received: list[int] = []
    times: list[float] = []

    def note(number: int, _: Any) -> None:
        # A wrapper that passes signals on makes one Ctrl-C arrive twice.
        times.append(time.monotonic())
        if number == signal.SIGINT and times[-1] - times[0] > 1:
            raise KeyboardInterrupt
        received.append(number)

    numbers = [signal.SIGINT, signal.SIGTERM]
    # Windows has none, and under `nohup` it is to be ignored.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    allowed = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, note) for number in numbers if allowed}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


def stop(number: int) -> NoReturn:
    """End as that signal would have."""
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
