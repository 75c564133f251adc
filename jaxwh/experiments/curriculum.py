"""A curriculum over floors, by prioritised level replay (Jiang et al., 2021)."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxwh.batch.runner import Transition
from jaxwh.core.errors import InputError, check_number
from jaxwh.learners.hooks import Hook
from jaxwh.learners.types import Metrics


class FloorScores(NamedTuple):
    """The state of `PrioritisedFloors`. Each field is [floors]."""

    score: Array  # a running mean of the absolute advantage on the floor
    steps: Array  # the number of steps in that mean, at most `memory`
    age: Array  # the number of updates since the floor was last played


@dataclasses.dataclass(frozen=True)
class PrioritisedFloors(Hook):
    """A `Hook` that samples more often the warehouse floors on which there is the most to learn.

    It sets `layout_weights` by the rank of each floor's mean absolute advantage. A floor that has
    not been played yet ranks first. The learner must estimate advantages, as PPO and PQN do.

    Attributes:
        temperature: a positive number that sets how evenly floors are sampled. A floor's weight is
            proportional to 1 / rank ** (1 / temperature).
        staleness: the fraction of the weight, from 0 to 1, that is assigned by the time since a
            floor was last played.
        memory: the number of policy steps on a floor over which its score is averaged.
    """

    temperature: float = 1.0  # a floor's weight is 1 / rank ** (1 / temperature)
    staleness: float = 0.5  # the share of the weight given by time since a floor was played
    memory: int = 2000  # the number of policy steps over which a floor's score is averaged

    def __post_init__(self) -> None:
        check_number("temperature", self.temperature, 0, above=True)
        check_number("staleness", self.staleness, 0, 1)
        check_number("memory", self.memory, 1)

    def init(self, key: Array, env: Any, num_envs: int) -> FloorScores:
        if not hasattr(env, "floors"):
            raise InputError(f"PrioritisedFloors is for a warehouse, and this is {env.name}")
        return FloorScores(*jnp.zeros((3, len(env.floors)), jnp.float32))

    def params(self, key: Array, state: FloorScores, num_envs: int) -> Mapping[str, Any]:
        score = jnp.where(state.steps > 0, state.score, jnp.inf)
        rank = 1 + len(score) - jnp.searchsorted(jnp.sort(score), score, side="right")
        by_rank, by_age = rank ** (-1 / self.temperature), state.age + 1
        weights = (1 - self.staleness) * by_rank / by_rank.sum()
        return {"layout_weights": weights + self.staleness * by_age / by_age.sum()}

    def update(self, key: Array, state: FloorScores, rollout: Transition) -> tuple[Any, Metrics]:
        if rollout.advantage is None:
            raise InputError("PrioritisedFloors needs a learner that estimates advantages")
        layout, count = rollout.state.layout.ravel(), len(state.score)
        # Under `aids.mix`, the other env's episodes are on none of these floors.
        layout = jnp.where(jnp.ravel(getattr(rollout.state, "in_other", False)), count, layout)
        layout = layout.repeat(rollout.advantage.size // layout.size)  # for each robot of a fleet
        steps = jnp.bincount(layout, length=count)
        total = jnp.bincount(layout, jnp.abs(rollout.advantage).ravel(), length=count)
        score = (state.score * state.steps + total) / jnp.maximum(state.steps + steps, 1)
        age = jnp.where(steps > 0, 0.0, state.age + 1)
        state = FloorScores(score, jnp.minimum(state.steps + steps, self.memory), age)
        return state, {"floors_played": (steps > 0).sum(), "highest_score": score.max()}
