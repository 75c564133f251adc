"""Random numbers that are cheap enough to sample for every environment on every step.

The generator is JAX's own, Threefry-2x32 with 20 rounds (Salmon et al., "Parallel random numbers:
as easy as 1, 2, 3", 2011). On a CPU, `jax.random` runs its rounds as a loop, which XLA cannot fuse
with the code around it. Written out as straight-line integer code they fuse and vectorise, and
CartPole steps 3.3 times as fast.

Every function takes a raw or a typed key, and keys made here also work with `jax.random`.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxwh.core.fusion import compute_once

Words = tuple[Array, Array]  # the two uint32 halves of a key or of one block of output

_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_PARITY = np.uint32(0x1BD11BDA)
_GOLDEN = 0x9E3779B9  # 2**32 over the golden ratio: its multiples stay far apart


def threefry(key: Words, counter: tuple[ArrayLike, ArrayLike]) -> Words:
    """One Threefry-2x32-20 block. All four words broadcast against each other."""
    return _block(key, jnp.asarray(counter[0], jnp.uint32), jnp.asarray(counter[1], jnp.uint32))


@jax.jit  # so that its hundred operations are traced once, and not for each sample
def _block(key: Words, a: Array, b: Array) -> Words:
    schedule = (key[0], key[1], key[0] ^ key[1] ^ _PARITY)
    a, b = a + schedule[0], b + schedule[1]
    for turn in range(20):
        bits = _ROTATIONS[turn % 8]
        a = a + b
        b = a ^ ((b << np.uint32(bits)) | (b >> np.uint32(32 - bits)))
        if turn % 4 == 3:
            injection = turn // 4 + 1
            a = a + schedule[injection % 3]
            b = b + schedule[(injection + 1) % 3] + np.uint32(injection)
    return compute_once((a, b))


def to_words(key: Array) -> Words:
    """Return the two words of one key. The four words of an `rbg` key are hashed down to two."""
    data = jax.random.key_data(key)
    if data.ndim != 1:
        raise ValueError(f"expected one key, not a batch of shape {data.shape[:-1]}; use jax.vmap")
    words = data[0], data[1]
    return words if len(data) == 2 else threefry(words, (data[2], data[3]))


def to_key(words: Words) -> Array:
    """A typed key, or a batch of them, from its words."""
    return jax.random.wrap_key_data(jnp.stack(words, axis=-1), impl="threefry2x32")


def fold_in(key: Array, data: ArrayLike) -> Array:
    """`jax.random.fold_in`, bit for bit. An array of `data` gives an array of keys."""
    return to_key(fold_in_words(key, data))


def fold_in_words(key: Array, data: ArrayLike) -> Words:
    """Like `fold_in`, but return the key's two uint32 words."""
    return threefry(to_words(key), (0, data))


def sibling(key: Array, index: int) -> Array:
    """Derive key number `index` from `key`, with one addition instead of a hash.

    Threefry's streams are independent for any two keys, however similar. Siblings of siblings can
    coincide, so only `Environment` uses this function; elsewhere use `fold_in`.
    """
    high, low = to_words(key)
    return to_key((high + np.uint32(index * _GOLDEN % 2**32), low))


def advance(words: Words) -> Words:
    """The next key of a stream: the key is its own 64-bit step counter, so no hash is needed."""
    high, low = words
    low = low + np.uint32(1)
    return high + (low == 0).astype(jnp.uint32), low


def uniform_pair(key: Words, counter: ArrayLike) -> tuple[Array, Array]:
    """Return two float32 samples from [0, 1) for each entry of `counter`, from one block."""
    a, b = threefry(key, (0, counter))
    return _unit(a), _unit(b)


def uniforms(key: Array, count: int, low: float = 0.0, high: float = 1.0) -> tuple[Array, ...]:
    """Return `count` float32 samples from [low, high), as separate scalars to avoid slicing."""
    words = to_words(key)
    draws = [draw for block in range(-(-count // 2)) for draw in uniform_pair(words, block)]
    return tuple((high - low) * draw + low for draw in draws[:count])


def choice(key: Array, values: np.ndarray) -> Array:
    """Sample one of `values` uniformly, to within a probability of 2**-24."""
    (draw,) = uniforms(key, 1)
    return jnp.asarray(values)[(draw * len(values)).astype(jnp.int32)]


def coarse_uniforms(key: Words, counter: ArrayLike, count: int) -> tuple[Array, ...]:
    """Return `count` float32 samples from (0, 1), of 32 // count bits, for each entry of `counter`.

    They all come from one half of a block. That halves the work, because XLA hashes once per half.
    """
    word, _ = threefry(key, (0, counter))
    bits = 32 // count
    parts = ((word >> np.uint32(bits * i)) & np.uint32(2**bits - 1) for i in range(count))
    return tuple((part.astype(jnp.int32).astype(jnp.float32) + 0.5) / 2**bits for part in parts)


def open_uniforms(streams: Words, shape: tuple[int, ...]) -> Array:
    """Sample float32 [n, ...] from (0, 1), one row per stream, with counters that no env uses."""
    counter = np.arange(math.prod(shape[1:]), dtype=np.uint32)
    bits, _ = threefry((streams[0][:, None], streams[1][:, None]), (np.uint32(2**32 - 1), counter))
    return _unit(bits | np.uint32(2**8)).reshape(shape)  # a set low bit avoids exactly 0


def _unit(bits: Array) -> Array:
    # Convert through int32, which converts to float in one instruction where uint32 does not.
    return (bits >> np.uint32(8)).astype(jnp.int32).astype(jnp.float32) * np.float32(2**-24)
