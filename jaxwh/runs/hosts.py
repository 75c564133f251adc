"""Coordinate the processes of a multi-process run. All must call these in the same order."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxwh.core.errors import TrainingFailed

T = TypeVar("T")


def is_first() -> bool:
    """Return whether this is process 0, which writes the run folder."""
    return jax.process_index() == 0


def highest(*numbers: int) -> list[int]:
    """Return each number's maximum over the processes, so that all make the same decision."""
    if jax.process_count() == 1:
        return list(numbers)
    return multihost_utils.process_allgather(np.array(numbers, np.int32)).max(0).tolist()


@contextlib.contextmanager
def failing_together() -> Iterator[None]:
    """Synchronise at the end of the block. If one process raises, all do, instead of hanging."""
    try:
        yield
    except Exception:
        highest(1)
        raise
    if highest(0)[0]:
        raise TrainingFailed("another process has stopped; see its output for the cause")


def on_first(function: Callable[[], T]) -> T | None:
    """Call `function` in the first process, while the others wait."""
    with failing_together():
        return function() if is_first() else None


def gather(tree: T) -> T:
    """Gather arrays that may be sharded over any devices into whole NumPy arrays."""
    if jax.process_count() == 1:
        return jax.device_get(tree)
    return multihost_utils.process_allgather(tree, tiled=True)
