"""Deal samples into minibatches, with no sort and no exchange between devices."""

import jax.numpy as jnp
from jax import Array

from jaxwh.batch.sharding import ALONE, Team
from jaxwh.core import random


def deal(key: Array, count: int, hands: int, team: Team = ALONE) -> Array:
    """int32 [hands, ceil(count / hands)]: this device's samples, numbered 0 to count - 1.

    Each round gives the next `hands` samples out, one to each, starting at a random one. So every
    sample is as likely to be in any hand, and a hand draws evenly on all instances and times. A
    round's draw goes by its number in the whole batch, and so the hands are the same however many
    devices share it. If the last round is short, the first few samples come round again.
    """
    rounds = jnp.arange(-(-count // hands), dtype=jnp.int32)
    draw, _ = random.uniform_pair(random.to_words(key), team.rank * len(rounds) + rounds)
    turn = jnp.arange(hands, dtype=jnp.int32)[:, None] + (draw * hands).astype(jnp.int32)
    return (rounds * hands + turn % hands) % count
