"""Check an environment, and tell its author what is wrong and how to fix it."""

from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.utils import env_checker

from jaxwh.core.check import compiling, interface, play, repeating, signatures, time_limit
from jaxwh.core.check.blame import cause_of
from jaxwh.core.errors import EnvCheckFailed
from jaxwh.core.foreign import check_api
from jaxwh.core.suites import adapted


def check_env(env: Any, params: Any = None) -> None:
    """Check that an environment follows the API and works under `jit` and `vmap`.

    A jaxwh or gymnax environment is traced, and then run with random actions from a fixed key. A
    `gymnasium.Env` is passed to Gymnasium's own checker instead.

    These are the faults that it finds, with their usual causes. Any of the first four hides those
    below it.

    - The env cannot be jitted, because `if`, `float()`, `math` or NumPy is applied to a JAX array.
    - The state changes its structure, a shape or a dtype, as when a field starts as `0` and becomes
      a float.
    - The observation or the action mask has the wrong shape or dtype.
    - The env cannot be vmapped, because of a callback to Python.
    - An observation is outside its bounds, often at the end of an episode.
    - A value is not finite, after a division, a log or a square root.
    - The same key gives different results, because of `np.random` or a counter on `self`.
    - A time limit is reported as termination.
    - The env recompiles needlessly, because of a static param, an array or function on `self`, or a
      weakly typed array in the state.

    It runs 64 environments for one step more than the time limit, but for at least 200 and at most
    2,000 steps. It ignores any action mask, and cannot find a fault in a state that random actions
    never reach.

    Args:
        env: the environment to check.
        params: its params, by default `env.default_params`.

    Raises:
        EnvCheckFailed: lists every fault found. Some faults hide others until they are fixed.
    """
    if isinstance(env, gymnasium.Env):
        name, faults = type(env.unwrapped).__name__, list(_gymnasium_faults(env.unwrapped))
    else:
        check_api(env := adapted(env))
        params = env.default_params if params is None else params
        name, faults = getattr(env, "name", type(env).__name__), _faults(env, params)
    if faults:
        raise EnvCheckFailed(name, faults)


def _faults(env: Any, params: Any) -> list[str]:
    for stage in (interface.declarations, interface.jitting, signatures.faults, interface.vmapping):
        if faults := list(stage(env, params)):
            return faults  # each stage needs those before it to pass
    game = play.Game(env, params)
    return [
        *game.faults(),
        *repeating.faults(game),
        *time_limit.faults(game),
        *compiling.faults(env, params),
    ]


def _gymnasium_faults(env: gymnasium.Env[Any, Any]) -> Iterator[str]:
    try:
        env_checker.check_env(env, skip_render_check=env.render_mode is None)
    except Exception as error:  # the checker's assertions, and any error from the env itself
        yield f"Gymnasium's checker refuses it: {cause_of(error)}"
