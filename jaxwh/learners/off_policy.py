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
Loss = Callable[[Any, Any], tuple[Array, Metrics]]  # of the weights, and one row of `rows`


class OffPolicyConfig(LearnerConfig):
    hidden_sizes: tuple[int, ...] = static((64, 64))
    activation: str = static("relu")
    layer_norm: bool = static(False)
    conv_channels: tuple[int, ...] = static((16, 32))  # the layers that read an image; () for none
    normalize_observations: bool = static(True)

    learning_rate: float = 1e-3
    learning_rate_decay: float = 1.0  # the share of it shed, in a straight line, over the run
    gamma: float = 0.99  # the discount for each decision
    reward_scale: float = 1.0  # best where it brings values within about ten
    max_grad_norm: float = 10.0

    def check(self) -> None:
        super().check()
        check_network_settings(self)
        check_number("learning_rate", self.learning_rate, 0)
        for name in ("learning_rate_decay", "gamma"):
            check_number(name, getattr(self, name), 0, 1)
        for name in ("reward_scale", "max_grad_norm"):
            check_number(name, getattr(self, name), 0, above=True)


class Agent(Node):
    weights: Any
    obs_moments: RunningMeanVariance | None  # of the vector; None if it is not normalised
    epsilon: Array  # the probability of a uniformly random action, in training
    target: Any = None  # weights that trail these, for bootstrapping

    def normalised(self, inputs: Inputs) -> Inputs:
        if self.obs_moments is None:
            return inputs
        return inputs._replace(vector=self.obs_moments.standardise(inputs.vector))


class OffPolicyLearner(Learner):
    """A subclass writes `init_weights`, `greedy`, `explore` and `learn`."""

    name = ""
    network_settings = (
        "hidden_sizes",
        "activation",
        "layer_norm",
        "conv_channels",
        "normalize_observations",
    )

    def init_weights(self, key: Array, inputs: Inputs) -> Any:
        raise NotImplementedError

    def greedy(self, agent: Agent, inputs: Inputs) -> Array:
        """The best action, for normalised `inputs`."""
        raise NotImplementedError

    def explore(self, agent: Agent, streams: random.Words, inputs: Inputs) -> Decision:
        """Training's actions, for a batch of normalised `inputs` and their random streams."""
        raise NotImplementedError

    def network(self, kind: type[N], num_actions: int) -> N:
        config = self.config
        layers = config.hidden_sizes, config.activation, config.layer_norm
        return kind(
            self.observation_space, self.encoder, config.conv_channels, num_actions, *layers
        )

    def preprocess(self, obs: Any) -> Inputs:
        return Features(self.observation_space, self.encoder, self.config.conv_channels).inputs(obs)

    def init_state(self, key: Array, example: Transition) -> TrainState:
        vector, weights = example.obs.vector, self.init_weights(key, example.obs)
        normalise = self.config.normalize_observations and vector.size
        moments = RunningMeanVariance.unit(vector.shape) if normalise else None
        opt_state = self._optimiser.init(ravel_pytree(weights)[0])
        return TrainState(Agent(weights, moments, jnp.float32(1)), opt_state)

    def act(self, agent: Agent, key: Array, memory: Any, obs: Any, deterministic: bool) -> Decision:
        inputs = agent.normalised(obs)
        if deterministic:
            return Decision(self.greedy(agent, inputs))
        streams, inputs = jax.tree.map(lambda x: x[None], (random.to_words(key), inputs))
        return Decision(self.explore(agent, streams, inputs).action[0])

    def act_in_batch(self, agent: Agent, streams: random.Words, memory: Any, obs: Any) -> Decision:
        return self.explore(agent, streams, agent.normalised(obs))

    def acting_config(self, agent: Agent) -> Any:
        return self.Config(**{name: getattr(self.config, name) for name in self.network_settings})

    def unused_settings(self) -> dict[str, str]:
        return unused_network_settings(self)

    def update_normalisers(self, agent: Agent, rollout: Transition) -> Agent:
        """With the rollout's observations taken into its normaliser."""
        if agent.obs_moments is None:
            return agent
        return agent.replace(obs_moments=agent.obs_moments.update(rollout.obs.vector))

    def learning_rate(self, progress: Array) -> Array:
        return self.config.learning_rate * (1 - progress * self.config.learning_rate_decay)

    def take_gradient_steps(
        self, state: TrainState, loss: Loss, rows: Any, learning_rate: Array
    ) -> tuple[TrainState, Metrics]:
        """One step of Adam for each of `rows` [steps, ...], and the means of the loss's metrics.

        The loop carries the weights as one vector, so that one kernel updates them all.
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
