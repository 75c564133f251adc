"""The terms whose sum is a step's reward."""

import dataclasses
import math
import re
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxwh.envs.warehouse.sensors.base import Scene
from jaxwh.envs.warehouse.types import RobotState


class RobotStep(NamedTuple):
    """What one robot has just done."""

    before: RobotState
    robot: RobotState  # after the step
    action: Array  # [2]
    scene: Scene  # after the step
    hit: Array  # int32, a `Hit`
    collided: Array
    delivered: Array


@dataclasses.dataclass(frozen=True)
class RewardTerm:
    """A part of the reward. A subclass is a frozen dataclass that writes `reward`."""

    @property
    def name(self) -> str:
        """Its key in `info`: by default the class's name, as `keep_away` for `KeepAway`."""
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(self).__name__).lower()

    def reward(self, step: RobotStep, params: Any) -> Array:
        """This term's scalar reward for one robot's `step`, under the env's `params`."""
        raise NotImplementedError

    def bounds(self, params: Any) -> tuple[float, float]:
        """The least and the most that it can be."""
        return -math.inf, math.inf


@dataclasses.dataclass(frozen=True)
class Delivery(RewardTerm):
    """The task's own reward: for a collision, a delivery, or else a step."""

    def reward(self, step: RobotStep, params: Any) -> Array:
        reward = jnp.where(step.delivered, params.delivery_reward, params.step_reward)
        return jnp.where(step.collided, params.collision_reward, reward)

    def bounds(self, params: Any) -> tuple[float, float]:
        rewards = params.step_reward, params.delivery_reward, params.collision_reward
        return min(rewards), max(rewards)
