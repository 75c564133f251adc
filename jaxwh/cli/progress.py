"""Training's progress, on standard error: a bar on a terminal, and a line now and then in a log."""

import contextlib
import datetime
import itertools
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from jaxwh.runs.metrics import Row

_RECENT = 10  # updates behind the figures shown
_LOG_LINES = 20


@contextlib.contextmanager
def progress_display(num_updates: int, rate: str | None) -> Iterator[Callable[[Row], None]]:
    """Yields a function that takes each row of metrics. `rate` is an outcome's rate to show."""
    recent = deque[Row](maxlen=_RECENT)
    with _bar(num_updates) as move:

        def show(row: Row) -> None:
            recent.append(row)
            move(row["update"], status(recent, num_updates, rate))

        yield show


@contextlib.contextmanager
def sweep_display(num_updates: int) -> Iterator[Callable[[Row], None]]:
    """For the rows of all the members, which have so many updates between them."""
    count = itertools.count(1)
    with _bar(num_updates) as move:
        yield lambda row: move(done := next(count), f"{done:,} of {num_updates:,} updates")


class _Stderr:
    """Standard error, but a terminal that has closed does not end the training."""

    def __init__(self) -> None:
        self._file = sys.stderr  # as it is before the bar redirects it

    def write(self, text: str) -> None:
        with contextlib.suppress(OSError):
            self._file.write(text)
            self._file.flush()

    def flush(self) -> None:
        """`write` has."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


@contextlib.contextmanager
def _bar(total: int) -> Iterator[Callable[[int, str], None]]:
    console = Console(file=_Stderr())  # type: ignore[arg-type]
    columns = BarColumn(16), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task("compiling", total=total)

        def move(done: int, text: str) -> None:
            bar.update(task, completed=done, description=text)
            due = done * _LOG_LINES // total > (done - 1) * _LOG_LINES // total
            if due and not console.is_terminal:
                console.out(f"{done / total:4.0%}  {text}", highlight=False)

        yield move


def status(recent: Sequence[Row], num_updates: int, rate: str | None) -> str:
    """Speed, scores and time left, over the latest rows. The first has no speed: it compiled."""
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
