"""The table of rules, and helpers that work around what onnxruntime's operators lack."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxwh.export.graph import Graph, Value

Rule = Callable[..., Any]  # (graph, equation, *inputs, **params) -> one value, or a list of them
RULES: dict[str, Rule] = {}
DTYPES: dict[str, set[str]] = {}  # the input and output dtypes that each primitive supports

INTEGERS = {"bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32"}
NUMBERS = INTEGERS | {"float32", "float64"}
STORABLE = NUMBERS | {"float16", "uint64"}  # onnxruntime can move these, but not compute in them


class Unsupported(Exception):
    """No rule covers this form of a primitive. The message completes "it uses ..."."""


def rule(*names: str, dtypes: set[str] = NUMBERS) -> Callable[[Rule], Rule]:
    """Register the decorated function as the conversion of some primitives.

    Args:
        names: The names of the primitives.
        dtypes: The dtypes for which the rule is exact. Any other is refused.

    Returns:
        A decorator, which returns the function unchanged.
    """

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        DTYPES.update(dict.fromkeys(names, dtypes))
        return function

    return register


def shape_of(eqn: Any, index: int | None = None) -> tuple[Any, ...]:
    """Return the shape of input `index` of the equation `eqn`, or else of its first output."""
    return (eqn.outvars[0] if index is None else eqn.invars[index]).aval.shape


def dtype_of(eqn: Any, index: int | None = None) -> np.dtype:
    """Return the dtype of input `index` of the equation `eqn`, or else of its first output."""
    return (eqn.outvars[0] if index is None else eqn.invars[index]).aval.dtype


def wide_dtype(dtype: np.dtype) -> np.dtype:
    """Return a dtype that holds every value of `dtype`, and that all of onnxruntime's operators
    accept. Many accept no booleans, narrow integers or unsigned integers."""
    return dtype if dtype.kind == "f" else np.promote_types(dtype, np.int32)


def widen(g: Graph, x: Value, dtype: np.dtype) -> Value:
    """Return `x`, a value of `dtype` in the graph `g`, converted to `wide_dtype(dtype)`."""
    return x if wide_dtype(dtype) == dtype else g.cast(x, wide_dtype(dtype))


def narrow(g: Graph, x: Value, dtype: np.dtype) -> Value:
    """Undo `widen(g, x, dtype)`. An integer that does not fit wraps around, as in JAX."""
    return x if wide_dtype(dtype) == dtype else g.cast(x, dtype)


def widened(function: Rule) -> Rule:
    """Return a rule that applies the rule `function` in `wide_dtype`, and narrows its result."""

    @functools.wraps(function)
    def wrapped(g: Graph, eqn: Any, *inputs: Value, **params: Any) -> Value:
        wide = (widen(g, x, dtype_of(eqn, index)) for index, x in enumerate(inputs))
        return narrow(g, function(g, eqn, *wide, **params), dtype_of(eqn))

    return wrapped


def where(g: Graph, condition: Value, if_true: Value, if_false: Value, dtype: np.dtype) -> Value:
    """Return `np.where(condition, if_true, if_false)` in the graph `g`, for cases of `dtype`.

    onnxruntime's Where turns -0 into +0 in its first case, so only a value that cannot be -0 goes
    there. The condition is negated by Xor, as its optimizer would remove a Not and swap the cases.
    """
    if dtype.kind != "f":
        cases = (widen(g, x, dtype) for x in (if_true, if_false))
        return narrow(g, g.op("Where", condition, *cases), dtype)
    if not may_be_zero(g, if_true, negative=True):
        return g.op("Where", condition, if_true, if_false)
    negated, one = g.op("Xor", condition, np.True_), np.ones((), dtype)
    if not may_be_zero(g, if_false, negative=True):
        return g.op("Where", negated, if_false, if_true)
    first, second = g.op("Where", negated, one, if_true), g.op("Where", condition, one, if_false)
    return g.op("Mul", first, second)


def may_be_zero(g: Graph, x: Value, negative: bool) -> bool:
    """Return whether `x` in the graph `g` may hold -0 (if `negative`) or +0 (if not)."""
    values = g.known_values(x)
    return values is None or bool(((values == 0) & (np.signbit(values) == negative)).any())


def with_ordered_zeros(g: Graph, extreme: Callable[..., Value], *inputs: Value) -> Value:
    """Return the maximum or minimum `extreme(*inputs)` of floats, with -0 less than +0 as in JAX.

    Given -0 and +0, onnxruntime may return either. `x + 1 / x` has the sign of `x` and is never
    zero, so its extreme has the sign that the result needs.
    """
    signed = extreme(*(g.op("Add", x, g.op("Reciprocal", x)) for x in inputs))
    return g.op("Mul", g.op("Abs", extreme(*inputs)), g.op("Sign", signed))
