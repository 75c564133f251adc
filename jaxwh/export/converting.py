"""Trace a JAX function, and write what it computes into an ONNX graph.

jax2onnx does this too, but it needs an older Orbax than jaxwh does.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Literal
from jax.interpreters.partial_eval import dce_jaxpr

from jaxwh.core.errors import InputError
from jaxwh.export.graph import Graph, Value
from jaxwh.export.rules import DTYPES, RULES, Unsupported
from jaxwh.export.rules.rewrites import REWRITES

_MAX_UNROLL = 256  # steps of a scan
_MAX_GROWTH = 4096  # elements that folding a constant may add to the file
_CALLS = {"jit", "pjit", "closed_call", "core_call", "checkpoint", "remat", "remat2"}
_CALLS |= {"custom_jvp_call", "custom_vjp_call", "custom_vmap_call"}


def convert(function: Callable[[Any], Any], inputs: Mapping[str, Any]) -> Graph:
    """Convert a JAX function to an ONNX graph.

    Args:
        function: Takes a dict of arrays, and returns a dict of arrays.
        inputs: The `ShapeDtypeStruct` of each input, by name. Sizes may be symbolic.

    Returns:
        A graph whose inputs and outputs have the names in the two dicts.

    Raises:
        InputError: If the function uses a primitive or a dtype that cannot be converted exactly.
            The message names it.
    """
    graph, names = Graph(), list[str]()

    def flat(*arrays: Array) -> list[Array]:
        outputs = function(dict(zip(inputs, arrays, strict=True)))
        names.extend(outputs)
        return list(outputs.values())

    traced = jax.make_jaxpr(flat)(*inputs.values())
    try:
        values = _call(graph, traced, [graph.add_input(name, x) for name, x in inputs.items()])
    except Unsupported as error:
        raise InputError(f"this policy cannot be exported: it uses {error}") from None
    for name, value, like in zip(names, values, traced.out_avals, strict=True):
        graph.add_output(name, value, like)
    return graph


def _call(graph: Graph, traced: Any, inputs: Sequence[Value]) -> list[Value]:
    jaxpr, constants = getattr(traced, "jaxpr", traced), getattr(traced, "consts", ())
    jaxpr, _ = dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars), instantiate=True)
    known = dict(zip(jaxpr.constvars, map(_constant, constants), strict=True))
    known |= dict(zip(jaxpr.invars, inputs, strict=True))

    def read(atom: Any) -> Value:
        dtype = atom.aval.dtype
        return np.asarray(atom.val, dtype) if isinstance(atom, Literal) else known[atom]

    for eqn in jaxpr.eqns:
        results = _equation(graph, eqn, [read(atom) for atom in eqn.invars])
        known.update(
            zip(eqn.outvars, results if isinstance(results, list) else [results], strict=True)
        )
    return [read(atom) for atom in jaxpr.outvars]


def _constant(value: Any) -> Any:
    """Convert to NumPy, except a random key, which only a policy that samples would use."""
    is_key = jax.dtypes.issubdtype(jnp.result_type(value), jax.dtypes.prng_key)
    return value if is_key else np.asarray(value, jnp.result_type(value))


def _equation(graph: Graph, eqn: Any, inputs: list[Value]) -> Any:
    name, params = eqn.primitive.name, eqn.params
    if name == "random_bits":
        raise InputError("this policy cannot be exported: it draws random numbers")
    if name in _CALLS:
        inner = next(params[key] for key in ("jaxpr", "call_jaxpr", "call") if key in params)
        return _call(graph, inner, inputs)
    if name == "cond":
        return _branch(graph, eqn, *inputs)
    if name == "scan":
        return _unrolled(graph, eqn, inputs)
    if _is_constant(eqn, inputs):
        results = eqn.primitive.bind(*inputs, **params)
        return list(map(_constant, results if eqn.primitive.multiple_results else [results]))
    if name not in DTYPES:
        raise Unsupported(f"JAX's {name}")
    for x in (*eqn.invars, *eqn.outvars):
        if str(x.aval.dtype) not in DTYPES[name]:
            raise Unsupported(f"JAX's {name} on {x.aval.dtype}")
    if all(0 in x.aval.shape for x in eqn.outvars):  # several operators fail on an empty array
        return [graph.full(x.aval.shape, np.zeros((), x.aval.dtype)) for x in eqn.outvars]
    if name in REWRITES:
        like = (jax.ShapeDtypeStruct(x.aval.shape, x.aval.dtype) for x in eqn.invars)
        return _call(graph, jax.make_jaxpr(REWRITES[name])(*like), inputs)
    return RULES[name](graph, eqn, *inputs, **params)


def _is_constant(eqn: Any, inputs: list[Value]) -> bool:
    """Whether the equation can be evaluated now, and its result is small enough to store."""
    shapes = [x.aval.shape for x in eqn.outvars]
    if any(isinstance(x, str) for x in inputs) or eqn.primitive.name == "dim_as_value":
        return False
    if not all(isinstance(size, int) for shape in shapes for size in shape):
        return False
    growth = sum(map(math.prod, shapes)) - sum(x.size for x in inputs)
    return growth <= _MAX_GROWTH or eqn.primitive.name not in RULES


def _branch(graph: Graph, eqn: Any, index: Value, *inputs: Value) -> list[Value]:
    """Convert a `cond`: one branch if `index` is constant, and otherwise all, with a select."""
    branches = eqn.params["branches"]
    if not isinstance(index, str):
        return _call(graph, branches[int(index)], inputs)
    results = [x for branch in branches for x in _call(graph, branch, inputs)]
    like = [jax.ShapeDtypeStruct(x.aval.shape, x.aval.dtype) for x in eqn.outvars]

    def choose(index: Array, *each: Array) -> list[Array]:
        return [jax.lax.select_n(index, *each[i :: len(like)]) for i in range(len(like))]

    return _call(
        graph, jax.make_jaxpr(choose)(np.int32(0), *like * len(branches)), [index, *results]
    )


def _unrolled(graph: Graph, eqn: Any, inputs: list[Value]) -> list[Value]:
    params = eqn.params
    if not isinstance(length := params["length"], int) or not 0 < length <= _MAX_UNROLL:
        raise Unsupported(f"JAX's scan with {length} steps; only 1 to {_MAX_UNROLL} are supported")
    if "ft_in" in params:  # from JAX 0.11
        first, count, _ = map(len, params["ft_in"].unpack())
    else:
        first, count = params["num_consts"], params["num_carry"]
    fixed, carry, rows = inputs[:first], inputs[first : first + count], inputs[first + count :]
    order, outputs = -1 if params["reverse"] else 1, []
    for step in range(length)[::order]:
        row = [
            graph.op("Gather", x, np.int64(step)) if isinstance(x, str) else x[step] for x in rows
        ]
        results = _call(graph, params["jaxpr"], [*fixed, *carry, *row])
        carry = results[:count]
        outputs.append([graph.op("Unsqueeze", x, graph.ints([0])) for x in results[count:]])
    return carry + [
        graph.op("Concat", *each, axis=0) for each in zip(*outputs[::order], strict=True)
    ]
