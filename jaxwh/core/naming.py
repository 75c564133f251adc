"""Convert a user's class or object to and from text, for command lines and run folders.

A class is `module:Name`. An object is `module:Name(field=value, ...)`, with Python literals for
values. Reading such text imports the module. It builds only subclasses of the requested base class,
because opening a run must not call an arbitrary function that its `run.json` names.
"""

import ast
import contextlib
import contextvars
import dataclasses
import importlib
import pkgutil
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from jaxwh.core.errors import InputError, unknown_name

MAX_LENGTH = 2**14  # characters

_STRING_OR_COLON = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|(?<=\w):(?=\w)""")
# The functions and dtypes that a field may hold, as in `activation=jax.nn:gelu`.
_LIBRARIES = {"jax.nn": None, "jax.numpy": ("bfloat16", "float16", "float32", "sin", "tanh")}
# An import path, so that nnx is imported only by a program that uses it.
_FROM_NNX = "jaxwh.networks.nnx_encoder:as_linen"
_watch = contextvars.ContextVar[Callable[[str], None]]("watch", default=lambda name: None)


def import_module(reference: str) -> ModuleType:
    """Import the module that `module:Name` names, and return it."""
    name = reference.partition(":")[0]
    if name.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
        raise _not_a_module(reference)
    _watch.get()(name)
    try:
        return imported_module(name) or importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(f"cannot import {name} for {reference}: {error}") from error


def imported_module(name: str) -> ModuleType | None:
    """Return the module `name` if it has been imported or is the running script, or else None."""
    is_script = name == _script_name() and name != "jaxwh"  # importing it would run it again
    return sys.modules.get("__main__" if is_script else name)


@contextlib.contextmanager
def watching_imports(watch: Callable[[str], None]) -> Iterator[None]:
    """In this context, `import_module` first gives each name to `watch`, which may raise."""
    token = _watch.set(watch)
    try:
        yield
    finally:
        _watch.reset(token)


def find_class(reference: str, base: type, kind: str) -> Any:
    """Return the subclass of `base` that `module:Name` names. Error messages call it a `kind`."""
    if ":" not in reference:
        raise InputError(f"the {kind} {reference!r} needs its module too, as in module:Name")
    module, name = import_module(reference), reference.partition(":")[2]
    # `getattr` also finds a name that the module loads lazily.
    found = vars(module) | {name: _adapted(getattr(module, name, None), base)}
    classes = {k: x for k, x in found.items() if isinstance(x, type) and issubclass(x, base)}
    if name in classes:
        return classes[name]
    if hasattr(module, name):
        raise InputError(f"the {kind} {reference} must be a subclass of {base.__name__}")
    raise unknown_name(f"{kind} in {getattr(module, '__file__', module.__name__)}:", name, classes)


def module_name(cls: Any) -> str:
    """The name by which another program would import the module that defines `cls`."""
    name = getattr(cls, "__module__", type(cls).__module__)
    return _script_name() if name == "__main__" else name


def class_name(cls: type) -> str:
    """Return `module:Name` for `cls`, or for the nnx class that it wraps, if that is importable."""
    cls = vars(cls).get("nnx_class", cls)
    if getattr(sys.modules.get(cls.__module__), cls.__name__, None) is not cls:
        raise InputError(
            f"a run cannot record {cls.__qualname__}, as its module does not have it by that name; "
            "define the class at the top level of a module, and after redefining it, build it again"
        )
    if (module := module_name(cls)) == "__main__":
        warnings.warn(
            f"{cls.__name__} is not defined in a file, so a run that uses it opens only in a "
            "program that defines it again; move it into a module",
            stacklevel=2,
        )
    return f"{module}:{cls.__name__}"


def as_objects(value: Any, base: type, kind: str) -> tuple[Any, ...]:
    """Return instances of `base`, given None, an instance, a class, text, or a sequence of these.

    Text may name several objects, separated by commas. It may also be a key of `base.named`, if the
    base class has such a mapping of short names.
    """
    if value is None or (isinstance(value, str) and value.strip() in ("", "None")):
        return ()
    if isinstance(value, list | tuple):
        return tuple(each for item in value for each in as_objects(item, base, kind))
    if isinstance(value, str) and ":" not in value and (named := getattr(base, "named", None)):
        if value not in named:
            raise unknown_name(kind, value, named)
        return (named[value],)
    if isinstance(value, str):
        return as_objects(_parse(value, base, kind), base, kind)
    value = _adapted(value, base)
    if isinstance(value, type) and issubclass(value, base):
        return (_build(value, {}, kind),)
    if not isinstance(value, base):
        raise InputError(f"the {kind} must be a {base.__name__} or its module:Name, not {value!r}")
    for cls in type(value).__mro__[:-1]:
        # Equality compares only dataclass fields. Instances that a custom `__init__` sets up
        # differently would compare equal, and would wrongly share compiled code.
        if (
            "__init__" in vars(cls)
            and issubclass(cls, base)
            and "__dataclass_fields__" not in vars(cls)
        ):
            raise InputError(
                f"the {kind} {cls.__name__} has an __init__ of its own; make it a "
                "@dataclasses.dataclass(frozen=True), with its settings as fields"
            )
    return (value,)


def as_object(value: Any, base: type, kind: str) -> Any:
    """Like `as_objects`, but return a single object, or None. Several are an error."""
    if len(objects := as_objects(value, base, kind)) > 1:
        raise InputError(f"there can be only one {kind}, but {len(objects)} are given")
    return objects[0] if objects else None


def as_text(value: Any, base: type, kind: str) -> str | None:
    """Return text, with every field, that `as_objects` reads back as equal objects.

    The result is None if `value` holds no objects.
    """
    objects = as_objects(value, base, kind)
    text = ", ".join(_text(each, base, kind) for each in objects)
    for original, copy in zip(objects, as_objects(text, base, kind), strict=True):
        if original != copy or _attributes(original) != _attributes(copy):
            raise InputError(
                f"a run cannot record the {kind} {type(original).__name__}, as it cannot be "
                "rebuilt from its fields; make it a frozen dataclass with no __init__ of its own"
            )
    return text or None


def literal_fields(text: str) -> dict[str, Any]:
    """Return the fields in one object's text that are Python literals. Nothing is imported."""
    fields = {}
    for keyword in getattr(_syntax(text), "keywords", ()):
        try:
            fields[keyword.arg] = ast.literal_eval(keyword.value)
        except ValueError:
            continue
    return fields


def _adapted(value: Any, base: type) -> Any:
    """If `base` is a linen module and `value` an nnx one, return a linen wrapper for `value`."""
    if "flax.nnx" in sys.modules and base.__module__.startswith("flax.linen"):
        return pkgutil.resolve_name(_FROM_NNX)(value)
    return value


def _not_a_module(reference: str) -> InputError:
    return InputError(
        f"in {reference!r}, name the module as `import` does: envs.my_env:MyEnv for the class "
        "MyEnv in envs/my_env.py"
    )


def _attributes(value: Any) -> dict[str, Any]:
    return {name: x for name, x in vars(value).items() if not name.startswith("_")}


def _script_name() -> str:
    """The name by which a command, run from this folder, would import the running script."""
    main = sys.modules["__main__"]
    if spec := getattr(main, "__spec__", None):
        return spec.name
    if not (file := getattr(main, "__file__", None)):
        return "__main__"
    path = Path(file).with_suffix("")
    parts = path.relative_to(Path.cwd()).parts if path.is_relative_to(Path.cwd()) else (path.name,)
    parts = parts if all(map(str.isidentifier, parts)) else (path.name,)
    return ".".join(parts) if parts[-1].isidentifier() else "__main__"


def _library_values() -> dict[str, Any]:
    values = {}
    for library, names in _LIBRARIES.items():
        module = importlib.import_module(library)
        for name in names or [name for name in dir(module) if not name.startswith("_")]:
            values[f"{library}:{name}"] = getattr(module, name)
    return {name: x for name, x in values.items() if callable(x)}


def _text(value: Any, base: type, kind: str) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value) in (bool, int, str):
        return repr(value)
    if type(value) is float:
        return repr(value).replace("inf", "1e999")
    if type(value) in (list, tuple):
        items = ", ".join(_text(each, base, kind) for each in value)
        return f"[{items}]" if type(value) is list else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, base):
        return _object_text(value, base, kind)
    for name, known in _library_values().items():
        if value is known:
            return name
    raise TypeError(type(value).__name__)


def _object_text(value: Any, base: type, kind: str) -> str:
    name, fields = class_name(type(value)), []
    for field in dataclasses.fields(value):
        # Every linen module has `parent` and `name`, which only locate it within another module.
        if not field.init or (field.name in ("parent", "name") and hasattr(value, "scope")):
            continue
        try:
            fields.append(f"{field.name}={_text(getattr(value, field.name), base, kind)}")
        except TypeError as error:
            if getattr(value, field.name) is not field.default:
                raise InputError(
                    f"a run cannot record the {kind} {name}, as its field {field.name} holds a "
                    f"{error}; give it numbers, text, tuples or a function of jax.nn, or make that "
                    "value the field's default"
                ) from None
    return f"{name}({', '.join(fields)})" if fields else name


def _syntax(text: str) -> ast.expr:
    """Parse `text` as a Python expression, after turning each `module:Name` into `module.Name`."""
    return ast.parse(_STRING_OR_COLON.sub(lambda x: x[1] or ".", text.strip()), mode="eval").body


def _parse(text: str, base: type, kind: str) -> Any:
    def reference(node: ast.expr) -> str:
        module, _, name = ast.unparse(node).rpartition(".")
        return f"{module}:{name}" if module else name

    def value(node: ast.expr) -> Any:
        if isinstance(node, ast.Tuple | ast.List):
            return (tuple if isinstance(node, ast.Tuple) else list)(map(value, node.elts))
        if isinstance(node, ast.Attribute | ast.Name):
            name = reference(node)
            return _library_values().get(name) or _build(find_class(name, base, kind), {}, kind)
        if isinstance(node, ast.Call) and not node.args:
            fields = {str(each.arg): value(each.value) for each in node.keywords}
            return _build(find_class(reference(node.func), base, kind), fields, kind)
        return ast.literal_eval(node)

    if len(text) > MAX_LENGTH:
        raise InputError(f"the {kind} must be named in at most {MAX_LENGTH:,} characters")
    if re.match(r"\s*[^\s(]*(\.py:|[/\\])", text):
        raise _not_a_module(text.strip())
    try:
        return value(_syntax(text))
    except InputError:
        raise
    except (SyntaxError, ValueError, RecursionError) as error:
        raise InputError(
            f"cannot read the {kind} {text!r}; write module:Name, or module:Name(field=value, ...)"
        ) from error


def _build(cls: type, fields: Mapping[str, Any], kind: str) -> Any:
    known = [field.name for field in dataclasses.fields(cls)]
    for name in fields:
        if name not in known:
            raise unknown_name(f"field of the {kind} {cls.__name__}:", name, known)
    try:
        return cls(**fields)
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot build the {kind} {cls.__name__}: {error}") from error


def literal(text: str) -> Any:
    """Parse `text` as a Python literal, or return it unchanged if it is not one."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text
