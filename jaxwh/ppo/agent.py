"""A network's weights with all else that acting needs, and the policy they make."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import spaces
from jax import Array

from jaxwh.batch.sharding import ALONE, Team
from jaxwh.batch.vector import VectorEnv
from jaxwh.core.errors import InputError
from jaxwh.core.spaces.parts import bounds, choice_counts, list_parts, widest
from jaxwh.core.trees import zeros_from
from jaxwh.ppo.config import PPOConfig
from jaxwh.ppo.networks import ActorCritic, Inputs, Outputs, to_action, to_inputs
from jaxwh.ppo.normalise import Moments
from jaxwh.ppo.privileged import Privileged, WithStateFeatures
from jaxwh.ppo.vision import is_image, pixel_scale


class Agent(struct.PyTreeNode):
    """Works on one observation or on any batch of them."""

    weights: Any
    obs_moments: Moments | None  # of the vector; None if observations are not normalised
    action_bounds: tuple[Array, Array] | None  # low and high as in training; None if discrete
    env: Any = struct.field(pytree_node=False)
    network: ActorCritic = struct.field(pytree_node=False)
    state_moments: Moments | None = None  # for a critic that sees the state

    @property
    def learned(self) -> dict[str, Any]:
        """The fields that training changes."""
        state = {} if self.state_moments is None else {"state_moments": self.state_moments}
        return {"weights": self.weights, "obs_moments": self.obs_moments, **state}

    def inputs(self, obs: Any) -> Inputs:
        if isinstance(obs, Privileged):
            return self.inputs(obs.obs)._replace(state=obs.state)
        space = self.env.observation_space(self.env.default_params)
        return to_inputs(space, obs, convolve=bool(self.network.pixel_scales))

    def normalised(self, inputs: Inputs) -> Inputs:
        """As the network sees them."""
        if self.obs_moments is not None:
            inputs = inputs._replace(vector=self.obs_moments.standardise(inputs.vector))
        if self.state_moments is not None and inputs.state is not None:
            inputs = inputs._replace(state=self.state_moments.standardise(inputs.state))
        return inputs

    def having_seen(self, inputs: Inputs, team: Team = ALONE) -> "Agent":
        """With a rollout's inputs [time, env, ...] taken into the normalisers."""
        seen = {"obs_moments": inputs.vector, "state_moments": inputs.state}
        moments = {name: getattr(self, name) for name in seen}
        updated = {k: x.update(seen[k], team) for k, x in moments.items() if x is not None}
        return self.replace(**updated)

    def blank_memory(self, *batch: int) -> Array | None:
        size = self.network.memory_size
        return jnp.zeros((*batch, size), jnp.float32) if size else None

    def apply(self, inputs: Inputs, memory: Array | None = None) -> Outputs:
        outputs: Any = self.network.apply(self.weights, self.normalised(inputs), memory)
        return outputs

    def decide(self, key: Array, memory: Any, obs: Any, deterministic: bool) -> tuple[Array, Any]:
        """`(action, memory)`."""
        inputs = self.normalised(self.inputs(obs))
        choices, memory = self.network.apply(self.weights, inputs, memory, method="act")
        return self.action(choices.mode() if deterministic else choices.sample(key)), memory

    def action(self, choice: Array) -> Array:
        if self.action_bounds is not None:
            return to_action(*self.action_bounds, choice)
        if not self.network.counts:
            return choice
        space = self.env.action_space(self.env.default_params)
        return choice.reshape(*choice.shape[:-1], *space.shape).astype(space.dtype)


class AgentPolicy(struct.PyTreeNode):
    """`(key, obs) -> action`. Being a pytree, it takes new weights without recompiling."""

    agent: Agent
    deterministic: bool = struct.field(pytree_node=False, default=True)

    def __call__(self, key: Array, obs: Any) -> Array:
        return self.agent.decide(key, None, obs, self.deterministic)[0]


class RecurrentPolicy(struct.PyTreeNode):
    """The `MemoryPolicy` of an agent with a GRU. A pytree too."""

    agent: Agent
    deterministic: bool = struct.field(pytree_node=False, default=True)

    def init(self, key: Array) -> Any:
        return self.agent.blank_memory()

    def act(self, key: Array, memory: Array, obs: Any) -> tuple[Array, Array]:
        return self.agent.decide(key, memory, obs, self.deterministic)


def new_policy(agent: Agent, deterministic: bool) -> AgentPolicy | RecurrentPolicy:
    return (RecurrentPolicy if agent.network.memory_size else AgentPolicy)(agent, deterministic)


def as_trained_on(env: Any, config: PPOConfig) -> Any:
    """`env`, observing all that the actor and the critic read."""
    return WithStateFeatures(env) if config.critic_sees_state else env


def new_agent(env: Any, config: PPOConfig, key: Array) -> Agent:
    """An untrained agent for the env's spaces, still without its `action_bounds`."""
    network = _network(env, config)
    agent = Agent(None, None, None, env, network)
    inputs = agent.inputs(zeros_from(as_trained_on(env, config).reset, key, env.default_params)[0])
    weights: Any = network.init(key, inputs, agent.blank_memory())
    if not network.discrete:
        weights["params"]["log_std"] += jnp.log(jnp.float32(config.initial_std))
    normalise = config.normalize_observations and inputs.vector.size
    moments = Moments.unit(inputs.vector.shape) if normalise else None
    of_state = None if inputs.state is None else Moments.unit(inputs.state.shape)
    return agent.replace(weights=weights, obs_moments=moments, state_moments=of_state)


def action_bounds(envs: VectorEnv, params: Any) -> tuple[Array, Array] | None:
    """The smallest box that holds every instance's actions, since params may move its bounds."""
    if not isinstance(envs.env.action_space(envs.env.default_params), spaces.Box):
        return None
    space = widest(envs.env.action_space, *envs.param_axes(params))
    low, high = (jnp.full(space.shape, bound, jnp.float32) for bound in bounds(space))
    return low, high


def _network(env: Any, config: PPOConfig) -> ActorCritic:
    with jax.ensure_compile_time_eval():  # the bounds of an image must be numbers, even in `jit`
        params = env.default_params
        actions, observations = env.action_space(params), env.observation_space(params)
    if isinstance(actions, spaces.Dict | spaces.Tuple):
        raise InputError(
            f"PPO acts in Box, Discrete, MultiDiscrete and MultiBinary spaces, not {actions!r}"
        )
    ((actions,),) = list_parts(actions)
    counts = choice_counts(actions)
    images = [part for (part,) in list_parts(observations) if is_image(part)]
    return ActorCritic(
        config.hidden_sizes,
        config.activation,
        discrete=counts is not None,
        action_size=math.prod(actions.shape) if counts is None else int(counts.sum()),
        counts=tuple(counts.ravel().tolist()) if counts is not None and counts.ndim else (),
        conv_channels=config.conv_channels,
        pixel_scales=tuple(map(pixel_scale, images)) if config.conv_channels else (),
        memory_size=config.memory_size,
    )
