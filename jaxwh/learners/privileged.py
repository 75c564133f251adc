"""Observations for a privileged (asymmetric) critic, which reads state that the policy cannot."""

import dataclasses
from typing import Any, NamedTuple

from jax import Array

from jaxwh.wrappers.base import Wrapper


class Privileged(NamedTuple):
    """An observation, with the state features that a privileged critic reads."""

    obs: Any
    state: Array  # float32 [..., n], the env's `state_features`


@dataclasses.dataclass(frozen=True)
class WithStateFeatures(Wrapper):
    """Adds the state features to each observation, so that `final_observation` has them too."""

    def get_obs(self, state: Any, params: Any = None, key: Array | None = None) -> Privileged:
        return Privileged(self.env.get_obs(state, params, key), self.state_features(state, params))
