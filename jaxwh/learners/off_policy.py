"""What SAC, DQN and PQN share: their settings, their agent, and their gradient steps."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxwh.batch.runner import Transition
from jaxwh.core import random
from jaxwh.core.errors import check_number
from jaxwh.core.reprs import Node
from jaxwh.learners.base import Learner
from jaxwh.learners.network_settings import check_network_settings, unused_network_settings
from jaxwh.learners.types import Decision, LearnerConfig, Metrics, TrainState, static
from jaxwh.networks.encoders import Features, Inputs
from jaxwh.networks.normalisers import RunningMeanVariance
from jaxwh.networks.q_networks import MLPNetwork

N = TypeVar("N", bound=MLPNetwork)
Loss = Callable[[Any, Any], tuple[Array, Metrics]]  # (weights, one step's input) -> (loss, metrics)


class OffPolicyConfig(LearnerConfig):
    """The hyperparameters that SAC, DQN and PQN share."""

    hidden_sizes: tuple[int, ...] = static((64, 64))  # Widths of each network's hidden layers.
    activation: str = static("relu")  # Activation of the hidden layers: tanh or relu.
    layer_norm: bool = static(False)  # Apply layer normalisation before each hidden activation.
    # Number of channels in each convolutional layer that reads an image; if empty, images are
    # flattened.
    conv_channels: tuple[int, ...] = static((16, 32))
    # Whether to standardise observations by their running mean and variance.
    normalize_observations: bool = static(True)

    learning_rate: float = 1e-3  # Adam's initial learning rate.
    # Fraction by which the learning rate falls, linearly, over the run.
    learning_rate_decay: float = 1.0
    gamma: float = 0.99  # Discount factor for each step of the policy.
    # Factor by which rewards are multiplied in training; learning works best when the value
    # estimates stay within about 10 in magnitude.
    reward_scale: float = 1.0
    max_grad_norm: float = 10.0  # Global norm to which the gradient is clipped.

    def check(self) -> None:
        """Raise `InputError` for settings that cannot train."""
        super().check()
        check_network_settings(self)
        check_number("learning_rate", self.learning_rate, 0)
        for name in ("learning_rate_decay", "gamma"):
            check_number(name, getattr(self, name), 0, 1)
        for name in ("reward_scale", "max_grad_norm"):
            check_number(name, getattr(self, name), 0, above=True)


class Agent(Node):
    """The weights, and everything else that acting and bootstrapping need."""

    weights: Any
    obs_moments: RunningMeanVariance | None  # of `Inputs.vector`; None if it is not normalised
    epsilon: Array  # the probability of a uniformly random action, in training
    target: Any = None  # the target network's weights

    def normalised(self, inputs: Inputs) -> Inputs:
        """Return `inputs` with their vector standardised, if observations are normalised."""
        if self.obs_moments is None:
            return inputs
        return inputs._replace(vector=self.obs_moments.standardise(inputs.vector))


class OffPolicyLearner(Learner):
    """The base of SAC, DQN and PQN.

    A subclass implements `init_weights`, `greedy`, `explore` and `learn`.
    """

    name = ""
    network_settings = (
        "hidden_sizes",
        "activation",
        "layer_norm",
        "conv_channels",
        "normalize_observations",
    )

    def init_weights(self, key: Array, inputs: Inputs) -> Any:
        """Return new weights from `key`, for the `inputs` of one example."""
        raise NotImplementedError

    def greedy(self, agent: Agent, inputs: Inputs) -> Array:
        """Return `agent`'s best action for normalised `inputs`."""
        raise NotImplementedError

    def explore(self, agent: Agent, streams: random.Words, inputs: Inputs) -> Decision:
        """Return `agent`'s training actions for normalised `inputs` [num_envs] and `streams`."""
        raise NotImplementedError

    def network(self, kind: type[N], num_actions: int) -> N:
        """Return a network of this `kind` for `num_actions`, with the config's layers."""
        config = self.config
        layers = config.hidden_sizes, config.activation, config.layer_norm
        return kind(
            self.observation_space, self.encoder, config.conv_channels, num_actions, *layers
        )

    def preprocess(self, obs: Any) -> Inputs:
        """Return `obs`, with any batch axes, converted to the network's `Inputs`."""
        return Features(self.observation_space, self.encoder, self.config.conv_channels).inputs(obs)

    def init_state(self, key: Array, example: Transition) -> TrainState:
        """Return new weights from `key`, and a normaliser in the shape of `example`."""
        vector, weights = example.obs.vector, self.init_weights(key, example.obs)
        normalise = self.config.normalize_observations and vector.size
        moments = RunningMeanVariance.unit(vector.shape) if normalise else None
        opt_state = self._optimiser.init(ravel_pytree(weights)[0])
        return TrainState(Agent(weights, moments, jnp.float32(1)), opt_state)

    def act(self, agent: Agent, key: Array, memory: Any, obs: Any, deterministic: bool) -> Decision:
        """Return `agent`'s action for one `obs`: greedy if `deterministic`, else exploring.

        `key` is the random key for exploring. `memory` is unused, as the agent is not recurrent.
        """
        inputs = agent.normalised(obs)
        if deterministic:
            return Decision(self.greedy(agent, inputs))
        streams, inputs = jax.tree.map(lambda x: x[None], (random.to_words(key), inputs))
        return Decision(self.explore(agent, streams, inputs).action[0])

    def act_in_batch(self, agent: Agent, streams: random.Words, memory: Any, obs: Any) -> Decision:
        """Return `agent`'s exploring actions for `obs` [num_envs, ...] and the random `streams`.

        `memory` is unused, as the agent is not recurrent.
        """
        return self.explore(agent, streams, agent.normalised(obs))

    def acting_config(self, agent: Agent) -> Any:
        """Return a config with only the `network_settings` set, whatever the `agent`."""
        return self.Config(**{name: getattr(self.config, name) for name in self.network_settings})

    def unused_settings(self) -> dict[str, str]:
        """Return the config fields that have no effect here, each with the reason."""
        return unused_network_settings(self)

    def update_normalisers(self, agent: Agent, rollout: Transition) -> Agent:
        """Return `agent`, with its observation statistics updated from `rollout`."""
        if agent.obs_moments is None:
            return agent
        return agent.replace(obs_moments=agent.obs_moments.update(rollout.obs.vector))

    def learning_rate(self, progress: Array) -> Array:
        """Return the learning rate at the fraction `progress` of the run."""
        return self.config.learning_rate * (1 - progress * self.config.learning_rate_decay)

    def take_gradient_steps(
        self, state: TrainState, loss: Loss, rows: Any, learning_rate: Array
    ) -> tuple[TrainState, Metrics]:
        """Take steps of Adam. The weights are carried as one vector, which one kernel updates.

        Args:
            state: the training state, with the weights and the optimiser's state.
            loss: a function from the weights and one entry of `rows` to the loss and its metrics.
            rows: [steps, ...], with one entry for each gradient step.
            learning_rate: the step size.

        Returns:
            The new state, and the means of the metrics over the steps.
        """
        flat, unflatten = ravel_pytree(state.agent.weights)

        def step(carry: Any, row: Any) -> tuple[Any, Metrics]:
            flat, opt_state = carry
            (value, metrics), gradient = jax.value_and_grad(loss, has_aux=True)(
                unflatten(flat), row
            )
            gradient, _ = ravel_pytree(gradient)
            direction, opt_state = self._optimiser.update(gradient, opt_state)
            metrics |= {"loss": value, "grad_norm": optax.tree.norm(gradient)}
            return (flat - learning_rate * direction, opt_state), metrics

        (flat, opt_state), metrics = jax.lax.scan(step, (flat, state.opt_state), rows)
        agent = state.agent.replace(weights=unflatten(flat))
        metrics = {name: x.mean() for name, x in metrics.items()} | {"learning_rate": learning_rate}
        return state.replace(agent=agent, opt_state=opt_state), metrics

    @functools.cached_property
    def _optimiser(self) -> optax.GradientTransformation:
        clip = optax.clip_by_global_norm(self.config.max_grad_norm)
        return optax.chain(clip, optax.scale_by_adam(eps=1e-5))
