"""Show training progress: a bar in a terminal or a notebook, or occasional lines in a log."""

import contextlib
import datetime
import itertools
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from jaxwh.runs.metrics import Row

_RECENT = 10  # the number of updates that the figures are averaged over
_LOG_LINES = 20
_BAR_WIDTH = 16
_NOTEBOOK_SECONDS = 0.25  # between redraws

Move = Callable[[int, str], None]  # takes the number of updates done, and a status text


@contextlib.contextmanager
def run_display(num_updates: int, env: Any, shown: bool | None) -> Iterator[Callable[[Row], None]]:
    """Yield a function that displays each row of metrics.

    If `shown` is None, it displays them only in a terminal or a notebook.
    """
    recent, rate = deque[Row](maxlen=_RECENT), next(iter(getattr(env, "outcomes", ())), None)
    with _bar(num_updates, shown) as move:

        def show(row: Row) -> None:
            recent.append(row)
            move(row["update"], status(recent, num_updates, rate))

        yield show


@contextlib.contextmanager
def sweep_display(num_updates: int, shown: bool | None) -> Iterator[Callable[[Row], None]]:
    """Yield a function that displays a sweep's progress, out of all its runs' `num_updates`."""
    count = itertools.count(1)
    with _bar(num_updates, shown) as move:
        yield lambda row: move(done := next(count), f"{done:,} of {num_updates:,} updates")


class _Stderr:
    """Standard error, ignoring write errors so that a closed terminal does not stop training."""

    def __init__(self) -> None:
        self._file = sys.stderr  # the original stream, before the progress bar redirects it

    def write(self, text: str) -> None:
        with contextlib.suppress(OSError):
            self._file.write(text)
            self._file.flush()

    def flush(self) -> None:
        """Do nothing, since `write` already flushes."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


def _bar(total: int, shown: bool | None) -> contextlib.AbstractContextManager[Move]:
    console = Console(file=_Stderr())  # type: ignore[arg-type]
    if shown is not False and console.is_jupyter:
        return _notebook_bar(total)
    if shown or (shown is None and console.is_terminal):
        return _console_bar(total, console)
    return contextlib.nullcontext(lambda done, text: None)


@contextlib.contextmanager
def _notebook_bar(total: int) -> Iterator[Move]:
    """Draw the bar by updating one notebook output, since Rich's bar would need ipywidgets."""
    from IPython.display import display

    output, drawn = display({"text/plain": "compiling"}, raw=True, display_id=True), 0.0

    def move(done: int, text: str) -> None:
        nonlocal drawn
        if done >= total or time.monotonic() - drawn > _NOTEBOOK_SECONDS:
            bar = ("\N{FULL BLOCK}" * (_BAR_WIDTH * done // total)).ljust(
                _BAR_WIDTH, "\N{LIGHT SHADE}"
            )
            output.update({"text/plain": f"{bar} {done / total:4.0%}  {text}"}, raw=True)
            drawn = time.monotonic()

    yield move


@contextlib.contextmanager
def _console_bar(total: int, console: Console) -> Iterator[Move]:
    words = TextColumn("{task.description}", markup=False)
    columns = BarColumn(_BAR_WIDTH), TaskProgressColumn(), words
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task("compiling", total=total)

        def move(done: int, text: str) -> None:
            bar.update(task, completed=done, description=text)
            due = done * _LOG_LINES // total > (done - 1) * _LOG_LINES // total
            if due and not console.is_terminal:
                console.out(f"{done / total:4.0%}  {text}", highlight=False)

        yield move


def status(recent: Sequence[Row], num_updates: int, rate: str | None) -> str:
    """Format the speed, scores and time left over the latest rows.

    A single row has no speed, because the first update includes compilation.
    """
    first, last = recent[0], recent[-1]
    seconds, scored = last["seconds"] - first["seconds"], [row for row in recent if row["episodes"]]

    def mean(name: str) -> float:
        return sum(r[name] * r["episodes"] for r in scored) / sum(r["episodes"] for r in scored)

    parts = [f"{(last['steps'] - first['steps']) / seconds:,.0f} steps/s"] if seconds else []
    if scored:
        parts.append(f"return {mean('mean_return'):.1f}")
    if scored and rate:
        parts.append(f"{rate.removesuffix('_rate')} {mean(rate):.0%}")
    if seconds:
        left = (num_updates - last["update"]) * seconds / (len(recent) - 1)
        parts.append(f"{datetime.timedelta(seconds=round(left))} left")
    return "  ".join(parts)
