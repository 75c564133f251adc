"""Network heads that map features to values and to action distributions."""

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
from jaxwh.networks.distributions import (
    Categorical,
    Distribution,
    Gaussian,
    MultiCategorical,
    masked,
)

HIDDEN_GAIN = math.sqrt(2)
POLICY_GAIN = 0.01  # a small last layer starts a policy off with no preference between actions

Parts = tuple[Array, ...]  # features [..., n] that are treated as concatenated on the last axis


class Dense(nn.Dense):
    """`nn.Dense`, with the same weights, whose input may also be `Parts`.

    Each part is multiplied by its own rows of the kernel. That avoids concatenating the parts, and
    skips the gradient of any part, such as the observation, that depends on no weight.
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
    """A multilayer perceptron with orthogonal initial weights and a linear last layer.

    Attributes:
        hidden_sizes: the width of each hidden layer.
        activation: the name of a function in `flax.linen`, such as `"relu"`.
        outputs: the width of the last layer.
        output_gain: the gain of the last layer's orthogonal initialiser.
        dot_general: a replacement for the matrix product, as for `flax.linen.Dense`.
        layer_norm: whether to apply layer normalisation before each activation.
    """

    hidden_sizes: tuple[int, ...]
    activation: str  # a name in `flax.linen`
    outputs: int
    output_gain: float = 1.0
    dot_general: Any = None  # as for `nn.Dense`
    layer_norm: bool = False  # before each activation

    @nn.compact
    def __call__(self, x: Array | Parts) -> Array:
        """Return the outputs [..., outputs] for the features `x` [..., n].

        `x` may also be a tuple of such arrays, which is treated as their concatenation.
        """
        dense = functools.partial(Dense, dot_general=self.dot_general)
        for width in self.hidden_sizes:
            x = dense(width, kernel_init=orthogonal(HIDDEN_GAIN))(x)
            x = getattr(nn, self.activation)(nn.LayerNorm()(x) if self.layer_norm else x)
        return dense(self.outputs, kernel_init=orthogonal(self.output_gain))(x)


class PolicyHead(nn.Module):
    """An MLP that maps features to a distribution over actions.

    Attributes:
        action_space: a Box, Discrete, MultiDiscrete or MultiBinary space.
        hidden_sizes: the width of each hidden layer.
        activation: the name of a function in `flax.linen`.
    """

    action_space: Space
    hidden_sizes: tuple[int, ...] = ()
    activation: str = "tanh"

    @nn.compact
    def __call__(self, x: Array, allowed: Array | None = None) -> Distribution:
        """Return the action distribution for the features `x` [..., n].

        It is a `Gaussian` with a learned, state-independent standard deviation for a Box, a
        `Categorical` for a Discrete, and otherwise a `MultiCategorical`. Given the action mask
        `allowed`, from `jaxwh.allowed_actions`, it covers only the allowed actions.
        """
        size = num_outputs(self.action_space)
        outputs = MLP(self.hidden_sizes, self.activation, size, POLICY_GAIN)(x)
        log_std = log_std_of(self, self.action_space)
        return action_distribution(self.action_space, outputs, log_std, allowed)


def num_outputs(space: Space) -> int:
    """Return the number of logits or means in a distribution over `space`."""
    if isinstance(space, gymnax_spaces.Dict | gymnax_spaces.Tuple):
        raise InputError(
            f"a policy acts in Box, Discrete, MultiDiscrete and MultiBinary spaces, not {space!r}"
        )
    counts = choice_counts(space)
    return math.prod(space.shape) if counts is None else int(counts.sum())


def log_std_of(module: nn.Module, space: Space) -> Array | None:
    """Declare the module's `log_std` parameter for continuous actions.

    Return None for discrete ones.
    """
    if choice_counts(space) is not None:
        return None
    return module.param("log_std", nn.initializers.zeros, (num_outputs(space),), jnp.float32)


def action_distribution(
    space: Space, outputs: Array, log_std: Array | None, allowed: Array | None = None
) -> Distribution:
    """Build the distribution over `space` from a network's `outputs` [..., num_outputs].

    Discrete actions that the mask `allowed` rules out have no probability.
    """
    if log_std is not None:
        return Gaussian(outputs, log_std)
    counts = choice_counts(space)
    if counts is None or not counts.ndim:
        return Categorical(masked(outputs, allowed))
    logits = MultiCategorical.from_flat(outputs, tuple(counts.ravel().tolist())).each.logits
    allowed = None if allowed is None else allowed.reshape(logits.shape)
    return MultiCategorical(Categorical(masked(logits, allowed)))
