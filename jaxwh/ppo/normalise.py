"""Running means and variances."""

from typing import Self

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxwh.batch.sharding import ALONE, Team

_CLIP = 10.0  # standard deviations: a feature that has barely varied must not swamp the rest


class Moments(struct.PyTreeNode):
    """The mean and variance of everything seen so far."""

    mean: Array
    variance: Array
    count: Array  # float32 [], so that it cannot overflow

    @classmethod
    def unit(cls, shape: tuple[int, ...] = ()) -> Self:
        """Nothing seen yet: `standardise` changes nothing."""
        return cls(jnp.zeros(shape, jnp.float32), jnp.ones(shape, jnp.float32), jnp.float32(0))

    def update(self, batch: Array, team: Team = ALONE) -> "Moments":
        """Take in a [time, env, ...] batch, by the pairwise formula of Chan, Golub and LeVeque."""
        size = jnp.float32(batch.shape[0] * batch.shape[1] * team.size)
        mean, variance = team.moments(batch)
        share, shift = size / (self.count + size), mean - self.mean
        variance = (1 - share) * (self.variance + share * shift**2) + share * variance
        return Moments(self.mean + share * shift, variance, self.count + size)

    def rescale(self, x: Array) -> Array:
        return x * jax.lax.rsqrt(self.variance + 1e-8)

    def standardise(self, x: Array) -> Array:
        return jnp.clip(self.rescale(x - self.mean), -_CLIP, _CLIP)
