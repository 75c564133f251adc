"""Score a policy over an exact number of whole episodes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.batch import runner
from jaxwh.batch.episodes import MAX_EPISODES, episode_scores, has_nan
from jaxwh.batch.recording import scores_of_each
from jaxwh.batch.vector import VectorEnv
from jaxwh.core.agents import agent_shape
from jaxwh.core.errors import check_count
from jaxwh.core.host_env import steps_on_host
from jaxwh.core.policy import MemoryPolicy, Policy, jit_by_policy, with_memory
from jaxwh.core.reprs import brief
from jaxwh.core.trees import select, zeros_from
from jaxwh.wrappers.costs import reporting_costs


class Scores(dict[str, Any]):
    """A dict, and a pytree, whose repr leaves out the long arrays."""

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{name!r}: {brief(x)}" for name, x in self.items()) + "}"


jax.tree_util.register_pytree_with_keys(
    Scores,
    lambda x: ([(jax.tree_util.DictKey(k), x[k]) for k in sorted(x)], tuple(sorted(x))),
    lambda names, values: Scores(zip(names, values, strict=True)),
)


def evaluate(
    env: Any, params: Any, policy: Policy, key: Array, episodes: int = 1000, *, costs: bool = False
) -> Scores:
    """Score a policy over a fixed number of complete episodes.

    It runs `episodes` parallel environments and scores the first episode of each. Taking the first
    episodes to finish instead would over-count short ones. Episode i is the first episode of
    environment i in a `rollout` with the same key.

    `jaxwh eval` runs the episodes in batches of another size. It may therefore round differently,
    and occasionally end an episode another way.

    Args:
        env: the environment.
        params: its params, or None for the defaults. Each is either shared or has a leading axis of
            `episodes`.
        policy: a function `(key, obs) -> action` for one environment, or a recurrent policy with
            the methods `init(key)` and `act(key, memory, obs)`.
        key: a random key.
        episodes: the number of episodes.
        costs: whether to add `info/cost/NAME`, the mean undiscounted sum over an episode, for each
            of the env's `cost_names`.

    Returns:
        A dict with `returns` and `lengths` (in simulator steps), each [episodes], and the scalars
        `episodes`, `mean_return`, `std_return`, `mean_length`, `timeout_rate`, a rate for each of
        `env.outcomes`, and `info/NAME` for each of `env.summed_info`. A return is the sum of the
        task's own reward, without shaping. It is NaN if the episode had an invalid action or a NaN
        observation. With several agents, the return is the sum over agents, the rates are fractions
        of the agents' finished episodes, and there is no `timeout_rate`.
    """
    check_count("episodes", episodes, high=MAX_EPISODES)
    env = reporting_costs(env) if costs else env
    if steps_on_host(env):
        return summarised(
            env, scores_of_each(env, params, policy, key, episodes), np.int32(episodes)
        )
    return _evaluate(with_memory(policy), VectorEnv(env, episodes), params, key)


@jit_by_policy(static_argnums=(1,))
def _evaluate(policy: MemoryPolicy, envs: VectorEnv, params: Any, key: Array) -> Scores:
    acting = runner.batched(policy)

    def play(now: runner.RunnerState) -> Any:
        # A NaN observation makes the return NaN. A discrete policy still gives valid actions for
        # it, so the episode would otherwise be scored as normal.
        so_far = jnp.where(has_nan(now.obs, envs.num_envs), jnp.nan, now.episode.reward)
        now = now.replace(episode=now.episode._replace(reward=so_far))
        after, row = runner.step(envs, params, acting, now)
        return row.ended, after, episode_scores(envs.env, row)

    def step(carry: Any) -> Any:
        finished, now, results = carry
        ended, after, latest = play(now)
        return finished | ended, after, select(finished, results, latest)

    start = runner.start(envs, acting, *envs.reset(key, params))
    never, _, blank = zeros_from(play, start)
    finished, _, each = jax.lax.while_loop(
        lambda carry: ~carry[0].all(), step, (never, start, blank)
    )
    # The episodes are counted at run time, because XLA would replace division by a constant with
    # multiplication by a rounded reciprocal, and a mean of 500 would become 500.00003.
    return summarised(envs.env, each, finished.sum(dtype=jnp.int32))


def summarised(env: Any, each: dict[str, Any], episodes: Any) -> Scores:
    """Summarise all episodes' `episode_scores` (JAX or NumPy), given their int32 count."""

    def mean(values: Any) -> Any:
        return values.sum(dtype=jnp.float32) / episodes.astype(jnp.float32)

    returns, means = each["mean_return"], {name: mean(values) for name, values in each.items()}
    if agent_shape(env):  # convert the outcome counts to fractions of the agents' episodes
        ended = sum(means[rate] for rate in env.outcomes)
        with np.errstate(invalid="ignore"):
            means |= {rate: means[rate] / ended for rate in env.outcomes}
    return Scores(
        episodes=episodes,
        returns=returns,
        lengths=each["mean_length"],
        std_return=mean((returns - mean(returns)) ** 2) ** 0.5,
        **means,
    )
