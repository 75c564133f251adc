"""Environments of other JAX suites: Brax, MuJoCo Playground, Jumanji and Craftax.

Each suite is an extra, and is imported only when one of its ids or objects is used.
"""

import contextlib
import functools
import importlib
import io
from collections.abc import Callable
from typing import Any, NamedTuple

from jaxwh.core.extras import import_extra


class _Suite(NamedTuple):
    package: str
    base_classes: tuple[str, ...]  # the base classes of its envs, as module:Name


# The key is the prefix of a suite's ids, and also the name of its extra. Playground comes before
# Brax, since Brax's wrappers may hold a Playground env.
SUITES = {
    "playground": _Suite("mujoco_playground", ("mujoco_playground._src.mjx_env:MjxEnv",)),
    "brax": _Suite("brax", ("brax.envs.base:Env",)),
    "jumanji": _Suite("jumanji", ("jumanji.env:Environment",)),
    "craftax": _Suite(
        "craftax",
        (
            "craftax.environment_base.environment_bases:EnvironmentAutoReset",
            "craftax.environment_base.environment_bases:EnvironmentNoAutoReset",
        ),
    ),
}


def from_id(env_id: str) -> Callable[..., Any]:
    """Return the constructor of an id such as `brax:ant`, whose arguments are the env's options."""
    return _adapter(env_id.partition(":")[0], env_id).constructor(env_id)


@functools.cache
def from_class(cls: type, env_id: str) -> Callable[..., Any]:
    """Return the constructor of a user's subclass of a suite's env, whose id is `env_id`."""
    from jaxwh.core.suites.base import argument_defaults, with_options  # it imports JAX

    adapter = _adapter(suite_of(cls), env_id)
    return with_options(lambda options: cls(**options), argument_defaults(cls), adapter, env_id)


def suite_of(cls: type) -> str | None:
    """Return the name of the suite whose base class `cls` inherits, or None. It imports nothing."""
    bases = {f"{base.__module__}:{base.__qualname__}" for base in cls.__mro__}
    return next((name for name, x in SUITES.items() if bases.intersection(x.base_classes)), None)


def adapted(env: Any) -> Any:
    """Return a suite's env object as a jaxwh `Environment`, and any other object unchanged."""
    return env if suite_of(type(env)) is None else _adapted(env)


@functools.lru_cache
def _adapted(env: Any) -> Any:
    """Cached, so that the same object shares its compiled programs between calls."""
    suite = suite_of(type(getattr(env, "unwrapped", env))) or suite_of(type(env))
    return _adapter(suite, type(env).__name__).from_object(env)


def _adapter(suite: Any, who: str) -> Any:
    # MJX prints notes about optional backends on import, which would break `--json`.
    with contextlib.redirect_stdout(io.StringIO()):
        import_extra(SUITES[suite].package, suite, who)
        return importlib.import_module(f"{__name__}.{suite}_env").ADAPTER
