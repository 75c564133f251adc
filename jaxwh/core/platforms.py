"""Choose between CPU code and accelerator code, according to the platform being compiled for.

On a CPU, time goes into instructions, so it pays to skip work with loops and branches. On an
accelerator it goes into launching kernels, and the host waits for the device whenever a loop or a
branch tests its condition. There it pays to do slightly more work in straight-line code.
"""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

import jax

T = TypeVar("T")

_forced = jax.make_user_context(False)  # part of every `jit` cache key


def by_platform(*args: Any, cpu: Callable[..., T], accelerator: Callable[..., T]) -> T:
    """Return `cpu(*args)` or `accelerator(*args)`, which must agree.

    Only one of them is compiled.
    """
    if _forced.value:
        return accelerator(*args)
    return jax.lax.platform_dependent(*args, cpu=cpu, default=accelerator)


def accelerator_code() -> contextlib.AbstractContextManager[Any]:
    """Return a context in which a CPU runs the accelerator code, so that tests can compare them."""
    return _forced(True)


def accelerator_code_is_forced() -> bool:
    """Return whether the caller is inside `accelerator_code`."""
    return _forced.value
