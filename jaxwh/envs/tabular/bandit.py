"""A bandit with Bernoulli arms."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core import random, spaces
from jaxwh.core.environment import Environment, EnvParams, EnvState, StepResult
from jaxwh.core.errors import InputError, check_array, check_count
from jaxwh.envs.tabular.tables import Tables

MAX_ARMS = 100_000


class BanditState(EnvState):
    """The state of `Bandit`. It holds only the time, because a pull changes nothing."""


class BanditParams(EnvParams):
    """The arms' probabilities and the time limit of `Bandit`."""

    max_steps_in_episode: int = 100
    # each arm's probability of a reward of 1, as a float32 array [num_arms] or a list
    probabilities: Any = ()

    def __post_init__(self) -> None:
        if isinstance(self.probabilities, list | tuple):
            object.__setattr__(self, "probabilities", jnp.asarray(self.probabilities, jnp.float32))


@dataclasses.dataclass(frozen=True)
class Bandit(Environment):
    """A multi-armed bandit. The action is an arm, which gives a reward of 1 or 0.

    The observation is always 0, and only the time limit ends an episode. `info["regret"]` is the
    best arm's probability of a reward minus that of the arm pulled.
    """

    num_arms: int = 10  # the number of arms

    def __post_init__(self) -> None:
        check_count("num_arms", self.num_arms, high=MAX_ARMS)

    @property
    def name(self) -> str:
        """The environment's id."""
        return "Bandit-v0"

    @property
    def solved_score(self) -> float:
        """The mean of the expected returns of always pulling the best arm and the second best."""
        params = self.default_params
        return params.max_steps_in_episode * float(params.probabilities[-2:].mean())

    @property
    def default_params(self) -> BanditParams:
        """The default params, in which the arms' probabilities are evenly spaced.

        The best arm is last, so that an `argmax` over tied values does not choose it.
        """
        probabilities = (np.arange(self.num_arms) + 0.5) / self.num_arms
        return BanditParams(probabilities=probabilities.astype(np.float32))

    def check_params(self, params: BanditParams) -> None:
        super().check_params(params)
        shape = np.shape(params.probabilities)
        if shape and shape[-1] != self.num_arms:
            raise InputError(
                f"there are {shape[-1]} probabilities for {self.num_arms} arms; set num_arms too"
            )
        check_array("probabilities", params.probabilities, (self.num_arms,), 0, 1)

    def action_space(self, params: Any = None) -> spaces.Discrete:
        return spaces.Discrete(self.num_arms)

    def observation_space(self, params: Any = None) -> spaces.Discrete:
        return spaces.Discrete(1)

    def reward_range(self, params: Any) -> tuple[float, float]:
        return 0.0, 1.0

    def initial_state(self, key: Array, params: BanditParams) -> BanditState:
        return BanditState(jnp.int32(0))

    def transition(
        self, key: Array, state: BanditState, action: Array, params: BanditParams
    ) -> StepResult:
        probabilities = params.probabilities
        if probabilities.shape != (self.num_arms,):  # JAX would silently clamp the index
            raise ValueError(
                f"expected {self.num_arms} probabilities, got shape {probabilities.shape}"
            )
        (draw,) = random.uniforms(key, 1)
        reward = (draw < probabilities[action]).astype(jnp.float32)
        info = {"regret": probabilities.max() - probabilities[action]}
        return state, reward, self.is_terminated(state, params), info

    def is_terminated(self, state: BanditState, params: Any) -> Array:
        """Return False for any `state` and `params`, since only the time limit ends an episode."""
        return jnp.asarray(False)

    def get_obs(self, state: BanditState, params: Any = None, key: Array | None = None) -> Array:
        return jnp.int32(0)

    def state_index(self, obs: Any) -> Array:
        """Return the row of `tables` for the observation `obs`, which is the observation itself."""
        return jnp.asarray(obs)

    def tables(self, params: Any = None) -> Tables:
        """Return the model under `params` (None for the defaults), as `Tables` with one state."""
        reward = self._resolve(params).probabilities[None]
        stay, never = jnp.zeros(reward.shape, jnp.int32), jnp.zeros(reward.shape, bool)
        return Tables(stay, reward, never, jnp.ones(1, jnp.float32))
