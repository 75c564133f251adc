"""Rules for arithmetic, comparisons and conversions."""

import functools
from typing import Any

import numpy as np

from jaxwh.export.graph import Graph, Value
from jaxwh.export.rules.registry import (
    NUMBERS,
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

_ARITHMETIC = {"add": "Add", "add_any": "Add", "sub": "Sub", "mul": "Mul", "neg": "Neg"}
_COMPARISONS = {"eq": "Equal", "ne": "Equal", "lt": "Less", "le": "LessOrEqual"}
_COMPARISONS |= {"gt": "Greater", "ge": "GreaterOrEqual"}


@rule("acos", "asin", "atan", "cos", "cosh", "erf", "sin", "sinh", "tan", dtypes={"float32"})
@rule("abs", "ceil", "exp", "floor", "log", "sqrt", "tanh")
@widened
def _same_name(g: Graph, eqn: Any, x: Value, **_: Any) -> Value:
    return g.op(eqn.primitive.name.capitalize(), x)


@rule(*_ARITHMETIC)
def _arithmetic(g: Graph, eqn: Any, *inputs: Value, **_: Any) -> Value:
    dtype = dtype_of(eqn)
    if dtype_of(eqn, 0) != dtype:
        raise Unsupported(f"JAX's {eqn.primitive.name} from {dtype_of(eqn, 0)} to {dtype}")
    result = g.op(_ARITHMETIC[eqn.primitive.name], *(widen(g, x, dtype) for x in inputs))
    return narrow(g, result, dtype)


@rule(*_COMPARISONS)
def _compare(g: Graph, eqn: Any, *inputs: Value) -> Value:
    name = eqn.primitive.name
    result = g.op(_COMPARISONS[name], *(widen(g, x, dtype_of(eqn, 0)) for x in inputs))
    return g.op("Not", result) if name == "ne" else result


@rule("and", "or", "xor", "not")
def _logic(g: Graph, eqn: Any, *inputs: Value) -> Value:
    prefix = "" if dtype_of(eqn) == np.bool_ else "Bitwise"
    return g.op(prefix + eqn.primitive.name.capitalize(), *inputs)


@rule("max", "min")
@widened
def _extreme(g: Graph, eqn: Any, *inputs: Value) -> Value:
    is_max = eqn.primitive.name == "max"
    extreme = functools.partial(g.op, "Max" if is_max else "Min")
    if dtype_of(eqn).kind != "f":
        return extreme(*inputs)
    for values in map(g.known_values, inputs):  # shortcuts for a clip and a ReLU
        if values is not None and (values != 0).all():
            return extreme(*inputs)
        if values is not None and is_max and not np.signbit(values).any():
            return g.op("Abs", extreme(*inputs))
    return with_ordered_zeros(g, extreme, *inputs)


@rule("sign")
@widened
def _sign(g: Graph, eqn: Any, x: Value) -> Value:
    nonzero = g.op("Greater", g.op("Abs", x), np.zeros((), wide_dtype(dtype_of(eqn))))
    is_float = dtype_of(eqn).kind == "f"  # JAX's sign returns NaN and -0 unchanged
    return g.op("Where", nonzero, g.op("Sign", x), x) if is_float else g.op("Sign", x)


@rule("div", "rem")
@widened
def _divide(g: Graph, eqn: Any, a: Value, b: Value) -> Value:
    is_div = eqn.primitive.name == "div"
    if dtype_of(eqn).kind == "f":
        return g.op("Div", a, b) if is_div else g.op("Mod", a, b, fmod=1)
    # A CPU traps on x / 0 and on INT_MIN / -1, for which JAX gives -1 and INT_MIN.
    zero, one, minus_one = (np.array(x, wide_dtype(dtype_of(eqn))) for x in (0, 1, -1))
    by_zero, by_minus_one = g.op("Equal", b, zero), g.op("Equal", b, minus_one)
    quotient = g.op("Div", a, g.op("Where", g.op("Or", by_zero, by_minus_one), one, b))
    quotient = g.op("Where", by_zero, minus_one, quotient)
    quotient = g.op("Where", by_minus_one, g.op("Neg", a), quotient)
    return quotient if is_div else g.op("Sub", a, g.op("Mul", quotient, b))


@rule("round")
def _round(g: Graph, eqn: Any, x: Value, rounding_method: Any) -> Value:
    to_even, half = g.op("Round", x), np.array(0.5, dtype_of(eqn))
    if rounding_method.name == "TO_NEAREST_EVEN":
        return to_even
    # The two methods differ only at an exact half. Adding 0.5 to any other number could round.
    is_half = g.op("Equal", g.op("Abs", g.op("Sub", x, to_even)), half)
    return g.op("Where", is_half, g.op("Add", x, g.op("Mul", g.op("Sign", x), half)), to_even)


@rule("pow")
def _power(g: Graph, eqn: Any, x: Value, y: Value) -> Value:
    return g.op("Pow", x, y if dtype_of(eqn, 1) == dtype_of(eqn) else g.cast(y, dtype_of(eqn)))


@rule("integer_pow")
@widened
def _integer_power(g: Graph, eqn: Any, x: Value, y: int) -> Value:
    """Use repeated squaring, as JAX does, so that the result overflows in the same way."""
    if y == 0:
        return g.full(shape_of(eqn), np.ones((), wide_dtype(dtype_of(eqn))))
    factors = []
    for bit in range(abs(y).bit_length()):
        factors += [x] * (abs(y) >> bit & 1)
        x = g.op("Mul", x, x)
    product = functools.reduce(functools.partial(g.op, "Mul"), factors)
    return product if y > 0 else g.op("Reciprocal", product)


@rule("convert_element_type", dtypes=NUMBERS | {"float16"})
def _convert(g: Graph, eqn: Any, x: Value, **_: Any) -> Value:
    source, target = dtype_of(eqn, 0), dtype_of(eqn)
    if source == target:
        return x
    if target == np.float16:  # onnxruntime may skip this rounding
        raise Unsupported("JAX's convert_element_type to float16")
    if source.kind != "f" or target.kind not in "iu":
        return g.cast(x, target)
    # JAX saturates and turns NaN into 0, where the result of ONNX's Cast is undefined.
    if source == np.float16:
        x, source = g.cast(x, np.float32), np.dtype(np.float32)
    limits, wide = np.iinfo(target), wide_dtype(target)
    result = g.cast(x, wide)
    for kind, limit in (("LessOrEqual", limits.min), ("GreaterOrEqual", limits.max)):
        beyond = g.op(kind, x, np.array(limit, source))
        result = g.op("Where", beyond, np.array(limit, wide), result)
    return narrow(g, g.op("Where", g.op("Equal", x, x), result, np.zeros((), wide)), target)


@rule("select_n")
def _select(g: Graph, eqn: Any, which: Value, result: Value, *others: Value) -> Value:
    kind = dtype_of(eqn, 0)
    for index, case in enumerate(others, 1):
        chosen = which
        if kind != np.bool_:  # an index out of range takes the nearest case
            bound = np.array(index, wide_dtype(kind))
            chosen = g.op("GreaterOrEqual", widen(g, which, kind), bound)
        result = where(g, chosen, case, result, dtype_of(eqn))
    return result
