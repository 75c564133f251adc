"""Put off Ctrl-C and SIGTERM until there is a whole update to save."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any, NoReturn


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yields the signals that have come. A second Ctrl-C interrupts at once."""
    received: list[int] = []

    def note(number: int, _: Any) -> None:
        if number == signal.SIGINT and received:
            raise KeyboardInterrupt
        received.append(number)

    allowed = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if allowed else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


def stop(number: int) -> NoReturn:
    """End as that signal would have."""
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
