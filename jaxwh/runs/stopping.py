"""Stop training on Ctrl-C, SIGTERM and SIGHUP, once there is a complete update to save.

A Python environment that hangs would delay this for ever, so it is interrupted.

After a signal, a call to `step`, `reset` or `close` is interrupted once it has lasted 3 seconds,
and any remaining processes that were started during training are terminated. An exception cannot
interrupt native code. If the call is still running 3 seconds later, SIGTERM and SIGHUP therefore
save a checkpoint and end the process. On Windows, a signal interrupts only a call that has already
lasted 3 seconds.
"""

import contextlib
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import psutil

from jaxwh.batch.host_batch import env_call_start

HUNG_AFTER = 3.0  # seconds that one call into a Python environment may delay a signal

_replaced_handlers: dict[int, Any] = {}
_exiting = threading.Lock()  # held by a watchdog that is ending the process


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Record the signals that would stop the process, in place of stopping it.

    A second Ctrl-C raises at once. So does any signal that arrives while a Python environment is
    hung.

    Yields:
        The numbers of the signals received so far.
    """
    received: list[int] = []
    times: list[float] = []

    def note(number: int, _: Any) -> None:
        if _exiting.locked():
            threading.Event().wait()  # the watchdog is saving the state, which must not change
        times.append(time.monotonic())
        received.append(number)
        # A launcher that forwards signals makes one Ctrl-C arrive twice, so a repeat within 1 s
        # does not count.
        if (number == signal.SIGINT and times[-1] - times[0] > 1) or _hung_call():
            stop(number)

    numbers: list[int] = [signal.SIGINT, signal.SIGTERM]
    # Windows has no SIGHUP, and under `nohup` it must stay ignored.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    allowed = threading.current_thread() is threading.main_thread()
    before = {x: signal.signal(x, note) or signal.SIG_DFL for x in numbers if allowed}
    _replaced_handlers.update(before)
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
            _replaced_handlers.pop(number, None)


def stop(number: int) -> NoReturn:
    """Raise the exception that ends the program as the signal `number` would have."""
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)


@contextlib.contextmanager
def watchdog(received: list[int], save: Callable[[], Any]) -> Iterator[None]:
    """Make sure that a signal stops training even if a Python environment hangs.

    After a signal, a thread interrupts any call into an environment that has lasted `HUNG_AFTER`
    seconds. Native code or a bare `except` can ignore the interruption. If the call lasts another
    `HUNG_AFTER` seconds, the thread saves a checkpoint and ends the process itself, unless the
    signal was Ctrl-C. In both cases, any processes that were started within this context and are
    still alive are ended too.

    Args:
        received: what `deferred_signals` yields.
        save: a function that writes a checkpoint of the last complete update.
    """
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier, workers, finished = _descendants(), set[Any](), threading.Event()

    def end_workers() -> None:
        alive = workers | (_descendants() - earlier)
        for end in (psutil.Process.terminate, psutil.Process.kill):
            for process in alive:
                with contextlib.suppress(psutil.Error):
                    end(process)
            _, alive = psutil.wait_procs(alive, timeout=0.5)

    def watch() -> None:
        # Python's handlers wait for the main thread, but the wakeup socket hears a signal at once.
        while (heard := reader.recv(1)) and heard[0] not in _replaced_handlers:
            pass
        # List the workers now, since a worker's children cannot be found once it has exited.
        workers.update(_descendants() - earlier)
        interrupted, deadline = None, 0.0
        while heard and not finished.wait(0.05):
            if not (call := _hung_call()):
                continue
            if call != interrupted:
                interrupted, deadline = call, time.monotonic() + HUNG_AFTER
                signal.pthread_kill(threading.main_thread().ident or 0, heard[0])
            elif time.monotonic() > deadline and heard[0] != signal.SIGINT:
                _exiting.acquire()
                try:
                    save()
                    print("jaxwh: the env is hung; continue with --resume", file=sys.stderr)
                finally:
                    end_workers()
                    os._exit(128 + heard[0])

    reader, writer = socket.socketpair()
    with reader, writer:
        writer.setblocking(False)
        previous = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
        thread = threading.Thread(target=watch, daemon=True)
        thread.start()
        try:
            yield
        except BaseException:
            if received:
                end_workers()
            raise
        finally:
            signal.set_wakeup_fd(previous)
            finished.set()
            writer.shutdown(socket.SHUT_WR)
            thread.join()


def _hung_call() -> float | None:
    """Return the start time of the current call into a Python env, if it has lasted too long."""
    start = env_call_start()
    return start if start and time.monotonic() - start > HUNG_AFTER else None


def _descendants() -> set[Any]:
    return set(psutil.Process().children(recursive=True))


def _restore_handlers_in_child() -> None:
    """Restore the signal handlers in a forked worker, or `terminate()` would never end it.

    The worker still defers Ctrl-C, which the terminal also sends to it, so that the update can
    finish.
    """
    if _replaced_handlers:
        signal.set_wakeup_fd(-1)
        for number in _replaced_handlers.keys() - {signal.SIGINT}:
            signal.signal(number, _replaced_handlers[number])


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_restore_handlers_in_child)
