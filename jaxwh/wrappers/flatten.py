"""Flatten the observation into one vector, as most trainers expect."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core import spaces
from jaxwh.core.agents import all_agents_space, one_agents_space
from jaxwh.core.spaces.parts import choice_counts, map_parts
from jaxwh.wrappers.base import ObservationWrapper


@dataclasses.dataclass(frozen=True)
class Flatten(ObservationWrapper):
    """Flattens each observation to a float32 vector [n], as `spaces.flatten` does.

    The entries of a Dict are ordered by key, and Discrete entries are one-hot encoded.

    Attributes:
        env: the environment to wrap.
    """

    def observation_space(self, params: Any = None) -> spaces.Box:
        return all_agents_space(self, spaces.flatten_space(self._inner_space(params)))

    def show(self, obs: Any) -> Array:
        return spaces.flatten(self._inner_space(self.default_params), obs)

    def _action_mask(self, obs: Array) -> Array:
        return self._inner_mask(_unflatten(self._inner_space(self.default_params), obs))

    def _inner_space(self, params: Any) -> spaces.Space:
        return one_agents_space(self, self.env.observation_space(params))


def _unflatten(space: spaces.Space, vector: Array) -> Any:
    """Invert `spaces.flatten` for one `vector` [n]."""
    parts, structure = jax.tree.flatten(map_parts(lambda part: part, space))
    sizes = [spaces.flatten_space(part).shape[0] for part in parts]
    values = []
    for part, x in zip(parts, jax.lax.split(vector, sizes), strict=True):
        counts = choice_counts(part)
        if counts is not None and not isinstance(part, spaces.MultiBinary):
            x = jnp.stack([hot.argmax() for hot in jax.lax.split(x, np.ravel(counts).tolist())])
        values.append(x.reshape(part.shape).astype(jax.dtypes.canonicalize_dtype(part.dtype)))
    return jax.tree.unflatten(structure, values)
