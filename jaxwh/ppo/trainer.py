"""PPO as pure functions: `init`, `update`, and `train`, which scans one over the other."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxwh.batch import sharding
from jaxwh.batch.episodes import Tally
from jaxwh.batch.sharding import SPLIT, WHOLE, Team
from jaxwh.batch.vector import VectorEnv
from jaxwh.core import random
from jaxwh.core.errors import InputError, check_count
from jaxwh.core.trees import as_32_bit
from jaxwh.ppo.agent import Agent, action_bounds, as_trained_on, new_agent, new_policy
from jaxwh.ppo.collect import Experience, Instances, collect
from jaxwh.ppo.config import PPOConfig
from jaxwh.ppo.loss import Samples
from jaxwh.ppo.normalise import Moments
from jaxwh.ppo.optimise import optimise, optimiser
from jaxwh.ppo.returns import gae, running_returns

Metrics = dict[str, Array]


class TrainState(struct.PyTreeNode):
    agent: Agent
    opt_state: Any
    return_moments: Moments  # of `running_return`; rewards are divided by their spread
    running_return: Array  # [num_envs]
    instances: Instances
    key: Array
    num_updates: Array  # int32: the updates applied
    failed_update: Array  # int32: the update (from 1) that met a non-finite number, or 0


_SPLIT = {"running_return": SPLIT, "instances": SPLIT}
STATE_SPECS = TrainState(**dict.fromkeys(TrainState.__annotations__, WHOLE) | _SPLIT)  # type: ignore[arg-type]


class PPO:
    """A trainer for one env. It holds no state, and may be built inside `jit` or `vmap`.

    With `devices`, each holds a copy of the agent and an equal share of the instances.
    """

    def __init__(self, env: Any, config: PPOConfig | None = None, devices: Any = None) -> None:
        self.env = env
        self.config = config = PPOConfig() if config is None else config
        config.check()
        self.envs = VectorEnv(as_trained_on(env, config), config.num_envs, devices)
        samples, count = (
            config.num_envs if config.memory_size else config.batch_size,
            self.envs.team.size,
        )
        if count > 1 and samples % (config.num_minibatches * count):
            raise InputError(
                f"a minibatch of {samples / config.num_minibatches:g} "
                f"{'sequences' if config.memory_size else 'steps'} must divide evenly among the "
                f"{count} devices"
            )
        self.steps_per_update: int = config.batch_size * getattr(env, "steps_per_action", 1)
        check_count("the simulator steps in one update", self.steps_per_update)
        self.num_updates = max(config.total_steps // self.steps_per_update, 1)
        check_count("the number of updates", self.num_updates)

    def train(self, key: Array, params: Any = None) -> tuple[TrainState, Metrics]:
        """A whole run as one XLA program. Every metric is [num_updates]."""
        start = self.init(key, params)
        return jax.lax.scan(lambda s, _: self.update(s, params), start, length=self.num_updates)

    def init(self, key: Array, params: Any = None) -> TrainState:
        """Fresh weights and freshly reset envs."""
        return _init(self.env, self.envs, self.config, key, params)

    def update(self, state: TrainState, params: Any = None) -> tuple[TrainState, Metrics]:
        """One rollout and its epochs of learning, with one row of metrics.

        If a reward, the loss, the gradient or a weight is not finite, the state stays as it was
        from then on, and `failed_update` says when. The episode means are NaN if none ended.
        """
        return _update(self.envs, self.num_updates, self.config, state, params)

    def lower_update(self, state: TrainState, params: Any = None) -> jax.stages.Lowered:
        """`update`, to compile ahead or to inspect. `state` need be only shapes."""
        return _update.lower(self.envs, self.num_updates, self.config, state, params)

    def policy(self, state: TrainState, deterministic: bool = True) -> Any:
        """The policy for `self.env`: its likeliest action or, if not `deterministic`, a sample.

        It is a function `(key, obs)`, or with a GRU a `MemoryPolicy`.
        """
        return new_policy(state.agent, deterministic)


@jax.jit(static_argnums=(0, 1))
def _init(env: Any, envs: VectorEnv, config: PPOConfig, key: Array, params: Any) -> TrainState:
    config = as_32_bit(config)
    weights_key, envs_key, key = jax.random.split(key, 3)
    agent = new_agent(env, config, weights_key)
    agent = agent.replace(action_bounds=action_bounds(envs, params))
    obs, state = envs.reset(envs_key, params)
    memory = agent.blank_memory(envs.num_envs)
    fresh = TrainState(
        agent=agent,
        opt_state=optimiser(config).init(agent.weights),
        return_moments=Moments.unit(),
        running_return=jnp.zeros(envs.num_envs, jnp.float32),
        instances=Instances(state, agent.inputs(obs), Tally.zeros(envs.num_envs), memory),
        key=key,
        num_updates=jnp.int32(0),
        failed_update=jnp.int32(0),
    )
    if envs.devices is None:
        return fresh
    return jax.lax.with_sharding_constraint(fresh, sharding.shardings(envs.devices, STATE_SPECS))


@jax.jit(static_argnums=(0, 1))
def _update(
    envs: VectorEnv, num_updates: int, config: PPOConfig, state: TrainState, params: Any
) -> tuple[TrainState, Metrics]:
    params, specs = envs.param_specs(params)
    update = partial(_update_share, envs.share, envs.team, num_updates)
    ins, outs = (WHOLE, STATE_SPECS, specs), (STATE_SPECS, WHOLE)
    return sharding.on_each(update, envs.devices, ins, outs)(config, state, params)


def _update_share(
    envs: VectorEnv, team: Team, num_updates: int, config: PPOConfig, state: TrainState, params: Any
) -> tuple[TrainState, Metrics]:
    """One device's part. Whatever its agent learns from is first pooled over the team."""
    config = _scheduled(as_32_bit(config), state.num_updates.astype(jnp.float32) / num_updates)
    key, shuffle_key = random.fold_in(state.key, 0), random.fold_in(state.key, 1)
    agent = state.agent
    instances, seen, episodes = collect(
        envs, params, agent, state.instances, config.num_steps, team
    )

    running_return, return_moments = state.running_return, state.return_moments
    if config.normalize_rewards:
        ended = seen.terminated | seen.truncated
        running_return, sums = running_returns(running_return, seen.reward, ended, config.gamma)
        return_moments = return_moments.update(sums, team)
        seen = seen._replace(reward=return_moments.rescale(seen.reward))
    samples, explained_variance = _samples(agent, seen, state.instances.memory, config, team)
    weights, opt_state, diagnostics = optimise(
        agent.network, agent.weights, state.opt_state, samples, shuffle_key, config, team
    )
    # Only now, so that learning saw the very features that acting did.
    agent = agent.having_seen(seen.inputs, team).replace(weights=weights)

    update = state.num_updates + 1
    # Clipping by a norm that has overflowed gives zeros, and learning would stop in silence.
    numbers = diagnostics["loss"], diagnostics["grad_norm"], agent.learned, return_moments
    watched, _ = ravel_pytree(numbers)
    healthy = jnp.isfinite(watched).all()
    healthy &= (episodes["non_finite_rewards"] == 0) & (state.failed_update == 0)
    updated = TrainState(
        agent,
        opt_state,
        return_moments,
        running_return,
        instances,
        key,
        update,
        state.failed_update,
    )
    failed = state.replace(failed_update=update)
    state = jax.lax.cond(healthy, lambda: updated, lambda: failed)
    return state, {
        "update": update,
        **episodes,
        **diagnostics,
        "explained_variance": explained_variance,
        "learning_rate": jnp.asarray(config.learning_rate),
        "failed_update": state.failed_update,
    }


def _scheduled(config: PPOConfig, progress: Array) -> PPOConfig:
    """The config as it stands a share `progress` of the way through the run."""
    progress = jnp.minimum(progress, 1)
    return config.replace(
        learning_rate=config.learning_rate * (1 - progress * config.learning_rate_decay),
        entropy_coef=config.entropy_coef * (1 - progress * config.entropy_decay),
    )


def _samples(
    agent: Agent, seen: Experience, memory: Array | None, config: PPOConfig, team: Team
) -> tuple[Samples, Array]:
    """The rollout that began with `memory`, and the share of variance the critic explained."""
    advantage = gae(
        seen.reward,
        seen.value,
        seen.next_value,
        seen.terminated,
        seen.truncated,
        config.gamma,
        config.gae_lambda,
    )
    target = seen.value + advantage
    mean, variance = team.moments(advantage)
    standard = (advantage - mean) / (jnp.sqrt(variance) + 1e-8)
    samples = Samples(agent.normalised(seen.inputs), seen.choice, seen.log_prob, standard, target)
    if memory is not None:
        samples = samples._replace(memory=memory[None], ended=seen.terminated | seen.truncated)
    return samples, 1 - variance / team.moments(target)[1]
