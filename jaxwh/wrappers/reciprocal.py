"""Observe the reciprocal of a range measurement."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxwh.core import spaces
from jaxwh.core.errors import InputError, check_number
from jaxwh.core.masks import allowed_actions, has_action_mask, mask_shape
from jaxwh.wrappers.base import ObservationWrapper

_ALLOWED = "allowed_actions"


@dataclasses.dataclass(frozen=True)
class Reciprocal(ObservationWrapper):
    """Replaces one entry `x` of a Dict observation with `1 / max(x, least)`.

    When a lidar range is normalised over a whole hall, the last half metre covers little of its
    scale, although it matters most for avoiding collisions. The reciprocal expands that part.

    The lower limit loses information that an action mask may need. If `env` has a mask, the mask is
    therefore added to the observation, as the int8 entry `allowed_actions`.

    Attributes:
        env: the environment to wrap.
        key: the name of the entry.
        least: the positive lower limit on `x`, in the entry's units, which bounds the result.
    """

    key: str
    least: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("least", self.least, 0, above=True)
        if not has_entry(self.env, self.key):
            raise InputError(f"the observation of {self.name} has no entry {self.key!r}")

    def show(self, obs: Any) -> dict[str, Array]:
        shown = {**obs, self.key: 1 / jnp.maximum(obs[self.key], self.least)}
        allowed = allowed_actions(self.env, obs)
        return shown if allowed is None else shown | {_ALLOWED: allowed.astype(jnp.int8)}

    def observation_space(self, params: Any = None) -> spaces.Dict:
        space = self.env.observation_space(self._or_default(params))
        changed = {self.key: spaces.Box(0.0, 1 / self.least, space.spaces[self.key].shape)}
        if has_action_mask(self.env):
            shape = *self.agent_shape, *mask_shape(self.env)
            changed[_ALLOWED] = spaces.Box(0, 1, shape, jnp.int8)
        return spaces.Dict({**space.spaces, **changed})

    def _action_mask(self, obs: Any) -> Array:
        return obs[_ALLOWED]


def has_entry(env: Any, key: str) -> bool:
    """Return whether the env has a Dict observation with the entry `key`."""
    parts = getattr(env.observation_space(env.default_params), "spaces", None)
    return isinstance(parts, dict) and key in parts
