"""Run an env with random actions, and check that its outputs are finite and within its spaces."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.check.interface import random_action
from jaxwh.core.check.signatures import named_leaves
from jaxwh.core.spaces.parts import bounds, map_parts
from jaxwh.core.trees import select

NUM_ENVS = 64
MIN_STEPS, MAX_STEPS = 200, 2000  # the rollout's length is the time limit + 1, clipped to these

# The steps for which each env repeats an action. Independent random actions tend to cancel out,
# whereas repeated ones drive an env to its bounds.
_HOLDS = np.resize([1, 1, 8, 64, MAX_STEPS], NUM_ENVS)


class Move(NamedTuple):
    """The arguments of a step, and how it ended. Every leaf is [NUM_ENVS, ...]."""

    keys: Array
    state: Any
    action: Any
    terminated: np.ndarray
    final_obs: Any


class Game:
    """Runs a random rollout when constructed, and keeps what the other checks need."""

    def __init__(self, env: Any, params: Any) -> None:
        self.env, self.params = env, params
        self.step = jax.jit(jax.vmap(env.step, (0, 0, 0, None)))
        self.opening: list[Move] = []  # the first few steps
        self.at_limit: list[bool] = []  # `terminated`, for each episode that was truncated
        self._non_finite: dict[str, str] = {}  # the first fault for each value, by its path
        self._outside: dict[str, str] = {}
        parts = named_leaves("obs", map_parts(lambda part: part, env.observation_space(params)))
        self._bounds = {path: _full_bounds(part) for path, part in parts.items()}
        self._play(min(max(int(params.max_steps_in_episode) + 1, MIN_STEPS), MAX_STEPS))

    def faults(self) -> Iterator[str]:
        # Report only the first non-finite value, since one NaN soon spreads to everything.
        yield from list(self._non_finite.values())[:1]
        yield from self._outside.values()

    def _play(self, steps: int) -> None:
        @jax.jit
        def draw(index: Array, held: Any) -> tuple[Array, Any]:
            keys = jax.random.split(jax.random.fold_in(jax.random.key(0), index), (2, NUM_ENVS))
            fresh = jax.vmap(lambda key: random_action(self.env, self.params, key))(keys[0])
            return keys[1], fresh if held is None else select(index % _HOLDS == 0, fresh, held)

        keys, action = draw(0, None)
        obs, state = jax.jit(jax.vmap(self.env.reset, (0, None)))(keys, self.params)
        self._watch("after a reset", state, obs, 0.0)
        for index in range(1, steps + 1):
            keys, action = draw(index, action)
            obs, moved, reward, *ends, info = self.step(keys, state, action, self.params)
            (terminated, truncated), final_obs = jax.device_get(ends), info["final_observation"]
            if index <= 3:
                self.opening.append(Move(keys, state, action, terminated, final_obs))
            self.at_limit += terminated[truncated].tolist()
            for each in (final_obs, obs):
                self._watch(f"on step {index}", moved, each, reward)
            state = moved

    def _watch(self, when: str, state: Any, obs: Any, reward: Any) -> None:
        seen = named_leaves("obs", jax.device_get(obs))
        for path, x in (named_leaves("state", state) | seen | {"reward": reward}).items():
            if not jnp.issubdtype(jnp.result_type(x), jnp.floating):
                continue
            x = np.asarray(x)
            # A state may hold infinity on purpose, as the start of a running minimum.
            bad = np.isnan(x) if path.startswith("state") else ~np.isfinite(x)
            if bad.any() and path not in self._non_finite:
                self._non_finite[path] = (
                    f"`{path}` is not finite: {x[bad][0]} {when}. Guard each division, log and "
                    "square root, and end the episode before a value blows up. Running with "
                    "JAX_DEBUG_NANS=1 finds the line."
                )
        for path, x in seen.items():
            low, high = self._bounds[path]
            bad = np.isfinite(x) & ((x < low) | (x > high))
            if bad.any() and path not in self._outside:
                row, *place = np.argwhere(bad)[0].tolist()
                at = tuple(place)
                self._outside[path] = (
                    f"`{path}{place or ''}` is outside its space: {x[row][at]:g} {when}, "
                    f"where the space allows {low[at]:g} to {high[at]:g}. Widen the space or clip "
                    "the value. An episode's last observation counts too."
                )


def _full_bounds(part: Any) -> list[np.ndarray]:
    """Return the bounds broadcast to the part's shape, and rounded to its float dtype."""
    floats = jnp.issubdtype(part.dtype, jnp.floating)
    dtype = jax.dtypes.canonicalize_dtype(part.dtype) if floats else np.float64
    return [np.broadcast_to(np.asarray(x).astype(dtype), part.shape) for x in bounds(part)]
