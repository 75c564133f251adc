"""JAX's primitives as ONNX operators.

A rule takes the graph, the equation, its inputs and its params, and gives its outputs.
"""

import functools
import math
import string
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxwh.export.graph import Graph, Value

RULES: dict[str, Callable[..., Any]] = {}
_SAME = "abs acos asin atan ceil cos cosh erf exp floor log neg sign sin sinh sqrt tan tanh"
_DIRECT = {name: name.capitalize() for name in _SAME.split()}
_DIRECT |= {"add": "Add", "add_any": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "pow": "Pow"}
_DIRECT |= {"max": "Max", "min": "Min", "logistic": "Sigmoid", "eq": "Equal", "lt": "Less"}
_DIRECT |= {"le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"}
_REDUCTIONS = {"sum": "Sum", "max": "Max", "min": "Min", "prod": "Prod", "or": "Max", "and": "Min"}


class Unsupported(Exception):
    """The form of a primitive that no rule covers."""


def rule(*names: str) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def _shape(eqn: Any, index: int | None = None) -> tuple[Any, ...]:
    """Of an input, or else of the first output."""
    return (eqn.outvars[0] if index is None else eqn.invars[index]).aval.shape


def _dtype(eqn: Any, index: int | None = None) -> np.dtype:
    return (eqn.outvars[0] if index is None else eqn.invars[index]).aval.dtype


@rule(*_DIRECT)
def _direct(g: Graph, eqn: Any, *inputs: Value, **_: Any) -> Value:
    return g.op(_DIRECT[eqn.primitive.name], *inputs)


@rule("copy", "copy_p", "stop_gradient", "optimization_barrier", "name")
@rule("jaxwh_fusion_barrier", "jaxwh_shared_kernel")
def _identity(g: Graph, eqn: Any, *inputs: Value, **_: Any) -> Value:
    return list(inputs)


@rule("and", "or", "xor", "not")
def _logic(g: Graph, eqn: Any, *inputs: Value) -> Value:
    return g.op("Bitwise" * (_dtype(eqn) != np.bool_) + eqn.primitive.name.capitalize(), *inputs)


@rule("ne")
def _not_equal(g: Graph, eqn: Any, a: Value, b: Value) -> Value:
    return g.op("Not", g.op("Equal", a, b))


@rule("rem")
def _remainder(g: Graph, eqn: Any, a: Value, b: Value) -> Value:
    return g.op("Mod", a, b, fmod=1)


@rule("round")
def _round(g: Graph, eqn: Any, x: Value, rounding_method: Any) -> Value:
    if rounding_method.name == "TO_NEAREST_EVEN":
        return g.op("Round", x)
    halved_up = g.op("Floor", g.op("Add", g.op("Abs", x), np.array(0.5, _dtype(eqn))))
    return g.op("Mul", g.op("Sign", x), halved_up)


@rule("integer_pow")
def _integer_power(g: Graph, eqn: Any, x: Value, y: int) -> Value:
    if 0 < y <= 4:
        return functools.reduce(functools.partial(g.op, "Mul"), [x] * y)
    return g.op("Pow", x, np.array(y, _dtype(eqn)))


@rule("convert_element_type")
def _convert(g: Graph, eqn: Any, x: Value, **_: Any) -> Value:
    return x if _dtype(eqn) == _dtype(eqn, 0) else g.cast(x, _dtype(eqn))


@rule("select_n")
def _select(g: Graph, eqn: Any, which: Value, *cases: Value) -> Value:
    # onnxruntime's Where takes no booleans and few narrow integers.
    narrow = _dtype(eqn).itemsize < 4 and _dtype(eqn).kind != "f"
    result, *others = (g.cast(x, np.int32) if narrow else x for x in cases)
    for index, case in enumerate(others, 1):
        is_flag = _dtype(eqn, 0) == np.bool_
        chosen = which if is_flag else g.op("Equal", which, np.array(index, _dtype(eqn, 0)))
        result = g.op("Where", chosen, case, result)
    return g.cast(result, _dtype(eqn)) if narrow else result


# Shapes.


@rule("reshape", "squeeze")
def _reshape(g: Graph, eqn: Any, x: Value, dimensions: Any = None, **_: Any) -> Value:
    if eqn.primitive.name == "reshape" and dimensions is not None:
        x = g.op("Transpose", x, perm=dimensions)
    return g.reshape(x, _shape(eqn))


@rule("broadcast_in_dim")
def _broadcast(g: Graph, eqn: Any, x: Value, broadcast_dimensions: Any, **_: Any) -> Value:
    own = dict(zip(broadcast_dimensions, _shape(eqn, 0), strict=True))
    aligned = tuple(own.get(axis, 1) for axis in range(len(_shape(eqn))))
    x = g.reshape(x, aligned)
    return x if aligned == _shape(eqn) else g.op("Expand", x, g.ints(_shape(eqn)))


@rule("transpose")
def _transpose(g: Graph, eqn: Any, x: Value, permutation: Any) -> Value:
    return g.op("Transpose", x, perm=permutation)


@rule("concatenate")
def _concatenate(g: Graph, eqn: Any, *parts: Value, dimension: int) -> Value:
    return g.op("Concat", *parts, axis=dimension)


@rule("stack")
def _stack(g: Graph, eqn: Any, *parts: Value, axis: int) -> Value:
    return g.op("Concat", *(g.op("Unsqueeze", x, g.ints([axis])) for x in parts), axis=axis)


@rule("unstack")
def _unstack(g: Graph, eqn: Any, x: Value, axis: int) -> Value:
    return [g.op("Gather", x, np.int64(index), axis=axis) for index in range(len(eqn.outvars))]


@rule("tile")
def _tile(g: Graph, eqn: Any, x: Value, reps: Any) -> Value:
    return g.op("Tile", x, g.ints(reps))


@rule("slice")
def _slice(
    g: Graph, eqn: Any, x: Value, start_indices: Any, limit_indices: Any, strides: Any
) -> Value:
    axes = range(len(start_indices))
    return g.op(
        "Slice", x, *map(g.ints, (start_indices, limit_indices, axes, strides or [1] * len(axes)))
    )


@rule("split")
def _split(g: Graph, eqn: Any, x: Value, sizes: Any, axis: int) -> Value:
    spans = ((sum(sizes[:index]), size) for index, size in enumerate(sizes))
    return [g.op("Slice", x, *map(g.ints, ([at], [at + size], [axis]))) for at, size in spans]


@rule("dynamic_slice")
def _dynamic_slice(g: Graph, eqn: Any, x: Value, *starts: Value, slice_sizes: Any) -> Value:
    first = g.op("Concat", *(g.reshape(g.cast(at, np.int64), [1]) for at in starts), axis=0)
    most = g.ints([whole - size for whole, size in zip(_shape(eqn, 0), slice_sizes, strict=True)])
    first = g.op("Max", g.op("Min", first, most), np.int64(0))
    return g.op("Slice", x, first, g.op("Add", first, g.ints(slice_sizes)))


@rule("rev")
def _reverse(g: Graph, eqn: Any, x: Value, dimensions: Any) -> Value:
    back, beyond = [-1] * len(dimensions), [np.iinfo(np.int64).min] * len(dimensions)
    return g.op("Slice", x, *map(g.ints, (back, beyond, dimensions, back)))


@rule("pad")
def _pad(g: Graph, eqn: Any, x: Value, value: Value, padding_config: Any) -> Value:
    low, high, interior = zip(*padding_config, strict=True)
    if any(interior):
        raise Unsupported("padding between elements")
    return g.op("Pad", x, g.ints(low + high), value)


@rule("iota")
def _iota(g: Graph, eqn: Any, dimension: int, **_: Any) -> Value:
    shape = _shape(eqn)
    counted = g.op("Range", np.int64(0), g.reshape(g.ints([shape[dimension]]), []), np.int64(1))
    aligned = [size if axis == dimension else 1 for axis, size in enumerate(shape)]
    return g.op("Expand", g.reshape(g.cast(counted, _dtype(eqn)), aligned), g.ints(shape))


@rule("dim_as_value")
def _size_as_value(g: Graph, eqn: Any, dim: Any) -> Value:
    return g.cast(g.reshape(g.ints([dim]), []), _dtype(eqn))


@rule("gather")
def _gather(
    g: Graph, eqn: Any, x: Value, indices: Value, dimension_numbers: Any, slice_sizes: Any, **_: Any
) -> Value:
    """By one flat index for each element of the result. Indices out of range are clipped."""
    numbers, whole, shape = dimension_numbers, _shape(eqn, 0), _shape(eqn)
    batch = [axis for axis in range(len(shape)) if axis not in numbers.offset_dims]
    gone = *numbers.collapsed_slice_dims, *numbers.operand_batching_dims
    # The axis of the result that runs along each axis of `x`.
    along = dict(
        zip((a for a in range(len(whole)) if a not in gone), numbers.offset_dims, strict=True)
    )
    paired = (batch[axis] for axis in numbers.start_indices_batching_dims)
    along |= dict(zip(numbers.operand_batching_dims, paired, strict=True))

    def scalar(size: Any) -> Value:
        return g.reshape(g.ints([size]), [])

    def spread(value: Value, axes: list[int]) -> Value:
        return g.reshape(value, [size if a in axes else 1 for a, size in enumerate(shape)])

    flat: Value = np.int64(0)
    for axis, size in enumerate(whole):
        flat = g.op("Mul", flat, scalar(size))
        if axis in along:
            counted = g.op("Range", np.int64(0), scalar(shape[along[axis]]), np.int64(1))
            flat = g.op("Add", flat, spread(counted, [along[axis]]))
        if axis in numbers.start_index_map:
            column = np.int64(numbers.start_index_map.index(axis))
            start = g.op("Gather", g.cast(indices, np.int64), column, axis=-1)
            start = g.op("Max", g.op("Min", start, scalar(size - slice_sizes[axis])), np.int64(0))
            flat = g.op("Add", flat, spread(start, batch))
    return g.op("Gather", g.reshape(x, [math.prod(whole)]), g.op("Expand", flat, g.ints(shape)))


# Reductions and products.


@rule(*(f"reduce_{name}" for name in _REDUCTIONS))
def _reduce(g: Graph, eqn: Any, x: Value, axes: Any, **_: Any) -> Value:
    kind, flags = _REDUCTIONS[eqn.primitive.name.removeprefix("reduce_")], _dtype(eqn) == np.bool_
    if eqn.primitive.name in ("reduce_or", "reduce_and") and not flags:
        raise Unsupported("a bitwise reduction")
    x = g.cast(x, np.int32) if flags else x
    x = g.op(f"Reduce{kind}", x, g.ints(axes), keepdims=0, noop_with_empty_axes=1)
    return g.cast(x, bool) if flags else x


@rule("argmax", "argmin")
def _arg_extreme(g: Graph, eqn: Any, x: Value, axes: Any, index_dtype: Any) -> Value:
    x = g.cast(x, np.int32) if _dtype(eqn, 0) == np.bool_ else x
    kind = "ArgMax" if eqn.primitive.name == "argmax" else "ArgMin"
    return g.cast(g.op(kind, x, axis=axes[0], keepdims=0), index_dtype)


@rule("cumsum")
def _cumulative_sum(g: Graph, eqn: Any, x: Value, axis: int, reverse: bool) -> Value:
    return g.op("CumSum", x, np.int64(axis), reverse=int(reverse))


@rule("dot_general")
def _dot(g: Graph, eqn: Any, a: Value, b: Value, dimension_numbers: Any, **_: Any) -> Value:
    (inner_a, inner_b), (batch_a, batch_b) = dimension_numbers
    rank_a, rank_b = len(_shape(eqn, 0)), len(_shape(eqn, 1))
    a, b = (
        x if _dtype(eqn, i) == _dtype(eqn) else g.cast(x, _dtype(eqn)) for i, x in enumerate((a, b))
    )
    if (tuple(inner_a), tuple(inner_b)) == ((rank_a - 1,), (0,)) and rank_b <= 2 and not batch_a:
        return g.op("MatMul", a, b)
    left, right = (
        list(string.ascii_lowercase[:rank_a]),
        list(string.ascii_lowercase[rank_a:][:rank_b]),
    )
    for i, j in zip((*inner_a, *batch_a), (*inner_b, *batch_b), strict=True):
        right[j] = left[i]
    result = [left[i] for i in batch_a] + [x for x in left + right if (x in left) != (x in right)]
    return g.op("Einsum", a, b, equation=f"{''.join(left)},{''.join(right)}->{''.join(result)}")


@rule("conv_general_dilated")
def _convolve(g: Graph, eqn: Any, x: Value, kernel: Value, **params: Any) -> Value:
    if set(params["lhs_dilation"]) != {1} or params["batch_group_count"] != 1:
        raise Unsupported("a transposed convolution")
    of_x, of_kernel, of_result = params["dimension_numbers"]
    low, high = zip(*params["padding"], strict=True)
    result = g.op(
        "Conv",
        g.op("Transpose", x, perm=of_x),
        g.op("Transpose", kernel, perm=of_kernel),
        strides=params["window_strides"],
        pads=low + high,
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
    )
    return g.op("Transpose", result, perm=np.argsort(of_result).tolist())


@rule("reduce_window_max", "reduce_window_min", "reduce_window_sum")
def _pool(g: Graph, eqn: Any, x: Value, **params: Any) -> Value:
    """An axis at a time, from a strided slice for each place in the window."""
    kind = eqn.primitive.name.removeprefix("reduce_window_").capitalize()
    if set(params["base_dilation"]) != {1}:
        raise Unsupported("pooling of a dilated input")
    low, high = zip(*params["padding"], strict=True)
    neutral = {"Max": -np.inf, "Min": np.inf, "Sum": 0}[kind]
    x = g.op("Pad", x, g.ints(low + high), np.array(neutral, _dtype(eqn)))
    names = "window_dimensions", "window_strides", "window_dilation"
    each = zip(*(params[name] for name in names), _shape(eqn), strict=True)
    for axis, (window, stride, dilation, size) in enumerate(each):
        spans = [
            ([at], [at + (size - 1) * stride + 1]) for at in range(0, window * dilation, dilation)
        ]
        x = g.op(
            kind, *(g.op("Slice", x, *map(g.ints, (*span, [axis], [stride]))) for span in spans)
        )
    return x
