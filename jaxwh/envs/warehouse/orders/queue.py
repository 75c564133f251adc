"""The queue of orders, which arrive as a Poisson process."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core import random
from jaxwh.core.trees import select
from jaxwh.envs.warehouse.floors.lanes import lookup
from jaxwh.envs.warehouse.orders.types import Orders, Stream

SLOTS = 8


def empty(words: random.Words) -> Orders:
    """Return the queue at the start of a shift, given the `words` of a random key."""
    seed, none = jnp.stack(words), jnp.full(SLOTS, -1, jnp.int32)
    start = Stream(jnp.int32(0), _interval(seed, jnp.int32(0)))
    zeros = jnp.zeros_like(none)
    return Orders(seed, start, start, none, jnp.zeros(SLOTS, "f"), zeros, zeros, jnp.int32(0))


def receive(orders: Orders, now: Array, per_hour: float, shares: np.ndarray) -> Orders:
    """Count the next order if it has arrived, and move the oldest queued order on to the board.

    Args:
        orders: the queue.
        now: the time in seconds.
        per_hour: the mean rate of orders. With 0, an order arrives whenever the board has room.
        shares: [stations, stations], the fraction of the orders for each pick and drop.

    Returns:
        The updated queue. A call counts at most one arrival. If several orders arrive in one step,
        later calls count the others, which keep their own arrival times.
    """
    unlimited, is_free = per_hour == 0, orders.number < 0
    rate = jnp.where(unlimited, 1.0, per_hour / 3600)
    arrives = jnp.where(unlimited, is_free.any(), orders.arrived.due <= now * rate)
    arrived = select(arrives, _next(orders.seed, orders.arrived), orders.arrived)
    number, due = orders.posted.count, orders.posted.due
    posts = is_free.any() & (number < arrived.count)

    first, second = random.uniform_pair((orders.seed[0], orders.seed[1]), 2 * number + 1)
    pick = _sample(_cumulative(shares.sum(1)), first)
    drop = _sample(lookup(_cumulative(shares), pick), second)
    slot = posts & (jnp.arange(SLOTS) == is_free.argmax())
    return orders.replace(
        arrived=arrived,
        posted=select(posts, _next(orders.seed, orders.posted), orders.posted),
        number=jnp.where(slot, number, orders.number),
        placed=jnp.where(slot, jnp.where(unlimited, now, due / rate), orders.placed),
        pick=jnp.where(slot, pick, orders.pick),
        drop=jnp.where(slot, drop, orders.drop),
    )


def waiting(orders: Orders) -> Array:
    """Return the int32 number of orders that have arrived and have no robot yet."""
    return orders.arrived.count - orders.posted.count + (orders.number >= 0).sum(-1, dtype=np.int32)


def _next(seed: Array, stream: Stream) -> Stream:
    return Stream(stream.count + 1, stream.due + _interval(seed, stream.count + 1))


def _interval(seed: Array, number: Array) -> Array:
    """Return the interval before an order, which is exponentially distributed with a mean of 1."""
    return -jnp.log1p(-random.uniform_pair((seed[0], seed[1]), 2 * number)[0])


def _cumulative(weights: np.ndarray) -> np.ndarray:
    sums = weights.cumsum(-1)
    return (sums / np.maximum(sums[..., -1:], 1e-300)).astype(np.float32)


def _sample(cumulative: Array | np.ndarray, uniform: Array) -> Array:
    return (cumulative <= uniform).sum(dtype=jnp.int32)
