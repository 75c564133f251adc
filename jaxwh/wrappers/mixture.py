"""Play some episodes in another env."""

import dataclasses
from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.core import random
from jaxwh.core.environment import Environment, Info, StepResult
from jaxwh.core.errors import InputError, check_number
from jaxwh.core.reprs import Node
from jaxwh.core.trees import HoldsEnvState, as_32_bit, resized, select
from jaxwh.wrappers.base import Wrapper

_INNER, _DRAW = 0, 1  # who gets which part of a key


class MixtureState(HoldsEnvState, Node):
    env_state: Any
    other_state: Any
    in_other: Array  # bool: the episode is there, and `env_state` stands still


@dataclasses.dataclass(frozen=True)
class Mixture(Wrapper):
    """A `share` of the episodes is in `other`, which has the same params, actions and observations.

    The two may differ in what fixes a shape. Every instance steps both and keeps one result, so a
    step costs as much as both do. `other` starts its episodes with its own `local_params`.
    """

    other: Environment
    share: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("the other env's share", self.share, 0, 1)

    def inner_state(self, state: MixtureState) -> Any:
        return state.env_state

    def initial_state(self, key: Array, params: Any) -> MixtureState:
        draw, _ = random.uniform_pair(random.to_words(random.fold_in(key, _DRAW)), 0)
        key = random.fold_in(key, _INNER)
        usual = self.other.default_params
        theirs = params.replace(**{k: getattr(usual, k) for k in self.other.unwrapped.local_params})
        states = self.env.initial_state(key, params), self.other.initial_state(key, theirs)
        return MixtureState(*as_32_bit(states), draw < self.share)

    def restart(self, key: Array, state: MixtureState, params: Any) -> MixtureState:
        return self.initial_state(key, params)

    def advance(self, key: Array, state: MixtureState, action: Any, params: Any) -> StepResult:
        own, *result = self.env.advance(key, state.env_state, action, params)
        other, *other_result = self.other.advance(key, state.other_state, action, params)
        moved = state.replace(
            env_state=select(state.in_other, state.env_state, own),
            other_state=select(state.in_other, other, state.other_state),
        )
        reward, terminated, info = cast(Any, select(state.in_other, other_result, result))
        return moved, reward, terminated, info

    def restart_agents(self, key: Array, state: MixtureState, params: Any) -> MixtureState:
        return state.replace(
            env_state=self.env.restart_agents(key, state.env_state, params),
            other_state=self.other.restart_agents(key, state.other_state, params),
        )

    def get_obs(self, state: MixtureState, params: Any = None, key: Array | None = None) -> Any:
        return self._either(lambda env, own: env.get_obs(own, params, key), state)

    def is_truncated(self, state: MixtureState, params: Any) -> Array:
        return self._either(lambda env, own: env.is_truncated(own, params), state)

    def state_info(self, state: MixtureState, params: Any) -> Info:
        return self._either(lambda env, own: env.state_info(own, params), state)

    def potential(self, state: MixtureState, params: Any) -> Array:
        return self._either(lambda env, own: env.potential(own, params), state)

    def state_features(self, state: MixtureState, params: Any) -> Array:
        """The other env's are cut or padded to the length of this one's."""
        own = self.env.state_features(state.env_state, params)
        other = self.other.state_features(state.other_state, params)
        return jnp.where(state.in_other, resized(other, own.shape[-1]), own)

    def costs(self, before: Any, after: Any, info: Info, params: Any) -> dict[str, Array]:
        return self._either(lambda env, *own: env.costs(*own, info, params), before, after)

    def _either(self, ask: Callable[..., Any], *states: MixtureState) -> Any:
        own = ask(self.env, *(state.env_state for state in states))
        other = ask(self.other, *(state.other_state for state in states))
        if (shapes := _shapes(own)) != _shapes(other):
            raise InputError(
                f"envs that are mixed must agree, but give {shapes} and {_shapes(other)}"
            )
        return select(states[0].in_other, other, own)


def _shapes(tree: Any) -> Any:
    return jax.tree.map(jnp.shape, tree)
