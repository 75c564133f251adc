"""Return estimators that handle both termination and truncation.

Every array has the same shape, with time first: [time] or [time, env, ...], as in a `Trajectory`.
`next_value[t]` is the value of the state that step t led to. Where that step truncated its episode,
this is the value of `info["final_observation"]`, not of the next episode's first observation. A
termination drops `next_value`, and takes precedence when both flags are set. No estimate reaches
across the end of an episode.

Gradients are not stopped: wrap a target in `jax.lax.stop_gradient` if it depends on your weights.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxwh.core.errors import check_count
from jaxwh.core.recurrences import decayed_sums


def td_targets(reward: Array, next_value: Array, terminated: Array, gamma: ArrayLike) -> Array:
    """Compute one-step TD targets.

    The arrays have one shape, which need not have a time axis. Truncation needs no flag here, since
    it bootstraps like any other step.

    Args:
        reward: the reward of each step.
        next_value: the value of the state that each step led to, before any reset.
        terminated: bool, whether the step terminated its episode.
        gamma: the discount factor.

    Returns:
        `reward + gamma * next_value`, or only `reward` where the episode terminated.
    """
    reward, next_value, terminated = _alike(
        reward=reward, next_value=next_value, terminated=terminated
    )
    return reward + gamma * jnp.where(terminated, 0.0, next_value)


def n_step_targets(
    reward: Array,
    next_value: Array,
    terminated: Array,
    truncated: Array,
    gamma: ArrayLike,
    n: int,
) -> Array:
    """Compute n-step TD targets.

    Args:
        reward: the reward of each step, [time, ...].
        next_value: the value of the state that each step led to, before any reset, [time, ...].
        terminated: bool [time, ...], whether the step terminated its episode.
        truncated: bool [time, ...], whether the step truncated its episode.
        gamma: the discount factor.
        n: the number of rewards to sum. It is static under `jit`.

    Returns:
        [time, ...]: the next `n` discounted rewards plus the discounted value of the state that
        they lead to. Fewer rewards are summed where the episode or the array ends sooner.
    """
    check_count("n", n)
    one_step = td_targets(reward, next_value, terminated, gamma)
    stops = _ended(terminated, truncated).at[-1].set(True)

    def lengthen(_: int, target: Array) -> Array:
        longer = jnp.asarray(reward) + gamma * jnp.roll(target, -1, axis=0)
        return jnp.where(stops, one_step, longer)

    return jax.lax.fori_loop(1, min(n, len(one_step)), lengthen, one_step)


def discounted_returns(
    reward: Array,
    terminated: Array,
    truncated: Array,
    gamma: ArrayLike,
    next_value: Array | None = None,
) -> Array:
    """Compute the discounted sum of the rewards from each step to the end of its episode.

    Args:
        reward: the reward of each step, [time, ...].
        terminated: bool [time, ...], whether the step terminated its episode.
        truncated: bool [time, ...], whether the step truncated its episode.
        gamma: the discount factor.
        next_value: the value of the state that each step led to, [time, ...]. It bootstraps a sum
            that a truncation or the end of the array cuts short. By default it is zero.

    Returns:
        The returns, [time, ...].
    """
    next_value = jnp.zeros(jnp.asarray(reward).shape) if next_value is None else next_value
    one_step = td_targets(reward, next_value, terminated, gamma)
    stops = _ended(terminated, truncated).at[-1].set(True)
    terms = jnp.where(stops, one_step, jnp.asarray(reward))
    return decayed_sums(terms, gamma, stops, reverse=True)


def gae(
    reward: Array,
    value: Array,
    next_value: Array,
    terminated: Array,
    truncated: Array,
    gamma: ArrayLike,
    gae_lambda: ArrayLike,
) -> Array:
    """Compute generalised advantage estimates (Schulman et al., 2016).

        delta[t] = reward[t] + gamma next_value[t] - value[t]
        advantage[t] = delta[t] + gamma lambda advantage[t + 1]

    Args:
        reward: the reward of each step, [time, ...].
        value: the value of the state that each step started from, [time, ...].
        next_value: the value of the state that each step led to, before any reset, [time, ...].
        terminated: bool [time, ...], whether the step terminated its episode.
        truncated: bool [time, ...], whether the step truncated its episode.
        gamma: the discount factor.
        gae_lambda: the lambda of the estimator, from 0 (one-step TD) to 1 (Monte Carlo).

    Returns:
        The advantages, [time, ...]. Add `value` to get the lambda-returns.
    """
    reward, value = _alike(reward=reward, value=value)
    delta = td_targets(reward, next_value, terminated, gamma) - value
    return decayed_sums(delta, gamma * gae_lambda, _ended(terminated, truncated), reverse=True)


def running_returns(
    before: Array, reward: Array, ended: Array, gamma: ArrayLike
) -> tuple[Array, Array]:
    """Compute each episode's discounted sum of rewards so far, for normalising rewards.

    Returns:
        The sum to carry into the next call as `before`, and the sum at every step.
    """
    terms = jnp.asarray(reward).at[0].add(gamma * before)
    totals = decayed_sums(terms, gamma, jnp.roll(ended, 1, axis=0))
    return jnp.where(ended[-1], 0, totals[-1]), totals


def _ended(terminated: Array, truncated: Array) -> Array:
    return jnp.logical_or(*_alike(terminated=terminated, truncated=truncated))


def _alike(**named: ArrayLike) -> list[Array]:
    """Convert to arrays and require one shape, so a critic's [n, 1] output is never broadcast."""
    arrays = {name: jnp.asarray(x) for name, x in named.items()}
    if len({x.shape for x in arrays.values()}) > 1:
        shapes = ", ".join(f"{name} is {x.shape}" for name, x in arrays.items())
        raise ValueError(f"expected arrays of one shape, but {shapes}")
    return list(arrays.values())
