"""From features to values, and to distributions over actions."""

import functools
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.linen.initializers import orthogonal
from jax import Array

from jaxwh.core.errors import InputError
from jaxwh.core.gymnax_base import gymnax_spaces
from jaxwh.core.spaces import Space
from jaxwh.core.spaces.parts import choice_counts
from jaxwh.networks.distributions import Categorical, Distribution, Gaussian, MultiCategorical

HIDDEN_GAIN = math.sqrt(2)
POLICY_GAIN = 0.01  # a small last layer starts a policy off with no preference between actions

Parts = tuple[Array, ...]  # features [..., n] that count as concatenated along their last axis


class Dense(nn.Dense):
    """`nn.Dense`, with the same weights, whose input may also be `Parts`.

    Each part is multiplied by its own rows of the kernel. That saves the copy, and it saves the
    gradient with respect to any part, such as the observation, that depends on no weight.
    """

    @nn.compact
    def __call__(self, inputs: Array | Parts) -> Array:
        parts = inputs if isinstance(inputs, tuple) else (inputs,)
        widths = [x.shape[-1] for x in parts]
        kernel = self.param("kernel", self.kernel_init, (sum(widths), self.features), jnp.float32)
        bias = self.param("bias", self.bias_init, (self.features,), jnp.float32)
        product = self.dot_general or (lambda x, rows, _: x @ rows)
        pairs = zip(parts, jax.lax.split(kernel, widths), strict=True)
        return sum((product(x, rows, (((x.ndim - 1,), (0,)), ((), ()))) for x, rows in pairs), bias)


class MLP(nn.Module):
    """Features [..., n], or `Parts`, to [..., outputs], with orthogonal initial weights."""

    hidden_sizes: tuple[int, ...]
    activation: str  # a name in `flax.linen`
    outputs: int
    output_gain: float = 1.0
    dot_general: Any = None  # as for `nn.Dense`
    layer_norm: bool = False  # before each activation

    @nn.compact
    def __call__(self, x: Array | Parts) -> Array:
        dense = functools.partial(Dense, dot_general=self.dot_general)
        for width in self.hidden_sizes:
            x = dense(width, kernel_init=orthogonal(HIDDEN_GAIN))(x)
            x = getattr(nn, self.activation)(nn.LayerNorm()(x) if self.layer_norm else x)
        return dense(self.outputs, kernel_init=orthogonal(self.output_gain))(x)


class PolicyHead(nn.Module):
    """Features [..., n] to a distribution over a learner's `action_space`."""

    action_space: Space
    hidden_sizes: tuple[int, ...] = ()
    activation: str = "tanh"

    @nn.compact
    def __call__(self, x: Array) -> Distribution:
        size = num_outputs(self.action_space)
        outputs = MLP(self.hidden_sizes, self.activation, size, POLICY_GAIN)(x)
        return action_distribution(self.action_space, outputs, log_std_of(self, self.action_space))


def num_outputs(space: Space) -> int:
    """The logits or means that a distribution over `space` takes."""
    if isinstance(space, gymnax_spaces.Dict | gymnax_spaces.Tuple):
        raise InputError(
            f"a policy acts in Box, Discrete, MultiDiscrete and MultiBinary spaces, not {space!r}"
        )
    counts = choice_counts(space)
    return math.prod(space.shape) if counts is None else int(counts.sum())


def log_std_of(module: nn.Module, space: Space) -> Array | None:
    """The module's param for the spread of continuous actions; None for discrete ones."""
    if choice_counts(space) is not None:
        return None
    return module.param("log_std", nn.initializers.zeros, (num_outputs(space),), jnp.float32)


def action_distribution(space: Space, outputs: Array, log_std: Array | None) -> Distribution:
    if log_std is not None:
        return Gaussian(outputs, log_std)
    counts = choice_counts(space)
    if counts is None or not counts.ndim:
        return Categorical(outputs)
    return MultiCategorical.from_flat(outputs, tuple(counts.ravel().tolist()))
