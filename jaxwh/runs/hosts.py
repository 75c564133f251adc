"""Several processes in one run. Each must call these in the same order."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxwh.core.errors import TrainingFailed

T = TypeVar("T")


def is_first() -> bool:
    return jax.process_index() == 0


def highest(*numbers: int) -> list[int]:
    """Each number's highest value in any process, so that all decide alike."""
    if jax.process_count() == 1:
        return list(numbers)
    return multihost_utils.process_allgather(np.array(numbers, np.int32)).max(0).tolist()


@contextlib.contextmanager
def failing_together() -> Iterator[None]:
    """All wait at its end. If one has raised, so do the rest, which would otherwise hang."""
    try:
        yield
    except Exception:
        highest(1)
        raise
    if highest(0)[0]:
        raise TrainingFailed("another process has stopped, and says why")


def on_first(function: Callable[[], T]) -> T | None:
    """The first process calls it, while the rest wait."""
    with failing_together():
        return function() if is_first() else None


def gather(tree: T) -> T:
    """Whole NumPy arrays, from those spread over any devices."""
    if jax.process_count() == 1:
        return jax.device_get(tree)
    return multihost_utils.process_allgather(tree, tiled=True)
