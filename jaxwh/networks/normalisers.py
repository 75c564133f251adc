"""Running means and variances."""

from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.batch.sharding import ONE_DEVICE, DeviceAxis
from jaxwh.core.fusion import compute_once
from jaxwh.core.reprs import Node

_CLIP = 10.0  # standard deviations, so that a feature with tiny variance cannot swamp the rest


class RunningMeanVariance(Node):
    """The running mean and variance of a stream of values, for normalising them.

    Attributes:
        mean: the mean, float32 in the shape of one value.
        variance: the variance, in the same shape.
        count: the number of values seen. It is a float32 scalar, so that it cannot overflow.
    """

    mean: Array
    variance: Array
    count: Array  # float32 [], so that it cannot overflow

    @classmethod
    def unit(cls, shape: tuple[int, ...] = ()) -> Self:
        """Return the initial statistics for values of this `shape`: mean 0, variance 1, count 0."""
        return cls(jnp.zeros(shape, jnp.float32), jnp.ones(shape, jnp.float32), jnp.float32(0))

    def update(self, batch: Array, axis: DeviceAxis = ONE_DEVICE) -> "RunningMeanVariance":
        """Add a batch of values, by the pairwise formula of Chan, Golub and LeVeque.

        Args:
            batch: the values, [time, num_envs, ...].
            axis: the devices that the batch is sharded over, so that all shards are counted.

        Returns:
            The updated statistics.
        """
        size = jnp.float32(batch.shape[0] * batch.shape[1] * axis.size)
        mean, variance = axis.mean_and_variance(batch)
        weight, shift = size / (self.count + size), mean - self.mean
        variance = (1 - weight) * (self.variance + weight * shift**2) + weight * variance
        return RunningMeanVariance(self.mean + weight * shift, variance, self.count + size)

    def rescale(self, x: Array) -> Array:
        """Return `x` divided by the standard deviation, without subtracting the mean."""
        return x * compute_once(jax.lax.rsqrt(self.variance + 1e-8))

    def standardise(self, x: Array) -> Array:
        """Return the z-scores of `x`, clipped to [-10, 10]."""
        return jnp.clip(self.rescale(x - self.mean), -_CLIP, _CLIP)
