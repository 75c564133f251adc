"""The layout of a ROS 2 parameter file: nodes, their namespaces and wildcards."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from jaxwh.core.errors import InputError
from jaxwh.core.yaml_text import Pairs

MARKER = "ros__parameters"
MAX_ENTRIES, _MAX_DEPTH = 20_000, 32  # YAML's aliases can make a small file expand without end
_WILDCARDS = "*", "**"

Parameters = dict[str, Any]  # one node's parameters, by dotted name


class Entry(NamedTuple):
    """One parameter in a file."""

    node: tuple[str, ...]  # the parts of the node's full name, which may be wildcards
    name: str
    value: Any  # text, None or a list


def entries(document: Any) -> list[Entry]:
    """Return the parameters in a `document` from `load_yaml`. Other kinds of file have none."""
    found = []
    for count, (keys, value) in enumerate(_walk(document, ())):
        if count > MAX_ENTRIES or len(keys) > _MAX_DEPTH:
            raise InputError(f"it may have at most {MAX_ENTRIES:,} keys, nested {_MAX_DEPTH} deep")
        if keys[-1:] == ("<<",):
            raise InputError("it has a YAML merge key (<<); write out the keys that it stands for")
        if MARKER in keys[:-1] and not isinstance(value, Pairs):
            split = keys.index(MARKER)
            node = tuple(filter(None, "/".join(keys[:split]).split("/")))
            found.append(Entry(node, ".".join(keys[split + 1 :]), value))
    return found


def by_namespace(found: list[Entry], nodes: Collection[str]) -> dict[str, dict[str, Parameters]]:
    """Collect the parameters of some nodes, for each namespace in which the file names one.

    An entry with no namespace applies in every namespace, as it does when a launch file adds the
    namespace. A more specific entry overrides a less specific one.

    Args:
        found: the file's entries.
        nodes: the nodes' names. A node may be in a namespace of its own name, as costmaps are.

    Returns:
        For each namespace, or for "" if there is none, each node's parameters.
    """
    placed = []
    for entry in found:
        named = [part for part in entry.node if part not in _WILDCARDS]
        node = named[-1] if named and named[-1] in nodes else None
        if node or (entry.node and entry.node[-1] in _WILDCARDS):
            placed.append(("".join(f"/{x}" for x in named if x != node), node, entry))
    placed.sort(key=lambda x: (x[1] is not None, len(x[0])))
    spaces = dict.fromkeys(space for space, node, _ in placed if space and node) or [""]
    return {
        space: {
            name: {
                entry.name: entry.value
                for prefix, node, entry in placed
                if node in (name, None) and f"{space}/".startswith(f"{prefix}/")
            }
            for name in nodes
        }
        for space in spaces
    }


def _walk(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    yield keys, value
    for key, inner in value if isinstance(value, Pairs) else ():
        if isinstance(key, str):
            yield from _walk(inner, (*keys, key))
