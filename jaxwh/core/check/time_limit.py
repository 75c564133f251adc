"""Check that reaching the time limit is reported as truncation, and not as termination.

Recorded steps are replayed with a different time limit or a different `state.time`.
"""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxwh.core.check.play import MAX_STEPS, Game

_ENOUGH = 8  # the fewest episodes from which to conclude that every episode ends the same way
_TIME = jax.tree_util.GetAttrKey("time")
_REMEDY = (
    "A learner would give the final state a value of zero. Leave the time out of `terminated`: "
    "`step` sets `truncated` from params.max_steps_in_episode."
)


def faults(game: Game) -> Iterator[str]:
    """Yield a message if the time limit terminates episodes, or never truncates them."""
    short = game.params.replace(max_steps_in_episode=1)
    replays = [jax.device_get(game.step(*move[:3], short)[3:5]) for move in game.opening]
    follows_limit = any(
        terminated.all() and np.sum(~move.terminated) >= _ENOUGH
        for move, (terminated, _) in zip(game.opening, replays, strict=True)
    )
    if follows_limit or (len(game.at_limit) >= _ENOUGH and all(game.at_limit)):
        yield f"The time limit is reported as termination. {_REMEDY}"
    elif (step := _hidden_deadline(game)) is not None:
        yield (
            f"A time limit is reported as termination: every episode terminates on step {step}, "
            f"and the observation does not include the time. {_REMEDY}"
        )
    if not any(truncated.any() for _, truncated in replays):
        yield (
            "The time limit never truncates an episode. Start `state.time` at 0, and in a gymnax "
            "env's `step_env` add 1 to it."
        )


def _hidden_deadline(game: Game) -> int | None:
    """Return the step at which elapsed time alone terminates every episode, or None.

    A deadline that the agent can observe is part of the task, so it is correctly a termination.
    """
    keys, state, action, ended, obs = game.opening[0]
    if np.sum(~ended) < _ENOUGH:
        return None
    limit, seen = int(game.params.max_steps_in_episode), jax.tree.leaves(obs)
    for time in (*range(min(limit, MAX_STEPS)), limit - 1):
        *_, terminated, _, info = game.step(keys, _at(time, state), action, game.params)
        if np.asarray(terminated).all():
            blind = all(map(np.array_equal, jax.tree.leaves(info["final_observation"]), seen))
            return time + 1 if blind else None
    return None


def _at(time: int, state: Any) -> Any:
    def put(path: Any, leaf: Any) -> Any:
        return jnp.full_like(leaf, time) if path[-1:] == (_TIME,) else leaf

    return jax.tree.map_with_path(put, state)
