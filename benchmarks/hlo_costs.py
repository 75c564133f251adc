"""The kernels, arithmetic and memory traffic of a compiled program, read from its scheduled HLO.

A loop of unknown length counts as one pass and one wait, and a branch as one wait and no work. So
every count is a floor. XLA's own `cost_analysis` will not do, as it counts any loop's body once.
"""

import math
import re
from collections import Counter
from typing import NamedTuple

_FREE = {"bitcast", "constant", "get-tuple-element", "opt-barrier", "parameter", "tuple"}
_PICKS = {"dynamic-slice", "gather", "slice"}
_MOVES = {"broadcast", "concatenate", "copy", "dynamic-update-slice", "pad", "reverse", "transpose"}
_LINE = re.compile(r"\s+(?:ROOT )?%(\S+) = (\(.*?\)|\S+) ([\w-]+)\(([^)]*)\)(.*)")


class Instruction(NamedTuple):
    name: str
    shape: str
    opcode: str
    operands: list[str]
    attributes: str

    def arrays(self):
        """The bytes of an element, and the dimensions, of each of its results."""
        found = re.findall(r"[a-z]+(\d*)\[([\d,]*)\]", self.shape)
        return [(int(bits or 8) // 8, [*map(int, re.findall(r"\d+", x))]) for bits, x in found]

    @property
    def size(self):
        return sum(math.prod(dimensions) for _, dimensions in self.arrays())

    @property
    def bytes(self):
        return sum(width * math.prod(dimensions) for width, dimensions in self.arrays())

    @property
    def callee(self):
        return re.search(r"(?:body|calls|to_apply)=%([\w.-]+)", self.attributes)[1]

    @property
    def trips(self):
        known = re.search(r'"known_trip_count":\{"n":"(\d+)"', self.attributes)
        return known and int(known[1])


def of_program(text):
    """A Counter of `kernels`, `waits`, `scatters`, `operations` and `bytes`."""
    return _cost(_parse(text), "ENTRY")


def of_loop(text, trips):
    """Likewise, for one pass of the outermost loop of that length."""
    module = _parse(text)
    (loop,) = (x for x in module["ENTRY"].values() if x.trips == trips)
    return _cost(module, loop.callee)


def _parse(text):
    """Each computation's instructions, both by name."""
    module = {}
    for line in text.splitlines():
        if line.endswith("{") and line.startswith(("%", "ENTRY")):
            computation = module[line.split()[0].removeprefix("%")] = {}
        elif match := _LINE.match(line):
            name, shape, opcode, operands, attributes = match.groups()
            operands = re.findall(r"%([\w.-]+)", operands)
            computation[name] = Instruction(name, shape, opcode, operands, attributes)
    return module


def _cost(module, name):
    total = Counter()
    for each in module[name].values():
        if each.opcode in ("while", "call"):
            total += {k: x * (each.trips or 1) for k, x in _cost(module, each.callee).items()}
            total["waits"] += each.opcode == "while" and not each.trips
        elif each.opcode == "conditional":
            total["waits"] += 1
        elif each.opcode == "fusion":
            total += _kernel(module[each.callee])
        elif each.opcode not in _FREE:
            inputs = {x: module[name][x]._replace(opcode="parameter") for x in each.operands}
            total += _kernel(inputs | {each.name: each})
    return total


def _kernel(body):
    """Of a table it reads only what it picks, and of a buffer it writes only what it updates."""
    *_, result = body.values()
    cost = Counter(kernels=1, bytes=result.bytes)
    for each in body.values():
        if each.opcode == "parameter":
            cost["bytes"] += min(each.bytes, _bytes_read(each, body))
        elif each.opcode == "dynamic-update-slice":
            cost["bytes"] += body[each.operands[1]].bytes - each.bytes
        elif each.opcode == "dot" or "lhs_contracting" in each.attributes:
            axes = re.search(r"lhs_contracting_dim\D*?[{\[](.*?)[}\]]", each.attributes)[1]
            ((_, left),), (_, product) = body[each.operands[0]].arrays(), each.arrays()[0]
            inner = math.prod(left[int(axis)] for axis in re.findall(r"\d+", axes))
            cost["operations"] += 2 * inner * math.prod(product)
        elif each.opcode == "reduce":
            cost["operations"] += body[each.operands[0]].size
        elif each.opcode == "scatter":
            cost["scatters"] += "unique_indices=true" not in each.attributes
        elif each.opcode not in _FREE | _PICKS | _MOVES:
            cost["operations"] += each.size
    return cost


def _bytes_read(array, body):
    total = 0
    for user in (x for x in body.values() if array.name in x.operands):
        if user.opcode == "bitcast":
            total += _bytes_read(user, body)
        elif user.operands[0] != array.name or user.opcode not in {*_PICKS, "dynamic-update-slice"}:
            return array.bytes
        elif user.opcode in _PICKS:
            total += user.bytes
    return total
