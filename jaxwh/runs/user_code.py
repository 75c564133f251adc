"""Find the user's modules that a run names, locate their files, and detect changes to them."""

import ast
import contextlib
import hashlib
import importlib.util
import sysconfig
from collections.abc import Iterable, Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from jaxwh.config.parse import as_mapping
from jaxwh.config.run_config import PARTS, RunConfig
from jaxwh.core import naming
from jaxwh.core.host_env import steps_on_host
from jaxwh.core.registry import rules_for
from jaxwh.learners import algo_name

_INSTALLED = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
_LIBRARIES = "jaxwh", "jax", "flax", "gymnax", "gymnasium"  # a run records their versions


def import_named(env_id: str, settings: Mapping[str, Any]) -> None:
    """Import every module named by `env_id` or by `settings`, which are keyed as for `--set`.

    Errors in the objects that `settings` name are ignored here, and raised when the object is
    needed. For example, a policy can act even if its run's hook cannot be imported.
    """
    parts = {**PARTS, **rules_for(env_id).parts}
    mixed = as_mapping("aids.mix", settings.get("aids.mix"))
    for name, value in (*settings.items(), *mixed.items()):
        with contextlib.suppress(Exception):
            if name in parts:
                naming.as_objects(value, parts[name], name)
            elif name == "algo":
                algo_name(value)


def config_modules(config: RunConfig) -> set[str]:
    """Return the user's modules that a config names, including the one that defines its env."""
    names: set[str] = set()
    env = getattr(config.env(), "unwrapped", config.env())
    with naming.watching_imports(names.add):
        import_named(config.env_id, config.flat())
        entry = env.spec.entry_point if steps_on_host(env) else type(env)
    names.add(naming.module_name(entry) if callable(entry) else entry.partition(":")[0])
    return set(filter(is_users, names))


def is_users(name: str) -> bool:
    """Return whether a module counts as user code.

    That is any module outside jaxwh and its main libraries, and also any `__main__` module inside
    them, since importing one runs a program.
    """
    return name.partition(".")[0] not in _LIBRARIES or name.endswith(".__main__")


def locate(name: str) -> list[Path] | None:
    """The files that importing a module would run, or None if there is no such module.

    These are the `__init__.py` of each parent package, and the module's own file. Nothing is
    imported.
    """
    first, *rest = name.split(".")
    if module := naming.imported_module(name):  # a script's package may be on no search path
        file = Path(getattr(module, "__file__", None) or "")
        packages = file.parents[file.name == "__init__.py" :][: len(rest)]
        files = [*(folder / "__init__.py" for folder in packages[::-1]), file]
    elif spec := importlib.util.find_spec(first):
        files = [Path(spec.origin or "")]
        for part in rest:
            if spec := spec and PathFinder.find_spec(part, spec.submodule_search_locations or []):
                files.append(Path(spec.origin or ""))
    else:
        return None
    return [file.resolve() for file in files if file.is_file()]


def digests(names: Iterable[str]) -> dict[str, str]:
    """Return the SHA-256 of each module's source, and of every user module that these import.

    Modules that have not been imported, or have no file, are left out.
    """
    found: dict[str, str] = {}
    waiting = list(names)
    packages = {name.partition(".")[0] for name in waiting}
    while waiting:
        module = naming.imported_module(name := waiting.pop())
        file = Path(getattr(module, "__file__", None) or "")
        if name in found or not is_users(name) or file.suffix != ".py" or not file.is_file():
            continue
        if name.partition(".")[0] in packages or not any(map(file.is_relative_to, _INSTALLED)):
            source = importlib.util.decode_source(file.read_bytes())  # normalises line endings
            found[name] = hashlib.sha256(source.encode()).hexdigest()
            with contextlib.suppress(SyntaxError):  # the file may be half edited
                waiting += _imports(source, getattr(module, "__package__", None))
    return dict(sorted(found.items()))


def _imports(source: str, package: str | None) -> list[str]:
    """Return every name in the import statements of `source` that could be a module."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return names
