"""Score a policy over an exact number of whole episodes."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.batch import acting
from jaxwh.batch.episodes import Tally, endings
from jaxwh.batch.vector import VectorEnv
from jaxwh.core.environment import Info
from jaxwh.core.errors import check_count
from jaxwh.core.policy import MemoryPolicy, Policy, jit_by_policy, with_memory
from jaxwh.core.trees import select, zeros_from

MAX_EPISODES = 1_000_000


def evaluate(
    env: Any, params: Any, policy: Policy, key: Array, episodes: int = 1000
) -> dict[str, Array]:
    """Run `episodes` instances side by side and score the first episode of each, to its end.

    Taking the first episodes to finish instead would over-count short ones. Episode i is the first
    of instance i in a `rollout` with the same key.

    Returns:
        `returns` and `lengths` (simulator steps), each [episodes]; and the scalars `episodes`,
        `mean_return`, `std_return`, `mean_length`, `timeout_rate` and a rate for each of
        `env.outcomes`. Returns are sums of the task's own reward, without any shaping. That of
        an episode is NaN if it had an invalid action, or an observation with a NaN.
    """
    return evaluate_keeping((), env, params, policy, key, episodes)[0]


def evaluate_keeping(
    names: tuple[str, ...], env: Any, params: Any, policy: Policy, key: Array, episodes: int
) -> tuple[dict[str, Array], Info]:
    """`evaluate`'s scores, and these entries of each episode's last `info`."""
    check_count("episodes", episodes, high=MAX_EPISODES)
    return _evaluate(with_memory(policy), VectorEnv(env, episodes), names, params, key)


@jit_by_policy(static_argnums=(1, 2))
def _evaluate(
    policy: MemoryPolicy, envs: VectorEnv, names: tuple[str, ...], params: Any, key: Array
) -> tuple[dict[str, Array], Info]:
    def play(actors: acting.Actors, tally: Tally) -> Any:
        # A discrete policy acts on such an observation as on any other, and would get a score.
        lost = _has_nan(actors.obs, envs.num_envs)
        actors, (_, reward, terminated, truncated, info) = acting.act(envs, params, policy, actors)
        reward = jnp.where(lost, jnp.nan, info.pop("task_reward", reward))
        ended, kept = endings(envs.env, terminated, truncated, info), {k: info[k] for k in names}
        return terminated | truncated, actors, (tally.add(reward, info), ended, kept)

    def step(carry: Any) -> Any:
        finished, actors, score = carry
        over, actors, new_score = play(actors, score[0])
        return finished | over, actors, select(finished, score, new_score)

    actors = acting.start(envs, params, policy, key)
    never, _, blank = zeros_from(play, actors, Tally.zeros(envs.num_envs))
    finished, _, (tally, ended, kept) = jax.lax.while_loop(
        lambda carry: ~carry[0].all(), step, (never, actors, blank)
    )
    # Counted, because XLA would turn a constant divisor into a rounded reciprocal: 500.00003.
    episodes = finished.sum(dtype=jnp.int32)

    def mean(values: Array) -> Array:
        return values.sum(dtype=jnp.float32) / episodes

    return {
        "episodes": episodes,
        "returns": tally.reward,
        "lengths": tally.steps,
        "mean_return": mean(tally.reward),
        "std_return": jnp.sqrt(mean((tally.reward - mean(tally.reward)) ** 2)),
        "mean_length": mean(tally.steps),
        **{rate: mean(flags) for rate, flags in ended.items()},
    }, kept


def _has_nan(obs: Any, num_envs: int) -> Array:
    """bool [num_envs]."""
    floats = [x for x in jax.tree.leaves(obs) if jnp.issubdtype(x.dtype, jnp.floating)]
    found = [jnp.isnan(x).reshape(num_envs, -1).any(1) for x in floats]
    return functools.reduce(jnp.logical_or, found, jnp.zeros(num_envs, bool))
