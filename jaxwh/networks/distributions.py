"""Distributions over actions. The last axis is the action's; any before it are batch axes."""

import functools
import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.random import Words, open_uniforms

_LOG_SQRT_TAU = 0.5 * math.log(2 * math.pi)
_FEW = 4  # the log-softmax is unrolled for up to this many choices
_NEVER = -1e30  # the logit of an impossible action; finite, since 0 x infinity would be NaN


def masked(values: Array, allowed: Array | None) -> Array:
    """Exclude actions from a softmax, a maximum or an argmax.

    Args:
        values: logits or Q-values, [..., choices].
        allowed: a bool mask of the same shape, or None to allow every action.

    Returns:
        `values`, with a very low but finite number for each action that is not allowed.
    """
    return values if allowed is None else jnp.where(allowed, values, _NEVER)


class Categorical(NamedTuple):
    """A distribution over discrete choices, given by unnormalised log-probabilities."""

    logits: Array  # the unnormalised log-probabilities, [..., choices]

    def sample(self, key: Array) -> Array:
        """Return an int32 sample [...], given a random `key`."""
        return jax.random.categorical(key, self.logits).astype(jnp.int32)

    def sample_each(self, streams: Words) -> Array:
        """Return an int32 sample [n, ...], with each row from its own random stream.

        `streams` is a pair of uint32 [n]. It uses the Gumbel-max trick.
        """
        gumbel = -jnp.log(-jnp.log(open_uniforms(streams, self.logits.shape)))
        return Categorical(self.logits + gumbel).mode()

    def mode(self) -> Array:
        """Return the most likely choice, as int32 [...]."""
        return jnp.argmax(self.logits, axis=-1).astype(jnp.int32)

    def log_prob(self, choice: Array) -> Array:
        """Return the log-probability [...] of the integer `choice` [...]."""
        # Select with a mask, because the gradient of indexing is a slow scatter.
        if self.logits.shape[-1] <= _FEW:
            each = (jnp.where(choice == i, x, 0.0) for i, x in enumerate(self._log_probs()))
            return functools.reduce(jnp.add, each)
        chosen = jax.nn.one_hot(choice, self.logits.shape[-1], dtype=self.logits.dtype)
        return (chosen * jax.nn.log_softmax(self.logits)).sum(-1)

    def entropy(self) -> Array:
        """Return the entropy [...] in nats."""
        if self.logits.shape[-1] <= _FEW:
            return -functools.reduce(jnp.add, (jnp.exp(x) * x for x in self._log_probs()))
        log_p = jax.nn.log_softmax(self.logits)
        return -(jnp.exp(log_p) * log_p).sum(-1)

    def _log_probs(self) -> list[Array]:
        """Return the log-softmax, unrolled because XLA does not vectorise so short a reduction.

        This makes PPO on CartPole 1.2 times as fast.
        """
        columns = jnp.unstack(self.logits, axis=-1)
        top = jax.lax.stop_gradient(functools.reduce(jnp.maximum, columns))
        total = jnp.log(sum(jnp.exp(x - top) for x in columns))
        return [x - top - total for x in columns]


class MultiCategorical(NamedTuple):
    """Independent categorical distributions, one for each entry of an action."""

    # the entries' distributions, with logits [..., entries, the largest number of choices]
    each: Categorical

    @classmethod
    def from_flat(cls, logits: Array, counts: tuple[int, ...]) -> Self:
        """Build the distribution from concatenated logits.

        Args:
            logits: the logits of each entry in turn, [..., sum(counts)].
            counts: the number of choices for each entry.

        Returns:
            The distribution. Entries with fewer choices are padded with logits that are too low
            ever to be sampled.
        """
        if len(set(counts)) == 1:
            return cls(Categorical(logits.reshape(*logits.shape[:-1], len(counts), -1)))
        padded = [
            jnp.concatenate([x, jnp.full((*x.shape[:-1], max(counts) - n), _NEVER, x.dtype)], -1)
            for x, n in zip(jnp.split(logits, np.cumsum(counts[:-1]), -1), counts, strict=True)
        ]
        return cls(Categorical(jnp.stack(padded, axis=-2)))

    def sample(self, key: Array) -> Array:
        """Return an int32 sample [..., entries], given a random `key`."""
        return self.each.sample(key)

    def sample_each(self, streams: Words) -> Array:
        """Return an int32 sample [n, entries], one row per stream of `streams` (2 x uint32 [n])."""
        return self.each.sample_each(streams)

    def mode(self) -> Array:
        """Return the most likely choices, as int32 [..., entries]."""
        return self.each.mode()

    def log_prob(self, choice: Array) -> Array:
        """Return the joint log-probability [...] of the integers `choice` [..., entries]."""
        return self.each.log_prob(choice).sum(-1)

    def entropy(self) -> Array:
        """Return the joint entropy [...] in nats."""
        return self.each.entropy().sum(-1)


class Gaussian(NamedTuple):
    """A normal distribution with a diagonal covariance."""

    mean: Array  # the mean, [..., dimensions]
    log_std: Array  # the natural logarithm of the standard deviation, [dimensions]

    def sample(self, key: Array) -> Array:
        """Return a sample [..., dimensions], given a random `key`."""
        noise = jax.random.normal(key, self.mean.shape, self.mean.dtype)
        return self.mean + jnp.exp(self.log_std) * noise

    def sample_each(self, streams: Words) -> Array:
        """Return a sample [n, dimensions], one row per stream of `streams` (2 x uint32 [n])."""
        return self.mean + jnp.exp(self.log_std) * standard_normal(streams, self.mean.shape)

    def mode(self) -> Array:
        """Return the mean, [..., dimensions]."""
        return self.mean

    def log_prob(self, choice: Array) -> Array:
        """Return the log-density [...] of `choice` [..., dimensions]."""
        z = (choice - self.mean) * jnp.exp(-self.log_std)
        return (-0.5 * z * z - self.log_std - _LOG_SQRT_TAU).sum(-1)

    def entropy(self) -> Array:
        """Return the differential entropy [...] in nats."""
        total = (self.log_std + 0.5 + _LOG_SQRT_TAU).sum()
        return jnp.broadcast_to(total, self.mean.shape[:-1])


class SquashedGaussian(NamedTuple):
    """A diagonal normal distribution followed by tanh."""

    mean: Array  # [..., dimensions], before the tanh
    log_std: Array  # [..., dimensions], before the tanh

    def mode(self) -> Array:
        return jnp.tanh(self.mean)

    def from_noise(self, noise: Array) -> tuple[Array, Array]:
        """The action for standard normal `noise`, and its log-density. Gradients flow to both."""
        before = self.mean + jnp.exp(self.log_std) * noise
        # log(1 - tanh(x)^2), in a form that stays finite for large |x|.
        log_slope = 2 * (math.log(2) - before - jax.nn.softplus(-2 * before))
        log_density = -0.5 * noise**2 - self.log_std - _LOG_SQRT_TAU - log_slope
        return jnp.tanh(before), log_density.sum(-1)


def standard_normal(streams: Words, shape: tuple[int, ...]) -> Array:
    """Sample standard normal float32 [n, ...], one row from each of n random streams."""
    return math.sqrt(2) * jax.lax.erf_inv(2 * open_uniforms(streams, shape) - 1)


Distribution = Categorical | MultiCategorical | Gaussian
