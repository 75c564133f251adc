"""Return estimators, right across both kinds of ending.

Every array has one shape, with time first: [time] or [time, env, ...], as in a `Trajectory`.
`next_value[t]` is the value of what step t led to. Where that step truncated its episode, this is
the value of `info["final_observation"]`, not of the next episode's first observation. Termination
drops `next_value`, and counts when both flags are set. No estimate reaches across either ending.

Gradients are not stopped: wrap a target in `jax.lax.stop_gradient` if it depends on your weights.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxwh.core.errors import check_count
from jaxwh.core.platforms import by_platform


def td_targets(reward: Array, next_value: Array, terminated: Array, gamma: ArrayLike) -> Array:
    """`reward + gamma next_value`, or just `reward` on termination. Time need not be an axis.

    Truncation needs no flag here, since it bootstraps like any other step.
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
    """The next `n` discounted rewards, and then the discounted value of where they lead.

    Fewer are taken where the episode or the array ends sooner. `n` is static.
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
    """The discounted sum of the rewards from each step to the end of its episode.

    Where a truncation or the end of the array cuts the sum short, `next_value` stands in for the
    rest. Without it, the rest counts as nothing.
    """
    next_value = jnp.zeros(jnp.asarray(reward).shape) if next_value is None else next_value
    one_step = td_targets(reward, next_value, terminated, gamma)
    stops = _ended(terminated, truncated).at[-1].set(True)
    return _sum_backwards(jnp.where(stops, one_step, jnp.asarray(reward)), stops, gamma)


def gae(
    reward: Array,
    value: Array,
    next_value: Array,
    terminated: Array,
    truncated: Array,
    gamma: ArrayLike,
    gae_lambda: ArrayLike,
) -> Array:
    """Generalised advantage estimates (Schulman et al., 2016). Add `value` for the lambda-return.

    delta[t] = reward[t] + gamma next_value[t] - value[t]
    advantage[t] = delta[t] + gamma lambda advantage[t + 1]
    """
    reward, value = _alike(reward=reward, value=value)
    delta = td_targets(reward, next_value, terminated, gamma) - value
    return _sum_backwards(delta, _ended(terminated, truncated), gamma * gae_lambda)


def running_returns(
    before: Array, reward: Array, ended: Array, gamma: ArrayLike
) -> tuple[Array, Array]:
    """The discounted sum of each episode's rewards up to each step, whose spread scales rewards.

    Returns:
        The sum to carry into the next call as `before`, and the sum at every step.
    """

    def forward(total: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        total = gamma * total + step[0]
        return jnp.where(step[1], 0, total), total

    def by_doubling() -> tuple[Array, Array]:
        terms, begins = reward.at[0].add(gamma * before), jnp.roll(ended, 1, axis=0)
        totals = _sum_by_doubling(terms[::-1], begins[::-1], gamma)[::-1]
        return jnp.where(ended[-1], 0, totals[-1]), totals

    return by_platform(
        cpu=lambda: jax.lax.scan(forward, before, (reward, ended)), accelerator=by_doubling
    )


def _sum_backwards(terms: Array, stops: Array, decay: ArrayLike) -> Array:
    """total[t] = terms[t] + decay total[t + 1], without the second part wherever `stops`."""

    def back(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        total = (step[0] + decay * jnp.where(step[1], 0, later)).astype(terms.dtype)
        return total, total

    return by_platform(
        cpu=lambda: jax.lax.scan(back, jnp.zeros_like(terms[0]), (terms, stops), reverse=True)[1],
        accelerator=lambda: _sum_by_doubling(terms, stops, decay),
    )


def _sum_by_doubling(terms: Array, stops: Array, decay: ArrayLike) -> Array:
    """`_sum_backwards` as a parallel prefix sum, in log2(time) kernels and not 3 for each step.

    After each round, every total covers twice as many steps, or all up to its stop.
    """
    stops, span = stops.at[-1].set(True), 1
    while span < len(terms):
        later = jnp.where(stops, 0, jnp.roll(terms, -span, axis=0))
        terms = (terms + decay * later).astype(terms.dtype)
        stops, decay, span = stops | jnp.roll(stops, -span, axis=0), decay * decay, 2 * span
    return terms


def _ended(terminated: Array, truncated: Array) -> Array:
    return jnp.logical_or(*_alike(terminated=terminated, truncated=truncated))


def _alike(**named: ArrayLike) -> list[Array]:
    """As arrays of one shape. Broadcasting would turn a critic's [n, 1] output into nonsense."""
    arrays = {name: jnp.asarray(x) for name, x in named.items()}
    if len({x.shape for x in arrays.values()}) > 1:
        shapes = ", ".join(f"{name} is {x.shape}" for name, x in arrays.items())
        raise ValueError(f"expected arrays of one shape, but {shapes}")
    return list(arrays.values())
