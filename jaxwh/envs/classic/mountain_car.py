"""The mountain car (Moore, 1990), with discrete or continuous actions and Gymnasium's constants."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxwh.core import random, spaces
from jaxwh.core.environment import Environment, EnvParams, StepResult
from jaxwh.core.errors import check_number
from jaxwh.core.trig import sincos
from jaxwh.envs.classic.state import ArrayLikeState

_START = -0.6, -0.4
_GOAL_REWARD, _EFFORT_COST = 100.0, 0.1  # of the continuous task


class MountainCarState(ArrayLikeState):
    """The state of `MountainCar` and `MountainCarContinuous`, as float32 scalars."""

    # the car's horizontal position, increasing to the right; the road's height is sin(3 * position)
    position: Array
    velocity: Array  # the car's velocity, as the change of position per step

    vector_fields = "position", "velocity"


class _RoadParams(EnvParams):
    """The params that both mountain car tasks share."""

    min_position: float = -1.2  # the position of the road's left end, where a wall stops the car
    max_position: float = 0.6  # the position of the road's right end
    # the car's speed limit in either direction, in units of position per step
    max_speed: float = 0.07
    goal_position: float = 0.5  # the position that the car must reach
    goal_velocity: float = 0.0  # the lowest velocity at which the goal counts
    gravity: float = 0.0025  # the velocity that the steepest slope adds in a step


class MountainCarParams(_RoadParams):
    """The physical constants, the goal and the time limit of `MountainCar`."""

    max_steps_in_episode: int = 200
    force: float = 0.001  # the velocity that a push adds


class MountainCarContinuousParams(_RoadParams):
    """The physical constants, the goal and the time limit of `MountainCarContinuous`."""

    max_steps_in_episode: int = 999
    goal_position: float = 0.45
    power: float = 0.0015  # the velocity that a full push adds


@dataclasses.dataclass(frozen=True)
class _Car(Environment):
    """A car too weak to climb the hill on its right without swinging first."""

    @property
    def outcomes(self) -> dict[str, str]:
        return {"success_rate": "success"}

    def check_params(self, params: Any) -> None:
        super().check_params(params)
        check_number("min_position", params.min_position, high=_START[0])
        check_number("max_position", params.max_position, _START[1])
        check_number("max_speed", params.max_speed, 0, above=True)

    def observation_space(self, params: Any) -> spaces.Box:
        low = jnp.array([params.min_position, -params.max_speed], jnp.float32)
        high = jnp.array([params.max_position, params.max_speed], jnp.float32)
        return spaces.Box(low, high, (2,))

    def initial_state(self, key: Array, params: Any) -> MountainCarState:
        (position,) = random.uniforms(key, 1, *_START)
        return MountainCarState(jnp.int32(0), position, jnp.float32(0))

    def is_terminated(self, state: MountainCarState, params: Any) -> Array:
        """Return a scalar bool: whether the car in `state` has reached the goal in `params`."""
        return (state.position >= params.goal_position) & (state.velocity >= params.goal_velocity)

    def get_obs(
        self, state: MountainCarState, params: Any = None, key: Array | None = None
    ) -> Array:
        return jnp.stack([state.position, state.velocity])

    def _roll(self, state: MountainCarState, push: Array, params: Any) -> MountainCarState:
        _, slope = sincos(3 * state.position)
        velocity = state.velocity + (push - params.gravity * slope)
        velocity = jnp.clip(velocity, -params.max_speed, params.max_speed)
        position = jnp.clip(state.position + velocity, params.min_position, params.max_position)
        at_wall = (position <= params.min_position) & (velocity < 0)
        return state.replace(position=position, velocity=jnp.where(at_wall, 0.0, velocity))


@dataclasses.dataclass(frozen=True)
class MountainCar(_Car):
    """Drive an underpowered car up a hill, by pushing left (0), not at all (1) or right (2).

    The reward is -1 for every step. The observation is float32 [2]: the position and the velocity.
    """

    @property
    def name(self) -> str:
        """The environment's id."""
        return "MountainCar-v0"

    @property
    def solved_score(self) -> float:
        return -110.0

    @property
    def default_params(self) -> MountainCarParams:
        return MountainCarParams()

    def action_space(self, params: Any = None) -> spaces.Discrete:
        return spaces.Discrete(3)

    def reward_range(self, params: Any) -> tuple[float, float]:
        return -1.0, -1.0

    def transition(
        self, key: Array, state: MountainCarState, action: Array, params: MountainCarParams
    ) -> StepResult:
        state = self._roll(state, (action - 1) * params.force, params)
        arrived = self.is_terminated(state, params)
        return state, jnp.float32(-1), arrived, {"success": arrived}


@dataclasses.dataclass(frozen=True)
class MountainCarContinuous(_Car):
    """Drive an underpowered car up a hill, with a continuous push u in [-1, 1] of shape (1,).

    The reward is -0.1 u^2 for each step, plus 100 at the goal. The observation is float32 [2]: the
    position and the velocity.
    """

    _supports_transition_gradients = True

    @property
    def name(self) -> str:
        """The environment's id."""
        return "MountainCarContinuous-v0"

    @property
    def solved_score(self) -> float:
        return 90.0

    @property
    def default_params(self) -> MountainCarContinuousParams:
        return MountainCarContinuousParams()

    def action_space(self, params: Any = None) -> spaces.Box:
        return spaces.Box(-1.0, 1.0, (1,))

    def reward_range(self, params: Any) -> tuple[float, float]:
        return -_EFFORT_COST, _GOAL_REWARD

    def transition(
        self,
        key: Array,
        state: MountainCarState,
        action: Array,
        params: MountainCarContinuousParams,
    ) -> StepResult:
        state = self._roll(state, action[0] * params.power, params)
        arrived = self.is_terminated(state, params)
        reward = jnp.where(arrived, _GOAL_REWARD, 0.0) - _EFFORT_COST * action[0] ** 2
        return state, reward, arrived, {"success": arrived}
