"""Rules that combine elements: reductions, products, convolutions and pooling."""

import functools
import string
from typing import Any

import numpy as np

from jaxwh.export.graph import Graph, Value
from jaxwh.export.rules.registry import (
    Unsupported,
    dtype_of,
    narrow,
    rule,
    shape_of,
    where,
    wide_dtype,
    widen,
    widened,
    with_ordered_zeros,
)
from jaxwh.export.rules.shapes import padded

_KINDS = {"sum": "Sum", "prod": "Prod", "max": "Max", "min": "Min", "or": "Max", "and": "Min"}


def _neutral(kind: str, dtype: np.dtype) -> np.ndarray:
    """The result of reducing no elements of `dtype`, in its wide dtype."""
    lowest, highest = (-np.inf, np.inf) if dtype.kind == "f" else (0, 1)
    if dtype.kind in "iu":
        lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array({"Sum": 0, "Prod": 1, "Max": lowest, "Min": highest}[kind], wide_dtype(dtype))


def _reduced(g: Graph, kind: str, axes: Any, x: Value) -> Value:
    return g.op(f"Reduce{kind}", x, g.ints(axes), keepdims=0)


def _has_no_nan(g: Graph, axes: Any, x: Value) -> Value:
    total = _reduced(g, "Sum", axes, g.op("Abs", x))  # NaN if and only if an element is NaN
    return g.op("Equal", total, total)


@rule("reduce_or", "reduce_and", dtypes={"bool"})
@rule("reduce_prod", dtypes={"float32", "float64"})  # onnxruntime's integer products saturate
@rule("reduce_sum", "reduce_max", "reduce_min")
@widened
def _reduce(g: Graph, eqn: Any, x: Value, axes: Any, **_: Any) -> Value:
    kind, dtype = _KINDS[eqn.primitive.name.removeprefix("reduce_")], dtype_of(eqn)
    if not axes:
        return x
    if 0 in shape_of(eqn, 0):
        return g.full(shape_of(eqn), _neutral(kind, dtype))
    if dtype.kind == "f" and kind in ("Max", "Min"):  # onnxruntime may skip a NaN
        extreme = with_ordered_zeros(g, functools.partial(_reduced, g, kind, axes), x)
        return where(g, _has_no_nan(g, axes, x), extreme, np.array(np.nan, dtype), dtype)
    if dtype.kind != "f" and kind == "Sum":  # ReduceSum saturates, but JAX's sum wraps around
        for axis in sorted(axes, reverse=True):
            x = g.op("Gather", g.op("CumSum", x, np.int64(axis)), np.int64(-1), axis=axis)
        return x
    return _reduced(g, kind, axes, x)


@rule("argmax", "argmin")
def _arg_extreme(g: Graph, eqn: Any, x: Value, axes: Any, index_dtype: Any) -> Value:
    kind = "ArgMax" if eqn.primitive.name == "argmax" else "ArgMin"
    index = g.op(kind, widen(g, x, dtype_of(eqn, 0)), axis=axes[0], keepdims=0)
    if dtype_of(eqn, 0).kind == "f":  # JAX gives the first NaN, if there is one
        first_nan = g.op("ArgMin", g.cast(g.op("Equal", x, x), np.int32), axis=axes[0], keepdims=0)
        index = g.op("Where", _has_no_nan(g, axes, x), index, first_nan)
    return g.cast(index, index_dtype)


@rule("cumsum")
@widened
def _cumulative_sum(g: Graph, eqn: Any, x: Value, axis: int, reverse: bool) -> Value:
    return g.op("CumSum", x, np.int64(axis), reverse=int(reverse))


@rule("dot_general")
def _dot(g: Graph, eqn: Any, *inputs: Value, **params: Any) -> Value:
    dtype, sources = dtype_of(eqn), (dtype_of(eqn, 0), dtype_of(eqn, 1))
    if not isinstance(params["precision"], tuple | None):
        raise Unsupported(f"JAX's dot_general with the algorithm {params['precision']}")
    if any(source.kind == "f" and not np.can_cast(source, dtype) for source in sources):
        raise Unsupported(f"JAX's dot_general from {sources[0]} and {sources[1]} to {dtype}")
    if 0 in (*shape_of(eqn, 0), *shape_of(eqn, 1)):
        return g.full(shape_of(eqn), np.zeros((), dtype))
    a, b = (
        widen(g, x if source == dtype else g.cast(x, dtype), dtype)
        for x, source in zip(inputs, sources, strict=True)
    )
    return narrow(g, _contract(g, eqn, a, b), dtype)


def _contract(g: Graph, eqn: Any, a: Value, b: Value) -> Value:
    (inner_a, inner_b), (batch_a, batch_b) = eqn.params["dimension_numbers"]
    rank_a, rank_b = len(shape_of(eqn, 0)), len(shape_of(eqn, 1))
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


@rule("conv_general_dilated", dtypes={"float32"})
def _convolve(g: Graph, eqn: Any, x: Value, kernel: Value, **params: Any) -> Value:
    if set(params["lhs_dilation"]) != {1} or params["batch_group_count"] != 1:
        raise Unsupported("JAX's conv_general_dilated with a dilated input or batch groups")
    if 0 in (*shape_of(eqn, 0), *shape_of(eqn, 1)):
        raise Unsupported("JAX's conv_general_dilated on an empty array")
    of_x, of_kernel, of_result = params["dimension_numbers"]
    x, padding = g.op("Transpose", x, perm=of_x), params["padding"]
    if np.min(padding) < 0:  # Conv does not accept negative padding
        shape = [shape_of(eqn, 0)[axis] for axis in of_x]
        x = padded(g, x, shape, [(0, 0), (0, 0), *padding], np.float32(0))
        padding = [(0, 0)] * len(padding)
    low, high = zip(*padding, strict=True)
    result = g.op(
        "Conv",
        x,
        g.op("Transpose", kernel, perm=of_kernel),
        strides=params["window_strides"],
        pads=low + high,
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
    )
    return g.op("Transpose", result, perm=np.argsort(of_result).tolist())


@rule("reduce_window_max", "reduce_window_min", "reduce_window_sum")
@widened
def _pool(g: Graph, eqn: Any, x: Value, **params: Any) -> Value:
    kind = _KINDS[eqn.primitive.name.removeprefix("reduce_window_")]
    if set(params["base_dilation"]) - {1}:
        raise Unsupported(f"JAX's {eqn.primitive.name} with a dilated input")
    combine = functools.partial(g.op, "Add" if kind == "Sum" else kind)
    names = "window_dimensions", "window_strides", "window_dilation"

    def pooled(x: Value) -> Value:
        """Pool one axis at a time, by combining a strided slice for each offset in the window."""
        each = zip(*(params[name] for name in names), shape_of(eqn), strict=True)
        for axis, (window, stride, dilation, size) in enumerate(each):
            starts = range(0, window * dilation, dilation)
            spans = (([at], [at + (size - 1) * stride + 1], [axis], [stride]) for at in starts)
            x = functools.reduce(combine, (g.op("Slice", x, *map(g.ints, span)) for span in spans))
        return x

    x = padded(g, x, shape_of(eqn, 0), params["padding"], _neutral(kind, dtype_of(eqn)))
    has_signed_zeros = dtype_of(eqn).kind == "f" and kind != "Sum"
    return with_ordered_zeros(g, pooled, x) if has_signed_zeros else pooled(x)
