"""Choosing among discrete actions by their values: what DQN and PQN share."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.core import random
from jaxwh.core.errors import InputError, check_number
from jaxwh.core.gymnax_base import gymnax_spaces
from jaxwh.learners.off_policy import Agent, OffPolicyConfig, OffPolicyLearner
from jaxwh.learners.types import Decision, Metrics
from jaxwh.networks.encoders import Inputs
from jaxwh.networks.q_networks import QNetwork


class QConfig(OffPolicyConfig):
    final_epsilon: float = 0.02  # the probability of a random action falls to this, from 1
    exploration_fraction: float = 0.2  # over this share of the run

    def check(self) -> None:
        super().check()
        check_number("final_epsilon", self.final_epsilon, 0, 1)
        check_number("exploration_fraction", self.exploration_fraction, 0, 1, above=True)


class QLearner(OffPolicyLearner):
    """Acts epsilon-greedily. Each decision's `extras` is the value of the best action."""

    name = ""

    def setup(self) -> None:
        if not isinstance(space := self.spaces.action, gymnax_spaces.Discrete):
            other = "sac or ppo" if isinstance(space, gymnax_spaces.Box) else "ppo"
            raise InputError(
                f"{self.name} chooses among Discrete actions, and this env's are {space!r}; "
                f"use {other}"
            )

    @functools.cached_property
    def q_network(self) -> QNetwork:
        return self.network(QNetwork, int(self.action_space.n))

    def q_values(self, weights: Any, inputs: Inputs) -> Any:
        return self.q_network.apply(weights, inputs)

    def init_weights(self, key: Array, inputs: Inputs) -> Any:
        return self.q_network.init(key, inputs)

    def greedy(self, agent: Agent, inputs: Inputs) -> Array:
        return self.q_values(agent.weights, inputs).argmax(-1).astype(jnp.int32)

    def explore(self, agent: Agent, streams: random.Words, inputs: Inputs) -> Decision:
        q = self.q_values(agent.weights, inputs)
        chance, choice = random.open_uniforms(streams, (len(q), 2)).T
        action = jnp.where(chance < agent.epsilon, choice * q.shape[-1], q.argmax(-1))
        return Decision(action.astype(jnp.int32), extras=q.max(-1))

    def epsilon(self, progress: Array) -> Any:
        share = jnp.minimum(progress / self.config.exploration_fraction, 1)
        return 1 + share * (self.config.final_epsilon - 1)

    def regression_loss(
        self, weights: Any, inputs: Inputs, action: Array, target: Array
    ) -> tuple[Array, Metrics]:
        """Half the mean squared TD error of the actions taken."""
        q = value_of(self.q_network.clone(training=True).apply(weights, inputs), action)
        return 0.5 * jnp.square(q - jax.lax.stop_gradient(target)).mean(), {"q_value": q.mean()}


def value_of(q: Any, action: Array) -> Array:
    """`q` [..., actions] at `action` [...], by a mask, as an index's gradient is a slow scatter."""
    return (q * jax.nn.one_hot(action, q.shape[-1], dtype=q.dtype)).sum(-1)
