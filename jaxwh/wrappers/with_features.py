"""Add features that the env computes from its own observation."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.core import spaces
from jaxwh.core.agents import all_agents_space, one_agents_space
from jaxwh.core.spaces.parts import map_parts
from jaxwh.wrappers.base import ObservationWrapper


@dataclasses.dataclass(frozen=True)
class WithFeatures(ObservationWrapper):
    """Adds `env.observation_features(obs)` to a Dict observation, as `features`, float32 [n].

    Attributes:
        env: the environment to wrap, which must define `observation_features`.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self.observation_space()  # raises for an env that has no features

    def show(self, obs: Any) -> dict[str, Array]:
        features = self.unwrapped.observation_features(obs)
        return dict(sorted({**obs, "features": features}.items()))

    def _action_mask(self, obs: Any) -> Array:
        own = self.env.observation_space(self.default_params).spaces
        return self._inner_mask({name: obs[name] for name in own})

    def observation_space(self, params: Any = None) -> spaces.Dict:
        space = one_agents_space(self, self.env.observation_space(self._or_default(params)))
        like = map_parts(lambda part: jax.ShapeDtypeStruct(part.shape, part.dtype), space)
        shape = jax.eval_shape(self.unwrapped.observation_features, like).shape
        parts = {**space.spaces, "features": spaces.Box(-jnp.inf, jnp.inf, shape)}
        return all_agents_space(self, spaces.Dict(dict(sorted(parts.items()))))
