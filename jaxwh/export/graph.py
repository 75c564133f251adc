"""An ONNX graph under construction, whose shapes may hold JAX's symbolic sizes."""

import ast
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from jaxwh.core.errors import InputError

OPSET, IR_VERSION = 18, 8  # versions that onnxruntime 1.14 can read
Value = Any  # the name of a tensor, or a constant as a NumPy array
_ARITHMETIC = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul"}
_FUNCTIONS = {"mod": "Mod", "max": "Max", "min": "Min"}


class Graph:
    """Collects operators and constants, and builds an ONNX model from those that are needed."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._constants: dict[Any, onnx.TensorProto] = {}
        self._sizes: dict[str, Value] = {}
        self._made: dict[str, str] = {}
        self._known: dict[str, np.ndarray] = {}
        self._counter = itertools.count()

    def add_input(self, name: str, like: Any) -> str:
        """Declare the input `name`, with the shape and dtype of `like`, and return its value."""
        self._inputs.append(_described(name, like))
        for axis, size in enumerate(like.shape):
            if not isinstance(size, int) and str(size) not in self._sizes:
                self._sizes[str(size)] = self.op("Shape", name, start=axis, end=axis + 1)
        return name

    def add_output(self, name: str, value: Value, like: Any) -> None:
        """Declare `value` as the output `name`, with the shape and dtype of `like`."""
        self._nodes.append(helper.make_node("Identity", [self._name(value)], [name]))
        self._outputs.append(_described(name, like))

    def op(self, kind: str, *inputs: Value, **attributes: Any) -> str:
        """Return the result of the operator `kind`. An identical operator is added only once."""
        names = [self._name(each) for each in inputs]
        if (key := repr((kind, names, attributes))) not in self._made:
            self._made[key] = f"_{kind.lower()}_{next(self._counter)}"
            self._nodes.append(helper.make_node(kind, names, [self._made[key]], **attributes))
        if kind in ("Reshape", "Expand") and (values := self.known_values(inputs[0])) is not None:
            self._known[self._made[key]] = values
        return self._made[key]

    def known_values(self, value: Value) -> np.ndarray | None:
        """Return the constant that `value` is, or is broadcast from, or else None."""
        return self._known.get(value) if isinstance(value, str) else np.asarray(value)

    def full(self, shape: Sequence[Any], scalar: Value) -> str:
        """Return an array of `shape` that is filled with `scalar`."""
        return self.op("Expand", scalar, self.ints(shape))

    def scalar(self, size: Any) -> Value:
        """Return an int64 scalar for `size`, a number or an expression in the inputs' sizes."""
        return np.int64(size) if isinstance(size, int) else self.reshape(self.ints([size]), [])

    def cast(self, value: Value, dtype: Any) -> str:
        """Return `value` as `dtype`. A float that an integer cannot hold has no defined result."""
        return self.op("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def ints(self, sizes: Sequence[Any]) -> Value:
        """Return an int64 vector of `sizes`, numbers or expressions in the inputs' sizes."""
        if all(isinstance(size, int | np.integer) for size in sizes):
            return np.array(sizes, np.int64)
        return self.op(
            "Concat", *(self._size(ast.parse(str(x), mode="eval").body) for x in sizes), axis=0
        )

    def reshape(self, value: Value, shape: Sequence[Any]) -> str:
        """Return `value` with the given `shape`."""
        return self.op("Reshape", value, self.ints(shape), allowzero=1)

    def model(self, metadata: dict[str, str], version: str) -> onnx.ModelProto:
        """Return the model, with the given `metadata`, and `version` as its producer version."""
        needed, nodes = {each.name for each in self._outputs}, []
        for node in reversed(self._nodes):
            if node.output[0] in needed:
                needed.update(node.input)
                # onnxruntime 1.21 names a fused node after its source, and rejects duplicate names.
                node.name = node.output[0]
                nodes.append(node)
        constants = [each for each in self._constants.values() if each.name in needed]
        model = helper.make_model(
            helper.make_graph(nodes[::-1], "policy", self._inputs, self._outputs, constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="jaxwh",
            producer_version=version,
        )
        helper.set_model_props(model, metadata)
        return model

    def _name(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        if (key := (array.dtype, array.shape, array.tobytes())) not in self._constants:
            self._constants[key] = numpy_helper.from_array(
                array, f"_constant_{len(self._constants)}"
            )
        return self._constants[key].name

    def _size(self, node: ast.expr) -> Value:
        """Convert a symbolic size, parsed from JAX's printed form, to an int64 [1] value."""
        match node:
            case ast.Constant(int(number)):
                return np.array([number], np.int64)
            case ast.Name(name):
                return self._sizes[name]
            case ast.UnaryOp(ast.USub(), operand):
                return self.op("Neg", self._size(operand))
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return self.op(_ARITHMETIC[type(op)], self._size(left), self._size(right))
            case ast.Call(ast.Name("floordiv"), [left, right]):  # Div rounds towards zero
                a, b = self._size(left), self._size(right)
                return self.op("Div", self.op("Sub", a, self.op("Mod", a, b)), b)
            case ast.Call(ast.Name(name), args) if name in _FUNCTIONS:
                return self.op(_FUNCTIONS[name], *map(self._size, args))
        raise InputError(
            f"this policy cannot be exported: it has an axis of size {ast.unparse(node)}"
        )


def _described(name: str, like: Any) -> onnx.ValueInfoProto:
    shape = [size if isinstance(size, int) else str(size) for size in like.shape]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(like.dtype), shape)
