"""Code that the adapters of all the suites share.

An adapter calls only a suite's bare `reset` and `step`. The time limit and the auto-reset are
jaxwh's own, so a truncation is reported as one, and every episode starts from a new random state.
"""

import contextlib
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import metadata
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core import spaces
from jaxwh.core.constructors import with_keywords
from jaxwh.core.environment import Environment, EnvParams, EnvState
from jaxwh.core.errors import InputError, unknown_name
from jaxwh.core.sparse import Gathering
from jaxwh.core.trees import HoldsEnvState, as_32_bit


class SuiteState(HoldsEnvState, EnvState):
    """The state of an adapted env. The fields of the suite's own state can be read directly."""

    env_state: Any


@dataclasses.dataclass(frozen=True, eq=False)
class SuiteEnv(Environment):
    """The base of the adapters.

    Attributes:
        env: the suite's own env, without its wrappers for batches, time limits and resets.
        time_limit: the default of the param `max_steps_in_episode`.
        env_id: the id that it was made from, or "" for an env that was given as an object.
        options: the options that differ from that id's defaults, as (name, value) pairs.
    """

    env: Any
    time_limit: int
    env_id: str = ""
    options: tuple[tuple[str, Any], ...] = ()

    suite: ClassVar[str]  # the prefix of its ids, and the id of its general preset
    packages: ClassVar[tuple[str, ...]]  # the packages whose versions a run records
    # The suite's wrappers whose work jaxwh does itself, which are removed from an env object.
    replaced_wrappers: ClassVar[tuple[type, ...]] = ()

    # A reset can cost as much as many steps, since it runs the physics or generates a world.
    _has_costly_reset = True
    _reset_gathering = Gathering(min_batch=2, passes=32, accelerator_passes=4)

    # Methods that an adapter must implement, besides those of `Environment`.

    @classmethod
    def task_names(cls) -> Iterable[str]:
        """Return the suite's ids, without the prefix."""
        raise NotImplementedError

    @classmethod
    def task_options(cls, name: str) -> Mapping[str, Any]:
        """Return the defaults of the arguments of the task `name`."""
        raise NotImplementedError

    @classmethod
    def load(cls, name: str, options: dict[str, Any]) -> Any:
        """Build the suite's env for the task `name`, given its non-default `options`."""
        raise NotImplementedError

    @classmethod
    def from_object(cls, env: Any) -> Self:
        """Adapt one of the suite's env objects."""
        raise NotImplementedError

    # Methods that all adapters share.

    @classmethod
    @functools.cache
    def constructor(cls, env_id: str) -> Callable[..., Self]:
        """Return a function that builds `env_id`, with a keyword argument for each option."""
        name = env_id.removeprefix(f"{cls.suite}:")
        if name not in cls.task_names():
            ids = sorted(f"{cls.suite}:{each}" for each in cls.task_names())
            if not name:
                raise InputError(f"{env_id} needs the name of a task: {', '.join(ids)}")
            raise unknown_name("environment", env_id, ids)
        return with_options(functools.partial(cls.load, name), cls.task_options(name), cls, env_id)

    @classmethod
    def unwrap(cls, env: Any) -> tuple[Any, list[Any]]:
        """Return `env` without its outer `replaced_wrappers`, and a list of those wrappers."""
        removed = []
        while isinstance(env, cls.replaced_wrappers):
            removed.append(env)
            env = _wrapped_by(env)
        inner = env
        while (inner := _wrapped_by(inner)) is not None:
            if isinstance(inner, cls.replaced_wrappers):
                raise InputError(
                    f"jaxwh batches, truncates and resets environments itself, and cannot remove "
                    f"the {type(inner).__name__} beneath {type(env).__name__}; leave it out"
                )
        return env, removed

    @property
    def name(self) -> str:
        """The id, or the class name of an env that was given as an object."""
        return self.env_id or type(getattr(self.env, "unwrapped", self.env)).__name__

    @property
    def default_params(self) -> Any:
        return EnvParams(max_steps_in_episode=self.time_limit)

    def package_versions(self) -> dict[str, str]:
        """Return the version of each package that the simulation depends on."""
        return {name: metadata.version(name) for name in self.packages}

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self.options)
        return f"{type(self).__name__}({self.name!r}{options})"

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # it is immutable, and a copy of the suite's env would compile again


def with_options(
    load: Callable[[dict[str, Any]], Any],
    defaults: Mapping[str, Any],
    adapter: type[SuiteEnv],
    env_id: str,
) -> Callable[..., Any]:
    """Return a constructor of an adapted env, whose signature lists its options.

    Args:
        load: builds the suite's env from the options that differ from their defaults.
        defaults: the arguments that it takes. Those that a run folder can record become options.
        adapter: the class that adapts the env.
        env_id: the id of the result.
    """
    defaults = {name: x for name, x in defaults.items() if _is_plain(x)}

    @functools.lru_cache
    def shared(changed: tuple[tuple[str, Any], ...]) -> SuiteEnv:
        """Equal options give the same object, and so share compiled programs."""
        try:
            with building():
                env = adapter.from_object(load(dict(changed)))
        except InputError:
            raise
        except Exception as error:  # a suite may raise any exception for invalid options
            given = "".join(f" with {name}={value!r}" for name, value in changed)
            raise InputError(f"{env_id} cannot be made{given}: {error!r}") from error
        return dataclasses.replace(env, env_id=env_id, options=changed)

    def build(**options: Any) -> SuiteEnv:
        options = {name: tuple(x) if isinstance(x, list) else x for name, x in options.items()}
        return shared(tuple(sorted((k, x) for k, x in options.items() if x != defaults[k])))

    return with_keywords(build, defaults)


def argument_defaults(function: Callable[..., Any]) -> dict[str, Any]:
    """Return the defaults of a function's or a class's arguments, by name."""
    parameters = inspect.signature(function).parameters.items()
    return {name: x.default for name, x in parameters if x.default is not x.empty}


@contextlib.contextmanager
def building() -> Iterator[None]:
    """The context for a suite's set-up code, which may print and may be called inside `jit`."""
    with contextlib.redirect_stdout(sys.stderr), jax.ensure_compile_time_eval():
        yield


def raw_key(key: Array) -> Array:
    """Return `key` as a uint32 array: suites keep keys in states, which must convert to NumPy."""
    return jax.random.key_data(key) if jnp.issubdtype(key.dtype, jax.dtypes.prng_key) else key


@functools.partial(jax.jit, static_argnums=(0, 1))
def call(env: Any, method: str, *arguments: Any) -> Any:
    """Call a method of a suite's env, under `jit` so that its slow tracing happens only once."""
    return getattr(env, method)(*arguments)


@functools.lru_cache
def reset_shapes(env: Any) -> Any:
    """Return the shapes and dtypes of `env.reset(key)`, without running it."""
    return jax.eval_shape(lambda: call(env, "reset", jax.random.PRNGKey(0)))


def as_after_reset(state: Any, shapes: Any) -> Any:
    """Return a suite's `state` in the dtypes of `shapes`.

    Under `jax_enable_x64`, this restores the suite's 64-bit dtypes, which jaxwh narrows to 32 bits.
    """
    return jax.tree.map(lambda x, like: jnp.asarray(x, like.dtype), state, shapes)


def unbounded_space(shape: Any) -> Any:
    """Return the Box of all arrays with the shape and the 32-bit dtype of `shape`."""
    dtype = jax.eval_shape(as_32_bit, shape).dtype
    if dtype == jnp.bool_:
        return spaces.Box(0, 1, shape.shape, dtype)
    if jnp.issubdtype(dtype, jnp.integer):
        return spaces.Box(np.iinfo(dtype).min, np.iinfo(dtype).max, shape.shape, dtype)
    return spaces.Box(-np.inf, np.inf, shape.shape, dtype)


def _wrapped_by(wrapper: Any) -> Any:
    """The env directly inside a wrapper of any of the suites, or None."""
    return vars(wrapper).get("env", vars(wrapper).get("_env"))


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple):
        return bool(value) and all(isinstance(x, int | float) for x in value)
    return isinstance(value, int | float | str)
