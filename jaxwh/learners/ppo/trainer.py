"""Proximal policy optimisation (Schulman et al., 2017).

To follow an update, read `learners/updating.py`, which collects the rollout; then `PPO.learn`
here, which estimates the advantages and takes the gradient steps; and then `loss.py`.
"""

import functools
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxwh.batch.runner import Transition
from jaxwh.core import random
from jaxwh.core.errors import InputError
from jaxwh.core.spaces.parts import choice_counts, list_parts
from jaxwh.core.trees import merge_leading_axes, resized
from jaxwh.learners.base import Learner
from jaxwh.learners.minibatches import minibatches_of_epochs
from jaxwh.learners.network_settings import NO_MASK, unused_network_settings
from jaxwh.learners.next_values import next_values
from jaxwh.learners.ppo.agent import Agent
from jaxwh.learners.ppo.config import PPOConfig
from jaxwh.learners.ppo.loss import Samples, ppo_loss
from jaxwh.learners.ppo.optimise import optimiser
from jaxwh.learners.privileged import Privileged
from jaxwh.learners.returns import gae, running_returns
from jaxwh.learners.types import Decision, Learned, Metrics, Spaces, TrainState
from jaxwh.networks.actor_critic import ActorCritic
from jaxwh.networks.encoders import Inputs
from jaxwh.networks.normalisers import RunningMeanVariance
from jaxwh.networks.products import blocked_dot_general

# These are stacked for each minibatch, so that one kernel writes them all.
_DIAGNOSTICS = "clip_fraction", "entropy", "grad_norm", "kl", "loss", "policy_loss", "value_loss"


class Extras(NamedTuple):
    """What the agent computed as it acted, each [num_envs]."""

    log_prob: Array
    value: Array


class Estimates(NamedTuple):
    """A rollout's advantages and value targets. The arrays are [time, env]."""

    state: TrainState  # with its reward normaliser updated
    advantage: Array
    value_target: Array  # in the shape of the network's values
    metrics: Metrics


class PPO(Learner):
    """PPO with a clipped objective and generalised advantage estimation.

    It takes the arguments of `Learner`, with a `PPOConfig`. With `devices`, each device holds a
    copy of the agent and an equal share of the environments.

    A continuous policy's actions span the action space under the training params. If each
    environment has its own params, they span the widest of those spaces. If a recurrent policy's
    sequences do not divide evenly among the minibatches, a few are used twice in an epoch.
    """

    Config = PPOConfig
    _Network: ClassVar[type[ActorCritic]] = ActorCritic
    # Use long rollouts and many small gradient steps. On a task with only negative rewards, the few
    # large updates of `PPOConfig` often converge to a bad policy before the critic is useful.
    untuned_preset = {  # noqa: RUF012
        "ppo.num_envs": 64,
        "ppo.num_steps": 128,
        "ppo.num_minibatches": 16,
        "ppo.learning_rate": 1e-3,
    }
    training_only: ClassVar[tuple[str, ...]] = "critic", "state_moments"
    network_settings = (
        "hidden_sizes",
        "activation",
        "conv_channels",
        "memory_size",
        "memory_cell",
        "normalize_observations",
    )
    initial_settings = {"initial_std": "log_std"}  # noqa: RUF012
    learns_per_device = True

    def setup(self) -> None:
        """Check that the minibatches divide evenly among the devices."""
        config = self.config
        count = 1 if isinstance(self.env, Spaces) else self.envs.device_axis.size
        if not self.divides_among(count):
            raise InputError(
                f"a minibatch of {self._samples / config.num_minibatches:g} "
                f"{'sequences' if config.memory_size else 'steps'} must divide evenly among the "
                f"{count} devices"
            )

    def divides_among(self, count: int) -> bool:
        """Return whether `count` devices can each take an equal share of every minibatch."""
        even = self._samples % (self.config.num_minibatches * count) == 0
        return count == 1 or (even and super().divides_among(count))

    @property
    def _samples(self) -> int:
        """The number of samples in an epoch: sequences for a recurrent network, else steps."""
        return self.config.num_envs if self.config.memory_size else self.config.batch_size

    @functools.cached_property
    def network(self) -> ActorCritic:
        """The actor and the critic, as one flax module."""
        config = self.config
        return self._Network(
            self.observation_space,
            self.encoder,
            config.conv_channels,
            self.action_space,
            config.hidden_sizes,
            config.activation,
            config.memory_size,
            config.memory_cell,
        )

    @property
    def sees_state(self) -> bool:
        """Whether the critic is privileged."""
        return self.config.critic_sees_state

    def preprocess(self, obs: Any) -> Inputs:
        """Return `obs`, with any batch axes, converted to the network's `Inputs`."""
        if isinstance(obs, Privileged):
            state = resized(obs.state, self.config.critic_state_size or obs.state.shape[-1])
            return self._inputs(obs.obs)._replace(state=state)
        return self._inputs(obs)

    def _inputs(self, obs: Any) -> Inputs:
        allowed = self.allowed_actions(obs) if self.config.mask_actions else None
        return self.network.inputs(obs)._replace(allowed=allowed)

    def init_memory(self, agent: Agent) -> Array | None:
        """Return zeros [memory_size] for a recurrent `agent`, and otherwise None."""
        size = agent.network.memory_size
        return jnp.zeros(size, jnp.float32) if size else None

    def init_state(self, key: Array, example: Transition) -> TrainState:
        """Return new weights from `key`, and normalisers in the shapes of `example`."""
        config, inputs, unit = self.config, example.obs, RunningMeanVariance.unit
        normalise = config.normalize_observations and inputs.vector.size
        agent = Agent(
            weights=None,
            obs_moments=unit(inputs.vector.shape) if normalise else None,
            state_moments=None if inputs.state is None else unit(inputs.state.shape),
            network=self.network,
        )
        weights: Any = self.network.init(key, inputs, self.init_memory(agent))
        if "log_std" in weights["params"]:
            weights["params"]["log_std"] += jnp.log(jnp.float32(config.initial_std))
        return TrainState(
            agent.replace(weights=weights),
            optimiser(config).init(weights),
            return_moments=unit(),
            running_return=jnp.zeros(config.num_envs, jnp.float32),
        )

    def act(self, agent: Agent, key: Array, memory: Any, obs: Any, deterministic: bool) -> Decision:
        """Return `agent`'s action for one `obs`, and the recurrent state that follows `memory`.

        The action is the mode if `deterministic`, and is otherwise sampled with `key`. The critic
        does not run.
        """
        inputs = agent.normalised(obs)
        distribution, memory = agent.network.apply(agent.weights, inputs, memory, method="act")
        return Decision(distribution.mode() if deterministic else distribution.sample(key), memory)

    def act_in_batch(self, agent: Agent, streams: random.Words, memory: Any, obs: Any) -> Decision:
        """Return `agent`'s sampled actions for `obs` and `memory` [num_envs, ...].

        Each environment's action comes from its own stream in `streams`. The decision's `extras`
        are the log-probabilities and values that `learn` needs.
        """
        distribution, value, memory = agent.apply(obs, memory)
        action = distribution.sample_each(streams)
        return Decision(action, memory, Extras(distribution.log_prob(action), value))

    def learn(self, state: TrainState, key: Array, rollout: Transition, progress: Array) -> Learned:
        """Estimate a rollout's advantages, and optimise the clipped objective on it.

        Args:
            state: the state whose `agent` collected the rollout.
            key: a random key for the minibatches.
            rollout: the transitions, with every leaf [num_steps, num_envs, ...].
            progress: the fraction of the run that is done, from 0 to 1, for schedules.

        Returns:
            The next state, scalar metrics, and the advantages [num_steps, num_envs].
        """
        config, axis = _scheduled(self.config, progress), self.device_axis
        state, advantage, target, critic_metrics = self._estimate(state, rollout)
        agent, (log_prob, _) = state.agent, rollout.extras
        mean, variance = axis.mean_and_variance(advantage)
        standard = (advantage - mean) / (jnp.sqrt(variance) + 1e-8)
        samples = Samples(agent.normalised(rollout.obs), rollout.action, log_prob, standard, target)
        if config.memory_size:
            samples = samples._replace(memory=rollout.memory[:1], ended=rollout.ended)

        weights, opt_state, metrics = self._optimise(state, samples, key, config)
        # The normalisers are updated last, so that learning sees the inputs that acting saw.
        agent = agent.update_normalisers(rollout.obs, axis).replace(weights=weights)
        metrics |= critic_metrics | {"learning_rate": jnp.asarray(config.learning_rate)}
        return Learned(state.replace(agent=agent, opt_state=opt_state), metrics, advantage)

    def _estimate(self, state: TrainState, rollout: Transition) -> Estimates:
        """Normalise the rollout's rewards, and estimate its advantages and value targets."""
        config, axis = self.config, self.device_axis
        reward, (_, value) = rollout.reward, rollout.extras
        if config.normalize_rewards:
            carried, sums = running_returns(
                state.running_return, reward, rollout.ended, config.gamma
            )
            moments = state.return_moments.update(sums, axis)
            state = state.replace(running_return=carried, return_moments=moments)
            reward = moments.rescale(reward)

        next_value = self._next_values(state, rollout)
        endings = rollout.terminated, rollout.truncated
        advantage = gae(reward, value, next_value, *endings, config.gamma, config.gae_lambda)
        target = value + advantage
        explained = 1 - axis.mean_and_variance(advantage)[1] / axis.mean_and_variance(target)[1]
        return Estimates(state, advantage, target, {"explained_variance": explained})

    def _next_values(self, state: TrainState, rollout: Transition) -> Array:
        """Return the critic's value of the state that each step led to, before any reset."""
        agent, (_, value), parts = state.agent, rollout.extras, self.config.num_minibatches
        return next_values(lambda *x: agent.apply(*x).value, value, rollout, state.runner, parts)

    def _optimise(
        self, state: TrainState, samples: Samples, key: Array, config: PPOConfig
    ) -> tuple[Any, Any, Metrics]:
        """Take a gradient step for each minibatch of each epoch of `samples` [time, env, ...].

        Returns:
            The new weights, the new optimiser state, and the means of the loss's diagnostics.
        """
        network, axis = state.agent.network.clone(dot_general=blocked_dot_general), self.device_axis
        steps, num_envs = samples.advantage.shape
        if config.memory_size:  # a recurrent network learns from whole sequences
            steps = 1
        else:
            samples = merge_leading_axes(samples)
        # The loop carries the weights as one vector, so that one kernel updates them all.
        flat, unflatten = ravel_pytree(state.agent.weights)

        def gradient_step(carry: tuple[Array, Any], rows: Array) -> tuple[tuple[Array, Any], Array]:
            flat, opt_state = carry
            weights, index = unflatten(flat), (slice(None), rows) if config.memory_size else rows
            minibatch = jax.tree.map(lambda x: x.at[index].get(mode="promise_in_bounds"), samples)
            result = jax.grad(ppo_loss, has_aux=True)(weights, network, minibatch, config)
            gradient, diagnostics = axis.mean(result)
            gradient, _ = ravel_pytree(gradient)
            change, opt_state = optimiser(config).update(gradient, opt_state)
            diagnostics["grad_norm"] = jnp.linalg.norm(gradient)
            row = jnp.stack([diagnostics[name] for name in _DIAGNOSTICS])
            return (flat + change, opt_state), row

        indices = minibatches_of_epochs(key, config, steps, num_envs, axis)
        (flat, opt_state), rows = jax.lax.scan(gradient_step, (flat, state.opt_state), indices)
        return unflatten(flat), opt_state, dict(zip(_DIAGNOSTICS, rows.mean(0), strict=True))

    def acting_config(self, agent: Agent) -> PPOConfig:
        """Return a config with only what `preprocess` reads, since `agent` holds its network."""
        channels = agent.network.conv_channels
        return self.Config(conv_channels=channels, mask_actions=self.config.mask_actions)

    def unused_settings(self) -> dict[str, str]:
        """Return the config fields that have no effect here, each with the reason."""
        config = self.config
        discrete = all(choice_counts(x) is not None for (x,) in list_parts(self.action_space))
        rules = [
            ("initial_std", discrete, "the actions are discrete"),
            ("critic_state_size", not config.critic_sees_state, "ppo.critic_sees_state is false"),
            ("memory_cell", not config.memory_size, "ppo.memory_size is 0"),
            ("entropy_decay", not config.entropy_coef, "ppo.entropy_coef is 0"),
            ("mask_actions", self.masked_env is None, NO_MASK),
            ("gae_lambda", not config.gamma, "ppo.gamma is 0"),
        ]
        own = {name: reason for name, applies, reason in rules if applies}
        return own | unused_network_settings(self, config.memory_size > 0)

    def memory_bytes(self, like: TrainState) -> int:
        """Return the base estimate for the state shapes `like`, plus a minibatch's activations."""
        config, inputs = self.config, like.runner.obs
        read = [*inputs.images, *jax.tree.leaves(inputs.raw)]
        floats = 2 * sum(config.hidden_sizes) + 8 * config.memory_size + inputs.vector.shape[-1]
        floats += (
            sum(x.size for x in read) // config.num_envs * max(config.conv_channels, default=1)
        )
        return (
            super().memory_bytes(like) + 16 * floats * config.batch_size // config.num_minibatches
        )


def _scheduled(config: PPOConfig, progress: Array) -> PPOConfig:
    """The config with its learning rate and entropy bonus decayed to `progress`."""
    return config.replace(
        learning_rate=config.learning_rate * (1 - progress * config.learning_rate_decay),
        entropy_coef=config.entropy_coef * (1 - progress * config.entropy_decay),
    )
