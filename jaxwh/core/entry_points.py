"""Resolve the ids of third-party environments: `gymnax:ID` and `module:Name`."""

import functools
import inspect
from collections.abc import Callable, Hashable
from typing import Any

import gymnasium
import jax

from jaxwh.core import naming, suites
from jaxwh.core.errors import GUIDE, InputError, unknown_name
from jaxwh.core.foreign import API
from jaxwh.core.gymnax_base import GymnaxEnvironment, registration


def gymnax_ids() -> list[str]:
    """Return `gymnax:ID` for every environment that gymnax registers."""
    return [f"gymnax:{name}" for name in registration.registered_envs]


def from_gymnax(env_id: str) -> Callable[..., Any]:
    """Return the constructor of `gymnax:ID`, with the signature of gymnax's own constructor."""
    if env_id not in gymnax_ids():
        raise unknown_name("environment", env_id, gymnax_ids())
    factory = registration._registry[env_id.removeprefix("gymnax:")]

    @functools.wraps(factory, updated=())
    def build(**options: Any) -> Any:
        parameters = inspect.signature(factory).parameters.values()
        options = {p.name: p.default for p in parameters if p.default is not p.empty} | options
        shareable = all(isinstance(x, Hashable) for x in options.values())
        return (_shared if shareable else _shared.__wrapped__)(factory, **options)

    return build


@functools.lru_cache(typed=True)
def _shared(factory: Callable[..., Any], /, **options: Any) -> Any:
    """Cached, so that equal `make` calls share an env: gymnax compiles once for each env object."""
    with jax.ensure_compile_time_eval():  # or an env built inside `jit` would hold tracers
        return factory(**options)


def from_module(module: Any, name: str) -> Callable[..., Any]:
    """Return a constructor for `module.name`, which must be an env class or an env.

    Functions are refused, because a run folder names its env, and opening a run must not call an
    arbitrary function.
    """
    found: Any = getattr(module, name, None)
    if _is_env_class(found):
        return found
    if isinstance(found, type) and suites.suite_of(found):
        return suites.from_class(found, f"{naming.module_name(found)}:{found.__qualname__}")
    if suites.suite_of(type(found)):
        return lambda: suites.adapted(found)
    if not isinstance(found, type) and all(hasattr(found, each) for each in API):
        return lambda: found
    if found is not None:
        raise InputError(
            f"{module.__name__}:{name} is neither an env nor a subclass of jaxwh.Environment or "
            f"gymnax's; see {GUIDE}"
        )
    classes = [each for each, x in vars(module).items() if _is_env_class(x)]
    raise unknown_name(f"env in {getattr(module, '__file__', module.__name__)}:", name, classes)


def _is_env_class(found: Any) -> bool:
    return isinstance(found, type) and issubclass(found, GymnaxEnvironment | gymnasium.Env)
