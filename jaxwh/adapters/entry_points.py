"""The entry points of `gymnasium.make` and `gymnasium.make_vec`, and their time limits."""

import sys
from typing import Any

import gymnasium

from jaxwh.adapters.gymnasium_env import GymnasiumEnv
from jaxwh.adapters.gymnasium_vector import GymnasiumVectorEnv
from jaxwh.core.errors import INT32_MAX, check_count
from jaxwh.core.specs import SPECS

_LIMIT = "max_steps_in_episode"


def make(env_id: str, **arguments: Any) -> GymnasiumEnv:
    """Build the env for `gymnasium.make`, whose `TimeLimit` wrapper then truncates episodes.

    The env's params get the same limit, because on a map only trips that fit in it are sampled.
    Gymnasium does not pass the limit on, so it is read from the arguments of `gymnasium.make`.
    """
    caller = sys._getframe(1)
    theirs = caller.f_locals if caller.f_code is gymnasium.make.__code__ else {}
    steps = theirs.get("max_episode_steps") or getattr(theirs.get("id"), "max_episode_steps", None)
    if theirs.get("max_episode_steps") is not None or steps != _registered_limit(env_id):
        _set_limit(arguments, steps)
    steps = steps or _registered_limit(env_id)
    env = GymnasiumEnv(env_id, **arguments)
    env.outer_limit = INT32_MAX if steps == -1 else steps
    if env.outer_limit and env.params.max_steps_in_episode > env.outer_limit:
        gymnasium.logger.warn(
            f"gymnasium.make ends {env_id}'s episodes after {steps} steps, even if {_LIMIT} or "
            "the robot needs more; to lengthen them, pass "
            f"max_episode_steps={env.params.max_steps_in_episode}"
        )
    return env


# Gymnasium reads this to offer "rgb_array_list" and "ansi_list". Each env rejects any mode that it
# does not support.
make.metadata = {"render_modes": [*GymnasiumEnv.metadata["render_modes"], "ansi"]}  # type: ignore[attr-defined]


def make_vec(
    env_id: str, max_episode_steps: int | None = None, **arguments: Any
) -> GymnasiumVectorEnv:
    """Build the env for `gymnasium.make_vec`. `max_episode_steps` is the spec's or the caller's."""
    if max_episode_steps != _registered_limit(env_id):
        _set_limit(arguments, max_episode_steps)
    return GymnasiumVectorEnv(env_id, **arguments)


def _set_limit(arguments: dict[str, Any], max_episode_steps: int | None) -> None:
    """Set the time limit (-1 for none).

    This overrides the limit in `params`, but not a lower `max_steps_in_episode` keyword argument.
    """
    if max_episode_steps is not None:
        limit = INT32_MAX if max_episode_steps == -1 else max_episode_steps
        check_count("max_episode_steps", limit)
        arguments[_LIMIT] = min(limit, arguments.get(_LIMIT, limit))


def _registered_limit(env_id: str) -> int | None:
    return SPECS[env_id].max_episode_steps if env_id in SPECS else None
