"""Primitives that ONNX lacks, or computes imprecisely, written in terms of other primitives."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.special
from jax import Array, lax

from jaxwh.export.rules.registry import DTYPES, NUMBERS


def _has_sign_bit(x: Array) -> Array:
    """Whether `x` is negative or -0. It uses arithmetic, since ONNX cannot read a float's bits."""
    return x + 1 / x < 0


def _atan2(y: Array, x: Array) -> Array:
    rise, run = abs(y), abs(x)
    slope = jnp.where(rise == run, rise > 0, rise / run)  # 0 / 0 and inf / inf
    angle = jnp.where(_has_sign_bit(x), math.pi - jnp.arctan(slope), jnp.arctan(slope))
    return angle * jnp.where(_has_sign_bit(y), -1, 1)


def _erfc(x: Array) -> Array:
    """`1 - erf(x)` would lose the whole tail. This fits the smooth `erfc(x) exp(x²)` instead."""

    def scaled(u: Any) -> Any:
        return scipy.special.erfcx(2 * (1 - u) / (1 + u))

    chebyshev = np.polynomial.chebyshev
    u, series = 4 / (2 + abs(x)) - 1, jnp.zeros_like(x)
    for coefficient in chebyshev.cheb2poly(chebyshev.chebinterpolate(scaled, 12))[::-1]:
        series = series * u + float(coefficient)
    tail = abs(series) * jnp.exp(-x * x)
    return jnp.where(x < 0, 2 - tail, tail)


def _log1p(x: Array) -> Array:
    """Kahan's formula, in which the rounding error of `1 + x` cancels."""
    u = 1 + x
    return jnp.where((u == 1) | (u == np.inf), x, jnp.log(u) * (x / (u - 1)))


def _expm1(x: Array) -> Array:
    """Near 0, Kahan's formula, in which the rounding error of `exp(x)` cancels."""
    u = jnp.exp(x)
    return jnp.where(abs(x) < 1, jnp.where(u == 1, x, (u - 1) * (x / jnp.log(u))), u - 1)


REWRITES: dict[str, Callable[..., Array]] = {
    "atan2": _atan2,
    "clamp": lambda low, x, high: jnp.minimum(jnp.maximum(x, low), high),
    "erfc": _erfc,
    "exp2": lambda x: jnp.exp(x * math.log(2)),
    "expm1": _expm1,
    "is_finite": lambda x: abs(x) < np.inf,
    "log1p": _log1p,
    "logistic": lambda x: 1 / (1 + jnp.exp(-x)),  # onnxruntime's Sigmoid loses the lower tail
    "rsqrt": lambda x: 1 / jnp.sqrt(x),
    "square": lambda x: lax.mul(x, x),
}
DTYPES.update(dict.fromkeys(REWRITES, NUMBERS) | {"atan2": {"float32"}, "erfc": {"float32"}})
