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
    """One robot's step, as a `RewardTerm` receives it.

    Attributes:
        before: the robot's state before the step.
        robot: its state after the step.
        action: the action [2] that it was given.
        scene: its surroundings after the step.
        hit: an int32 scalar, the `Hit` that it collided with.
        collided: a scalar bool, whether it collided.
        delivered: a scalar bool, whether it reached its dock without a collision.
    """

    before: RobotState
    robot: RobotState  # after the step
    action: Array  # [2]
    scene: Scene  # after the step
    hit: Array  # int32, a `Hit`
    collided: Array
    delivered: Array


@dataclasses.dataclass(frozen=True)
class RewardTerm:
    """The base class of reward terms. A subclass is a frozen dataclass that implements `reward`."""

    @property
    def name(self) -> str:
        """Its key in `info`. The default is the class's name in snake case, such as `keep_away`."""
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(self).__name__).lower()

    def reward(self, step: RobotStep, params: Any) -> Array:
        """Return this term's scalar reward for one robot's `step`, under the env's `params`."""
        raise NotImplementedError

    def bounds(self, params: Any) -> tuple[float, float]:
        """Return the lowest and the highest value of this term under `params`."""
        return -math.inf, math.inf


@dataclasses.dataclass(frozen=True)
class Delivery(RewardTerm):
    """The task's reward: `collision_reward`, `delivery_reward`, or otherwise `step_reward`."""

    def reward(self, step: RobotStep, params: Any) -> Array:
        reward = jnp.where(step.delivered, params.delivery_reward, params.step_reward)
        return jnp.where(step.collided, params.collision_reward, reward)

    def bounds(self, params: Any) -> tuple[float, float]:
        rewards = params.step_reward, params.delivery_reward, params.collision_reward
        return min(rewards), max(rewards)
