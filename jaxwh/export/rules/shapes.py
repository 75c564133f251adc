"""Rules that move elements: reshaping, slicing, padding and indexing."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.core import max_dim

from jaxwh.export.graph import Graph, Value
from jaxwh.export.rules.registry import (
    NUMBERS,
    STORABLE,
    Unsupported,
    dtype_of,
    rule,
    shape_of,
    where,
    widened,
)


@rule("copy", "stop_gradient", "optimization_barrier", "name", dtypes=STORABLE)
@rule("jaxwh_fusion_barrier", "jaxwh_shared_kernel", dtypes=STORABLE)
def _identity(g: Graph, eqn: Any, *inputs: Value, **_: Any) -> Value:
    return list(inputs)


@rule("reshape", "squeeze", dtypes=STORABLE)
def _reshape(g: Graph, eqn: Any, x: Value, dimensions: Any = None, **_: Any) -> Value:
    if eqn.primitive.name == "reshape" and dimensions is not None:
        x = g.op("Transpose", x, perm=dimensions)
    return g.reshape(x, shape_of(eqn))


@rule("broadcast_in_dim", dtypes=STORABLE)
def _broadcast(g: Graph, eqn: Any, x: Value, broadcast_dimensions: Any, **_: Any) -> Value:
    own = dict(zip(broadcast_dimensions, shape_of(eqn, 0), strict=True))
    aligned = tuple(own.get(axis, 1) for axis in range(len(shape_of(eqn))))
    x = g.reshape(x, aligned)
    return x if aligned == shape_of(eqn) else g.op("Expand", x, g.ints(shape_of(eqn)))


@rule("transpose", dtypes=STORABLE)
def _transpose(g: Graph, eqn: Any, x: Value, permutation: Any) -> Value:
    return g.op("Transpose", x, perm=permutation)


@rule("concatenate", dtypes=STORABLE)
def _concatenate(g: Graph, eqn: Any, *parts: Value, dimension: int) -> Value:
    return g.op("Concat", *parts, axis=dimension)


@rule("stack", dtypes=STORABLE)
def _stack(g: Graph, eqn: Any, *parts: Value, axis: int) -> Value:
    return g.op("Concat", *(g.op("Unsqueeze", x, g.ints([axis])) for x in parts), axis=axis)


@rule("unstack", dtypes=STORABLE)
def _unstack(g: Graph, eqn: Any, x: Value, axis: int) -> Value:
    return [g.op("Gather", x, np.int64(index), axis=axis) for index in range(len(eqn.outvars))]


@rule("tile")
@widened
def _tile(g: Graph, eqn: Any, x: Value, reps: Any) -> Value:
    return g.op("Tile", x, g.ints(reps))


@rule("slice", dtypes=STORABLE)
def _slice(
    g: Graph, eqn: Any, x: Value, start_indices: Any, limit_indices: Any, strides: Any
) -> Value:
    axes = range(len(start_indices))
    return g.op(
        "Slice", x, *map(g.ints, (start_indices, limit_indices, axes, strides or [1] * len(axes)))
    )


@rule("split", dtypes=STORABLE)
def _split(g: Graph, eqn: Any, x: Value, sizes: Any, axis: int) -> Value:
    spans = ((sum(sizes[:index]), size) for index, size in enumerate(sizes))
    return [g.op("Slice", x, *map(g.ints, ([at], [at + size], [axis]))) for at, size in spans]


@rule("dynamic_slice")
def _dynamic_slice(g: Graph, eqn: Any, x: Value, *starts: Value, slice_sizes: Any) -> Value:
    if not starts:
        return x
    first = g.op("Concat", *(g.reshape(g.cast(at, np.int64), [1]) for at in starts), axis=0)
    most = g.ints([whole - size for whole, size in zip(shape_of(eqn, 0), slice_sizes, strict=True)])
    first = _clamped(g, first, most)
    return g.op("Slice", x, first, g.op("Add", first, g.ints(slice_sizes)))


@rule("rev", dtypes=STORABLE)
def _reverse(g: Graph, eqn: Any, x: Value, dimensions: Any) -> Value:
    back, beyond = [-1] * len(dimensions), [np.iinfo(np.int64).min] * len(dimensions)
    return g.op("Slice", x, *map(g.ints, (back, beyond, dimensions, back)))


@rule("pad")
@widened
def _pad(g: Graph, eqn: Any, x: Value, value: Value, padding_config: Any) -> Value:
    if any(interior for *_, interior in padding_config):
        raise Unsupported("JAX's pad with padding between elements")
    return padded(g, x, shape_of(eqn, 0), [each[:2] for each in padding_config], value)


@rule("iota")
def _iota(g: Graph, eqn: Any, dimension: int, **_: Any) -> Value:
    shape = shape_of(eqn)
    counted = g.op("Range", np.int64(0), g.scalar(shape[dimension]), np.int64(1))
    aligned = [size if axis == dimension else 1 for axis, size in enumerate(shape)]
    return g.op("Expand", g.reshape(g.cast(counted, dtype_of(eqn)), aligned), g.ints(shape))


@rule("dim_as_value")
def _size_as_value(g: Graph, eqn: Any, dim: Any) -> Value:
    return g.cast(g.scalar(dim), dtype_of(eqn))


@rule("gather", dtypes=NUMBERS | {"float16"})
def _gather(g: Graph, eqn: Any, x: Value, indices: Value, **params: Any) -> Value:
    """Compute a flat index for each element of the result, and gather from the flattened `x`."""
    if (mode := params["mode"].name) not in ("CLIP", "PROMISE_IN_BOUNDS", "FILL_OR_DROP"):
        raise Unsupported(f"JAX's gather in the mode {mode}")
    numbers, whole, shape = params["dimension_numbers"], shape_of(eqn, 0), shape_of(eqn)
    batch = [axis for axis in range(len(shape)) if axis not in numbers.offset_dims]
    gone = *numbers.collapsed_slice_dims, *numbers.operand_batching_dims
    # The axis of the result that runs along each axis of `x`.
    along = dict(
        zip((a for a in range(len(whole)) if a not in gone), numbers.offset_dims, strict=True)
    )
    paired = (batch[axis] for axis in numbers.start_indices_batching_dims)
    along |= dict(zip(numbers.operand_batching_dims, paired, strict=True))

    def spread(value: Value, axes: list[int]) -> Value:
        return g.reshape(value, [size if a in axes else 1 for a, size in enumerate(shape)])

    if mode == "FILL_OR_DROP" and dtype_of(eqn, 1) == np.int64:
        indices = g.cast(indices, np.int32)  # JAX does this before it checks the bounds
    flat: Value = np.int64(0)
    inside = []
    for axis, size in enumerate(whole):
        flat = g.op("Mul", flat, g.scalar(size))
        if axis in along:
            counted = g.op("Range", np.int64(0), g.scalar(shape[along[axis]]), np.int64(1))
            flat = g.op("Add", flat, spread(counted, [along[axis]]))
        if axis in numbers.start_index_map:
            column = np.int64(numbers.start_index_map.index(axis))
            asked = spread(g.op("Gather", g.cast(indices, np.int64), column, axis=-1), batch)
            start = _clamped(g, asked, g.scalar(size - params["slice_sizes"][axis]))
            flat = g.op("Add", flat, start)
            inside.append(g.op("Equal", asked, start))
    result = g.op("Gather", g.reshape(x, [math.prod(whole)]), g.op("Expand", flat, g.ints(shape)))
    if mode != "FILL_OR_DROP" or not inside:
        return result
    valid = g.op("Expand", functools.reduce(functools.partial(g.op, "And"), inside), g.ints(shape))
    fill = g.full(shape, np.array(params["fill_value"]).astype(dtype_of(eqn)))
    return where(g, valid, result, fill, dtype_of(eqn))


def _clamped(g: Graph, index: Value, highest: Value) -> Value:
    return g.op("Max", g.op("Min", index, highest), np.int64(0))


def padded(g: Graph, x: Value, shape: Sequence[Any], padding: Sequence[Any], value: Value) -> Value:
    """Pad a value of a graph, as `lax.pad` does.

    Args:
        g: The graph.
        x: The value to pad.
        shape: The shape of `x`.
        padding: For each axis, the elements to add `(before, after)`. A negative count removes.
        value: The scalar to pad with.

    Returns:
        The padded value.
    """
    if all(tuple(pair) == (0, 0) for pair in padding):
        return x
    low, high = zip(*padding, strict=True)
    x = g.op("Pad", x, g.ints([max_dim(count, 0) for count in low + high]), value)
    if all(isinstance(count, int) and count >= 0 for count in low + high):
        return x
    # Pad itself can remove elements, but not those that it adds on the other side.
    starts = [max_dim(-count, 0) for count in low]
    ends = [sum(each) for each in zip(starts, low, shape, high, strict=True)]
    return g.op("Slice", x, g.ints(starts), g.ints(ends))
