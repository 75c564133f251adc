"""Epsilon-greedy Q-learning over discrete actions, which DQN and PQN share."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.core import random
from jaxwh.core.errors import InputError, check_number
from jaxwh.core.gymnax_base import gymnax_spaces
from jaxwh.learners.network_settings import NO_MASK
from jaxwh.learners.off_policy import Agent, OffPolicyConfig, OffPolicyLearner
from jaxwh.learners.types import Decision, Metrics, static
from jaxwh.networks.distributions import masked
from jaxwh.networks.encoders import Inputs
from jaxwh.networks.q_networks import QNetwork


class QConfig(OffPolicyConfig):
    """The hyperparameters of epsilon-greedy exploration."""

    # Final probability of a random action (epsilon), which starts at 1.
    final_epsilon: float = 0.02
    exploration_fraction: float = 0.2  # Fraction of the run over which epsilon decays.
    # Choose only among the actions that the env's action mask allows, if it has one.
    mask_actions: bool = static(True, kw_only=True)

    def check(self) -> None:
        """Raise `InputError` for settings that cannot train."""
        super().check()
        check_number("final_epsilon", self.final_epsilon, 0, 1)
        check_number("exploration_fraction", self.exploration_fraction, 0, 1, above=True)


class QLearner(OffPolicyLearner):
    """Acts epsilon-greedily. Each decision's `extras` is the value of the best allowed action."""

    name = ""

    def setup(self) -> None:
        """Raise `InputError` unless the actions are Discrete."""
        if not isinstance(space := self.spaces.action, gymnax_spaces.Discrete):
            other = "sac or ppo" if isinstance(space, gymnax_spaces.Box) else "ppo"
            raise InputError(
                f"{self.name} needs Discrete actions, but this env's action space is {space!r}; "
                f"use {other}"
            )

    @functools.cached_property
    def q_network(self) -> QNetwork:
        """The network that gives the value of each action."""
        return self.network(QNetwork, int(self.action_space.n))

    def preprocess(self, obs: Any) -> Inputs:
        """Return `obs`, with any batch axes, as the network's `Inputs`, with any action mask."""
        allowed = self.allowed_actions(obs) if self.config.mask_actions else None
        return super().preprocess(obs)._replace(allowed=allowed)

    def q_values(self, weights: Any, inputs: Inputs) -> Any:
        """Return the Q-values [..., actions] under `weights`, for normalised `inputs` [...].

        A masked action gets a very low value, so it is never the maximum in acting or in a target.
        """
        q: Any = self.q_network.apply(weights, inputs)
        return masked(q, inputs.allowed)

    def init_weights(self, key: Array, inputs: Inputs) -> Any:
        """Return the Q-network's weights from `key`, for one example's `inputs`."""
        return self.q_network.init(key, inputs)

    def greedy(self, agent: Agent, inputs: Inputs) -> Array:
        """Return the action that `agent` values most, for normalised `inputs`."""
        return self.q_values(agent.weights, inputs).argmax(-1).astype(jnp.int32)

    def explore(self, agent: Agent, streams: random.Words, inputs: Inputs) -> Decision:
        """Return `agent`'s epsilon-greedy actions for `inputs` [num_envs], using `streams`."""
        q = self.q_values(agent.weights, inputs)
        chance, choice = random.open_uniforms(streams, (len(q), 2)).T
        explores, allowed = chance < agent.epsilon, inputs.allowed
        uniform = choice * q.shape[-1] if allowed is None else _among(allowed, choice)
        action = jnp.where(explores, uniform, q.argmax(-1))
        return Decision(action.astype(jnp.int32), extras=q.max(-1))

    def acting_config(self, agent: Agent) -> Any:
        """Return a config with only the `network_settings` and `mask_actions`, for any `agent`."""
        return super().acting_config(agent).replace(mask_actions=self.config.mask_actions)

    def unused_settings(self) -> dict[str, str]:
        """Return the config fields that have no effect here, each with the reason."""
        own = {"mask_actions": NO_MASK} if self.masked_env is None else {}
        return super().unused_settings() | own

    def epsilon(self, progress: Array) -> Any:
        """Return the probability of a random action at the fraction `progress` of the run."""
        share = jnp.minimum(progress / self.config.exploration_fraction, 1)
        return 1 + share * (self.config.final_epsilon - 1)

    def regression_loss(
        self, weights: Any, inputs: Inputs, action: Array, target: Array
    ) -> tuple[Array, Metrics]:
        """Return half the mean squared TD error under `weights`, and the mean Q-value as a metric.

        The normalised `inputs`, each `action` taken and its `target` are all [samples, ...].
        """
        q = value_of(self.q_network.clone(training=True).apply(weights, inputs), action)
        return 0.5 * jnp.square(q - jax.lax.stop_gradient(target)).mean(), {"q_value": q.mean()}


def _among(allowed: Array, fraction: Array) -> Array:
    """Map a uniform `fraction` [...] in [0, 1) to a uniform choice among the `allowed` actions."""
    counted = allowed.cumsum(-1)
    return (counted <= (fraction * counted[..., -1])[..., None]).sum(-1)


def value_of(q: Any, action: Array) -> Array:
    """Return `q` [..., actions] at `action` [...]."""
    # A one-hot product is used because the gradient of indexing is a slow scatter.
    return (q * jax.nn.one_hot(action, q.shape[-1], dtype=q.dtype)).sum(-1)
