"""Reward progress towards the goal, more at first and less as training goes on."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxwh.core.environment import StepResult
from jaxwh.core.errors import check_count, check_number
from jaxwh.core.reprs import Node
from jaxwh.core.trees import HoldsEnvState
from jaxwh.wrappers.base import Wrapper


class ShapingState(HoldsEnvState, Node):
    env_state: Any
    age: Array  # int32 steps since `reset`, across episodes; it stops at `anneal_steps`


@dataclasses.dataclass(frozen=True)
class Annealing(Wrapper):
    """Changes the reward on a schedule. A subclass's `advance` moves the state's `age` on."""

    def inner_state(self, state: ShapingState) -> Any:
        return state.env_state

    def reward_range(self, params: Any) -> tuple[float, float]:
        return -jnp.inf, jnp.inf

    def initial_state(self, key: Array, params: Any) -> ShapingState:
        return ShapingState(self.env.initial_state(key, params), jnp.int32(0))

    def restart(self, key: Array, state: ShapingState, params: Any) -> ShapingState:
        return ShapingState(self.env.restart(key, state.env_state, params), state.age)


@dataclasses.dataclass(frozen=True)
class ProgressShaping(Annealing):
    """Adds to each reward a weight times the step's rise in `env.potential`.

    The weight goes in a straight line from `weight` to `final_weight` over each instance's first
    `anneal_steps` steps of this wrapper. The schedule lives in the state, so any trainer follows
    it. The unshaped reward is `info["task_reward"]`.
    """

    weight: float
    final_weight: float
    anneal_steps: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("shaping weight", self.weight)
        check_number("final shaping weight", self.final_weight)
        check_count("anneal_steps", self.anneal_steps)

    def advance(self, key: Array, state: ShapingState, action: Any, params: Any) -> StepResult:
        moved, reward, terminated, info = self.env.advance(key, state.env_state, action, params)
        progress = self.env.potential(moved, params) - self.env.potential(state.env_state, params)
        share = state.age.astype(jnp.float32) / self.anneal_steps
        weight = self.weight + share * (self.final_weight - self.weight)
        state = ShapingState(moved, jnp.minimum(state.age, self.anneal_steps - 1) + 1)
        return state, reward + weight * progress, terminated, {"task_reward": reward, **info}
