"""The six kinds of space. They subclass gymnax's, which trainers test with `isinstance`.

`sample` and `contains` can be jitted and vmapped, and `contains` accepts any value. Spaces are
compared and hashed by value, so a space can be a static argument of a jitted function.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer

from jaxwh.core.errors import check_count
from jaxwh.core.gymnax_base import gymnax_spaces
from jaxwh.core.reprs import brief

Space: TypeAlias = gymnax_spaces.Space


class _ByValue:
    """Compares spaces by value. A space with a traced bound is equal only to itself."""

    def __eq__(self, other: object) -> bool:
        if self is other or type(self) is not type(other):
            return self is other
        ours, theirs = jax.tree.leaves(vars(self)), jax.tree.leaves(vars(other))
        structures = {jax.tree.structure(vars(space)) for space in (self, other)}
        if len(structures) > 1 or any(isinstance(x, Tracer) for x in ours + theirs):
            return False
        return all(
            np.array_equal(a, b) if hasattr(a, "size") or hasattr(b, "size") else a == b
            for a, b in zip(ours, theirs, strict=True)
        )

    def __hash__(self) -> int:
        return hash(type(self))


class Discrete(_ByValue, gymnax_spaces.Discrete):
    """The integers from 0 to `n` - 1, as scalars.

    Args:
        num_categories: the number of values, which is stored as `n`.
        dtype: the integer dtype of samples.
    """

    def __repr__(self) -> str:
        return f"Discrete({self.n})"

    def contains(self, x: Any) -> Array:
        """Return a scalar bool: whether `x` is an integer scalar within range."""
        return _counts_below(x, (), self.n)


class MultiDiscrete(_ByValue, Space):
    """int32 arrays in which each entry is one of several discrete choices.

    Args:
        nvec: the number of choices for each entry, which runs from 0 to that number minus 1. The
            arrays have the shape of `nvec`.
    """

    def __init__(self, nvec: Any) -> None:
        counts = np.asarray(nvec)
        check_count("the length of nvec", counts.size if counts.ndim else 0)
        for count in counts.ravel().tolist():
            check_count("each of nvec", count)
        self.nvec, self.shape, self.dtype = counts.astype(np.int32), counts.shape, jnp.int32

    def __repr__(self) -> str:
        return f"MultiDiscrete({self.nvec.tolist()})"

    def sample(self, key: Array) -> Array:
        """Return a uniformly random int32 array of the space's shape, given a random `key`."""
        return jax.random.randint(key, self.shape, 0, self.nvec, self.dtype)

    def contains(self, x: Any) -> Array:
        """Return a scalar bool: whether `x` is an integer array of this shape and within range."""
        return _counts_below(x, self.shape, self.nvec)


class MultiBinary(_ByValue, Space):
    """int8 arrays of zeros and ones.

    Args:
        n: the length of the arrays, or their shape.
    """

    def __init__(self, n: int | Sequence[int]) -> None:
        self.n, self.shape, self.dtype = n, tuple(np.atleast_1d(n).tolist()), jnp.int8
        for length in self.shape:
            check_count("the length of a MultiBinary", length)

    def __repr__(self) -> str:
        return f"MultiBinary({self.n})"

    def sample(self, key: Array) -> Array:
        """Return a uniformly random int8 array of the space's shape, given a random `key`."""
        return jax.random.bernoulli(key, shape=self.shape).astype(self.dtype)

    def contains(self, x: Any) -> Array:
        """Return a scalar bool: whether `x` has this shape and holds only integer or bool 0/1."""
        x = _numbers(x, self.shape, jnp.integer, jnp.bool_)
        return jnp.asarray(False if x is None else ((x == 0) | (x == 1)).all())


class Box(_ByValue, gymnax_spaces.Box):
    """Arrays of one shape whose entries lie between inclusive bounds.

    Args:
        low: the lower bound, as a scalar or an array that broadcasts to `shape`. It may be -inf for
            a float dtype.
        high: the upper bound, likewise. It may be inf for a float dtype.
        shape: the shape of the arrays.
        dtype: their dtype, float32 by default.
    """

    def __repr__(self) -> str:
        return f"Box({brief(self.low)}, {brief(self.high)}, {self.shape}, {np.dtype(self.dtype)})"

    def sample(self, key: Array) -> Array:
        """Return a random array of the space's shape and dtype, given a random `key`.

        An entry is uniform if it has two finite bounds, a shifted exponential if it has one, and
        standard normal if it has none.
        """
        if not jnp.issubdtype(self.dtype, jnp.floating):
            low, high = jnp.asarray(self.low, jnp.float32), jnp.asarray(self.high, jnp.float32)
            draw = jax.random.uniform(key, self.shape, jnp.float32, low, high + 1)
            return jnp.minimum(jnp.floor(draw), high).astype(self.dtype)
        low, high = jnp.asarray(self.low, self.dtype), jnp.asarray(self.high, self.dtype)
        unit = jax.random.uniform(key, self.shape, self.dtype)
        tail = -jnp.log1p(-unit)
        between = jnp.clip(low * (1 - unit) + high * unit, low, high)
        free = jax.random.normal(key, self.shape, self.dtype)
        return jnp.where(
            jnp.isfinite(low),
            jnp.where(jnp.isfinite(high), between, low + tail),
            jnp.where(jnp.isfinite(high), high - tail, free),
        )

    def contains(self, x: Any) -> Array:
        """Return a scalar bool: whether `x` has this shape and lies within the bounds.

        An integer Box contains no float arrays.
        """
        floats = [jnp.floating] if jnp.issubdtype(self.dtype, jnp.floating) else []
        x = _numbers(x, self.shape, jnp.integer, jnp.bool_, *floats)
        if x is None:
            return jnp.asarray(False)
        if floats:
            x = jnp.asarray(x, jnp.result_type(float))
            return jnp.all((x >= self.low) & (x <= self.high))
        cast = x.astype(jax.dtypes.canonicalize_dtype(self.dtype))
        intact = (cast.astype(x.dtype) == x) & ((cast < 0) == (x < 0))
        return jnp.all(intact & (cast >= self.low) & (cast <= self.high))


class Tuple(_ByValue, gymnax_spaces.Tuple):
    """Tuples whose entries each belong to a subspace.

    Args:
        spaces: a sequence of the subspaces.
    """

    def __repr__(self) -> str:
        return f"Tuple({list(self.spaces)})"

    def contains(self, x: Any) -> Array:
        """Return a scalar bool: whether `x` is a tuple or list with one value for each subspace."""
        if not isinstance(x, tuple | list) or len(x) != len(self.spaces):
            return jnp.asarray(False)
        return jnp.asarray([a.contains(b) for a, b in zip(self.spaces, x, strict=True)]).all()


class Dict(_ByValue, gymnax_spaces.Dict):
    """Plain dicts whose values each belong to a subspace.

    Args:
        spaces: the subspaces by key.
    """

    def __repr__(self) -> str:
        return f"Dict({self.spaces})"

    def sample(self, key: Array) -> dict[str, Any]:
        """Return a dict with a sample of each subspace, given a random `key`."""
        return dict(super().sample(key))

    def contains(self, x: Any) -> Array:
        """Return a scalar bool: whether `x` has exactly these keys, each within its subspace."""
        if not isinstance(x, Mapping) or x.keys() != self.spaces.keys():
            return jnp.asarray(False)
        return jnp.asarray(super().contains(x))


def _counts_below(x: Any, shape: tuple[int, ...], counts: Any) -> Array:
    x = _numbers(x, shape, jnp.integer)
    if x is None:
        return jnp.asarray(False)
    # Compare as int32, since a count may not fit in a narrower dtype. A value of a wider dtype must
    # be unchanged by the cast.
    index = x.astype(jnp.int32)
    return jnp.all((index.astype(x.dtype) == x) & (index >= 0) & (index < counts))


def _numbers(x: Any, shape: Sequence[int], *kinds: Any) -> Any:
    """Return `x` as an array if it has this shape and one of these kinds of dtype, or else None.

    A host value stays in NumPy, because JAX would wrap the int64 2**32 round to 0.
    """
    on_device = any(isinstance(leaf, Array) for leaf in jax.tree.leaves(x))
    try:
        x = jnp.asarray(x) if on_device else np.asarray(x)
    except (TypeError, ValueError):
        return None
    fits = x.shape == tuple(shape) and any(jnp.issubdtype(x.dtype, kind) for kind in kinds)
    return x if fits else None
