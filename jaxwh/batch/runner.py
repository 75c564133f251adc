"""The acting loop of rollouts, evaluation and training: a policy in parallel environments."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.batch.episodes import EpisodeStats
from jaxwh.batch.vector import VectorEnv, VectorState
from jaxwh.core import random
from jaxwh.core.agents import forget
from jaxwh.core.environment import Info
from jaxwh.core.policy import MemoryPolicy
from jaxwh.core.reprs import Node
from jaxwh.core.trees import select

# The policy's keys come from the environment's random stream, with counters that no env uses.
_ACT, _REMEMBER = 0xFFFF_FFFF, 0xFFFF_FFFE


class RunnerState(Node):
    """The state of the acting loop between two steps. Every leaf is [num_envs, ...]."""

    obs: Any
    state: VectorState
    memory: Any  # the policy's recurrent state, before it reads `obs`
    episode: EpisodeStats  # the sums over each episode so far


class Transition(Node):
    """One step. Every leaf is [num_envs, ...], or in a rollout [time, num_envs, ...].

    Under `jit`, fields that are not read cost nothing.

    Attributes:
        obs: the observation that the policy acted on.
        reward: the float32 reward.
        terminated: bool, whether the step terminated the episode.
        truncated: bool, whether the step reached the time limit.
        info: the env's `info` for the step.
    """

    obs: Any
    action: Any  # the action, as the policy returned it
    reward: Array
    terminated: Array
    truncated: Array
    # the observation after the step; at the end of an episode, it is that episode's final
    # observation and not the first of the next
    next_obs: Any
    info: Any = None
    state: Any = None  # the env's state before the step, of which `obs` is the observation
    memory: Any = None  # the policy's recurrent state, before it read `obs`
    # the recurrent state after the policy read `obs`, before any reset at the end of an episode
    next_memory: Any = None
    extras: Any = None  # any other outputs of the policy, such as a value estimate
    episode: Any = None  # the episode's `EpisodeStats`, up to and including this step
    # the advantage estimate, which a hook receives if the learner computes one
    advantage: Any = None

    @property
    def ended(self) -> Array:
        """Whether the step terminated or truncated its episode."""
        return self.terminated | self.truncated

    def essentials(self) -> "Transition":
        """Return the step with only its first six fields, which a replay buffer stores."""
        ending = self.terminated, self.truncated
        return Transition(self.obs, self.action, self.reward, *ending, self.next_obs)


class BatchPolicy(NamedTuple):
    """A policy for all the parallel environments at once. It takes their random streams."""

    init: Callable[[random.Words], Any]  # the recurrent state at the start of an episode
    act: Callable[[random.Words, Any, Any], tuple[Any, Any, Any]]  # action, memory, extras
    preprocess: Callable[[Any], Any] = lambda obs: obs  # converts an observation for `act`
    to_env: Callable[[Any], Any] = lambda action: action  # converts an action for the env
    # Given a multi-agent step's info, resets the recurrent state of agents whose episode ended.
    forget: Callable[[random.Words, Any, Info], Any] = lambda streams, memory, info: memory


def batched(policy: MemoryPolicy) -> BatchPolicy:
    """Return a `BatchPolicy` that runs `policy`, which acts in one environment, in all of them."""

    def act(streams: random.Words, memory: Any, obs: Any) -> tuple[Any, Any, None]:
        action, memory = jax.vmap(policy.act)(action_keys(streams), memory, obs)
        return action, memory, None

    def init(streams: random.Words) -> Any:
        return jax.vmap(policy.init)(_keys(streams, _REMEMBER))

    def forget_each(streams: random.Words, memory: Any, info: Info) -> Any:
        return jax.vmap(functools.partial(forget, policy))(_keys(streams, _REMEMBER), memory, info)

    return BatchPolicy(init, act, forget=forget_each)


def action_keys(streams: random.Words) -> Array:
    """Return a key [num_envs] for each environment's next action, from its random `streams`."""
    return _keys(streams, _ACT)


def start(envs: VectorEnv, policy: BatchPolicy, obs: Any, state: VectorState) -> RunnerState:
    """Return `policy`'s state at the start of an episode, given what `envs.reset` returned."""
    episode = EpisodeStats.zeros(envs.env, len(state.streams[0]), envs.has_agent_axis)
    return RunnerState(policy.preprocess(obs), state, policy.init(state.streams), episode)


def step(
    envs: VectorEnv, params: Any, policy: BatchPolicy, runner: RunnerState
) -> tuple[RunnerState, Transition]:
    """Act once in every environment.

    Args:
        envs: the parallel environments.
        params: their params.
        policy: the policy.
        runner: the state before the step.

    Returns:
        The state after the step, and the transition. Where an episode ended, the recurrent state
        and the episode statistics have been reset.
    """
    decision = policy.act(runner.state.streams, runner.memory, runner.obs)
    obs, state, *outcome, info = envs.step(runner.state, policy.to_env(decision[0]), params)
    next_obs, memory = policy.preprocess(info.pop("final_observation")), decision[1]
    transition = record(envs.env, runner, decision, (*outcome, next_obs, info))
    fresh = start(envs, policy, obs, state)
    if envs.has_agent_axis:
        memory = policy.forget(state.streams, memory, info)
    going_on = memory, transition.episode
    memory, episode = select(transition.ended, (fresh.memory, fresh.episode), going_on)
    return fresh.replace(memory=memory, episode=episode), transition


def record(env: Any, before: RunnerState, decision: Any, outcome: Any) -> Transition:
    """Build a `Transition` from JAX or NumPy arrays, and add the step to the episode statistics.

    Args:
        env: the environment that was stepped.
        before: the state in which the policy acted.
        decision: the policy's `(action, next_memory, extras)`.
        outcome: the environment's `(reward, terminated, truncated, next_obs, info)`.

    Returns:
        The transition, with every leaf [num_envs, ...].
    """
    (action, next_memory, extras), (reward, *_, info) = decision, outcome
    state, episode = before.state.env_state, before.episode.add(env, reward, info)
    return Transition(before.obs, action, *outcome).replace(
        state=state, memory=before.memory, next_memory=next_memory, extras=extras, episode=episode
    )


def _keys(streams: random.Words, purpose: int) -> Array:
    return random.to_key(random.threefry(streams, (0, jnp.uint32(purpose))))
