"""Choose between code shaped for a CPU and for an accelerator, by the platform compiled for.

On a CPU, time goes into instructions, so it pays to skip work with loops and branches. On an
accelerator it goes into launching kernels, and each test of a loop's or a branch's condition makes
the host wait for the card, so it pays to do a little more work in a straight line.
"""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

import jax

T = TypeVar("T")

_forced = jax.make_user_context(False)  # part of the key of every cache of `jit`


def by_platform(*args: Any, cpu: Callable[..., T], accelerator: Callable[..., T]) -> T:
    """`cpu(*args)` or `accelerator(*args)`, which must agree. Both are traced, and one compiled."""
    if _forced.value:
        return accelerator(*args)
    return jax.lax.platform_dependent(*args, cpu=cpu, default=accelerator)


def accelerator_code() -> contextlib.AbstractContextManager[Any]:
    """Within it a CPU runs an accelerator's code too, so that tests can compare the two."""
    return _forced(True)


def accelerator_code_is_forced() -> bool:
    return _forced.value
