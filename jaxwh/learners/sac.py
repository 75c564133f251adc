"""Soft actor-critic, with a tuned temperature (Haarnoja et al., 2018)."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from jaxwh.core import random
from jaxwh.core.errors import InputError, check_number
from jaxwh.core.gymnax_base import gymnax_spaces
from jaxwh.learners.off_policy import Agent
from jaxwh.learners.replay import ReplayConfig, ReplayLearner
from jaxwh.learners.replay_buffer import Samples
from jaxwh.learners.types import Decision, Metrics, static
from jaxwh.networks.distributions import standard_normal
from jaxwh.networks.encoders import Inputs
from jaxwh.networks.q_networks import SquashedActor, TwinCritics


class SACConfig(ReplayConfig):
    """SAC's hyperparameters."""

    # Number of simulator steps to train for, rounded down to whole updates (at least one).
    total_steps: int = static(100_000)
    gradient_steps: int = static(4)  # Number of gradient steps after each rollout.
    minibatch_size: int = static(256)  # Number of transitions sampled for each gradient step.

    initial_temperature: float = 1.0  # Initial weight of the entropy term, which is then tuned.
    # Entropy that the temperature is tuned to reach, in nats for each action dimension in [-1, 1].
    target_entropy: float = -1.0

    def check(self) -> None:
        """Raise `InputError` for settings that cannot train."""
        super().check()
        check_number("initial_temperature", self.initial_temperature, 0, above=True)
        # No distribution on [-1, 1] has more entropy than the uniform one, which has log(2).
        check_number("target_entropy", self.target_entropy, high=np.log(2))


class SAC(ReplayLearner):
    """SAC, for a bounded Box of actions. It takes `Learner`'s arguments, with a `SACConfig`.

    The actor and the critics have separate feature extractors. The target network is updated once
    for each rollout.
    """

    Config = SACConfig
    initial_settings = {"initial_temperature": "log_temperature"}  # noqa: RUF012

    def setup(self) -> None:
        """Raise `InputError` unless the actions are a bounded Box."""
        space = self.spaces.action
        if not isinstance(space, gymnax_spaces.Box):
            other = "dqn, pqn or ppo" if isinstance(space, gymnax_spaces.Discrete) else "ppo"
            raise InputError(
                f"sac acts in a Box, but this env's action space is {space!r}; use {other}"
            )
        if not (np.isfinite(space.low).all() and np.isfinite(space.high).all()):
            raise InputError(f"sac squashes actions into their bounds, but {space!r} is unbounded")
        self._size = int(np.prod(space.shape))

    @functools.cached_property
    def actor(self) -> Any:
        """The policy network."""
        return self.network(SquashedActor, self._size)

    @functools.cached_property
    def critics(self) -> Any:
        """The two Q-networks, as one module."""
        return self.network(TwinCritics, self._size)

    def init_weights(self, key: Array, inputs: Inputs) -> Any:
        """Return the actor, critics and log-temperature from `key`, for one example's `inputs`."""
        actor_key, critic_key = jax.random.split(key)
        return {
            "actor": self.actor.init(actor_key, inputs),
            "critic": self.critics.init(critic_key, inputs, jnp.zeros(self._size, jnp.float32)),
            "log_temperature": jnp.log(jnp.float32(self.config.initial_temperature)),
        }

    def target_weights(self, weights: Any) -> Any:
        """Return the critics' part of `weights`, since only they have a target network."""
        return {"critic": weights["critic"]}

    def greedy(self, agent: Agent, inputs: Inputs) -> Array:
        """Return the mode of `agent`'s policy for normalised `inputs`."""
        return self.actor.apply(agent.weights["actor"], inputs).mode()

    def explore(self, agent: Agent, streams: random.Words, inputs: Inputs) -> Decision:
        """Return `agent`'s sampled actions for normalised `inputs` [num_envs], using `streams`.

        Until learning starts, the actions are uniformly random.
        """
        policy = self.actor.apply(agent.weights["actor"], inputs)
        sampled, _ = policy.from_noise(standard_normal(streams, policy.mean.shape))
        uniform = 2 * random.open_uniforms(streams, sampled.shape) - 1
        return Decision(jnp.where(agent.epsilon > 0, uniform, sampled))  # epsilon is 1 or 0

    def loss(
        self, weights: Any, target: Any, key: Array, samples: Samples
    ) -> tuple[Array, Metrics]:
        """Compute the sum of the critics', the actor's and the temperature's losses.

        Each of the three has a gradient only for its own weights.

        Args:
            weights: the weights with respect to which the loss is differentiated.
            target: the target critics' weights.
            key: a random key for sampling actions.
            samples: a minibatch [minibatch_size, ...], with normalised observations and scaled
                rewards.

        Returns:
            The scalar loss, and scalar metrics.
        """
        actor, critics = self.actor.clone(training=True), self.critics.clone(training=True)
        fixed, obs, next_obs = stop_gradient(weights), samples.obs, samples.next_obs
        temperature = jnp.exp(fixed["log_temperature"])
        streams = random.fold_in_words(key, jnp.arange(2))
        noise, next_noise = standard_normal(streams, (2, *samples.action.shape))

        action, log_prob = actor.apply(fixed["actor"], next_obs).from_noise(next_noise)
        next_q = jnp.minimum(*critics.apply(target["critic"], next_obs, action))
        td_target = samples.reward + samples.discount * (next_q - temperature * log_prob)
        values = critics.apply(weights["critic"], obs, samples.action)
        critic_loss = sum(0.5 * jnp.square(q - td_target).mean() for q in values)

        action, log_prob = actor.apply(weights["actor"], obs).from_noise(noise)
        q = jnp.minimum(*critics.apply(fixed["critic"], obs, action))
        actor_loss = (temperature * log_prob - q).mean()

        entropy = -stop_gradient(log_prob).mean()
        excess = entropy - self.config.target_entropy * self._size
        return critic_loss + actor_loss + weights["log_temperature"] * excess, {
            "critic_loss": critic_loss,
            "actor_loss": actor_loss,
            "entropy": entropy,
            "temperature": temperature,
            "q_value": values[0].mean(),
        }
