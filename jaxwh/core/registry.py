"""Environment ids. Entry points are strings, so listing the ids imports no JAX."""

import contextlib
import dataclasses
import inspect
import pkgutil
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import gymnasium
import numpy as np

from jaxwh.core import naming, suites
from jaxwh.core.errors import InputError, check_float32, needs_porting, unknown_name
from jaxwh.core.setting_rules import SettingRules, rules_class, rules_of
from jaxwh.core.specs import SPECS, EnvSpec, register_with_gymnasium


def registered() -> list[str]:
    """Return the sorted ids that `make` accepts, except prefixed ones such as `gymnax:ID`."""
    return sorted(spec.id for spec in SPECS.values() if spec.entry_point)


def register(
    env_id: str, entry_point: str | Callable[..., Any], *, preset: Mapping[str, Any] | None = None
) -> None:
    """Register an environment, for `make` and, as `jaxwh/<id>`, for Gymnasium.

    Args:
        env_id: the new id.
        entry_point: the environment's class, or its import path as `"module:Class"`.
        preset: its default training settings, by the names that `--set` takes.
    """
    add_spec(EnvSpec(env_id, entry_point, preset))


def add_spec(spec: EnvSpec) -> None:
    if (taken := SPECS.get(spec.id)) and taken.entry_point not in (None, spec.entry_point):
        raise InputError(f"the id {spec.id!r} is taken; new dynamics need a new id or version")
    if not (taken and taken.entry_point) or spec.preset is not None:
        SPECS[spec.id] = spec
    if spec.entry_point:
        register_with_gymnasium(spec)


def variant(env_id: str, names: Iterable[str]) -> str:
    """Return the id of the env in which to run a policy of `env_id`, given the settings `names`.

    It is `env_id` itself unless one of the names is in the `variants` of its spec.
    """
    variants = SPECS[env_id].variants if env_id in SPECS else {}
    given = set(names)
    return next((other for name, other in variants.items() if name in given), env_id)


def make(env_id: Any, /, **settings: Any) -> tuple[Any, Any]:
    """Build an environment and its params.

    Args:
        env_id: the environment to build. It may be one of `registered()`; `gymnax:ID`, `brax:ID`,
            `playground:ID`, `jumanji:ID` or `craftax:ID` for a task of that suite; `gymnasium:ID`
            for a Python (non-JAX) environment, unless jaxwh has that id too; or `module:Name`, for
            an env class or env in that module, or an id that importing it registers. It may also be
            an env object of Brax, Playground, Jumanji or Craftax, which has params but no options.
        **settings: options and params, by name. Options fix array shapes and are passed to the
            env's constructor. Params replace the defaults in the params that are returned.

    Returns:
        The environment and its params.
    """
    env, params = build(env_id, settings)
    check_settings(env, params, settings)
    return env, params


def build(env_id: Any, settings: Mapping[str, Any]) -> tuple[Any, Any]:
    """Like `make`, but skip `check_settings`, so that a run's recorded settings always load."""
    known = default_settings(env_id)
    for name in settings:
        if name not in known:
            raise unknown_name(f"option or param of {env_id}", name, known)
    env, options = _construct(env_id, settings)
    params = env.default_params
    numbers = {k: _like(getattr(params, k), x) for k, x in settings.items() if k not in options}
    params = params.replace(**numbers)
    if hasattr(env, "check_params"):  # a plain gymnax env has none
        env.check_params(params)
    return env, params


def check_settings(env: Any, params: Any, given: Mapping[str, Any]) -> None:
    """Check the settings that a user has just `given`.

    A param that does not fit in a float32 is an error. A setting with no effect gives a warning.
    """
    unused = rules_of(env).unused()
    for name, value in given.items():
        if hasattr(params, name):
            check_float32(name, value)
        default = getattr(env.default_params, name, getattr(type(env), name, None))
        if name in unused and not (np.isscalar(value) and value == default):
            warn_unused(name, unused[name])


def warn_unused(name: str, reason: str) -> None:
    warnings.warn(f"{name} has no effect, since {reason}", stacklevel=4)


def default_settings(env_id: str, /, **settings: Any) -> dict[str, Any]:
    """Return every option and param of an id, with its default. An array becomes a flat tuple.

    A default may depend on the options, so the env is built with any options in `settings`.
    """
    return defaults_of(env_id, _construct(env_id, settings)[0])


def defaults_of(env_id: str, env: Any) -> dict[str, Any]:
    """Like `default_settings`, but use an `env` that has already been built from `env_id`."""
    options = option_defaults(env_id)
    options |= {k: x for k, x in rules_of(env).implied_options().items() if k in options}
    for name, base in rules_for(env_id).parts.items():
        with contextlib.suppress(InputError):  # a default with no text form stays an object
            options[name] = naming.as_text(options[name], base, name)
    params = env.default_params
    if not dataclasses.is_dataclass(params):
        raise InputError(
            f"the default_params of {env_id} must be a property that gives a jaxwh.EnvParams, not "
            f"a {type(params).__name__}"
        )
    fields = dataclasses.fields(params)
    return options | {each.name: as_plain(getattr(params, each.name), each.type) for each in fields}


def rules_for(env_id: str) -> type[SettingRules]:
    """The rules for an id's settings, as far as they are known without building its env."""
    return rules_class(constructor(env_id))


def constructor(env_id: Any) -> Callable[..., Any]:
    """Return the class or function that builds `env_id`. Its arguments are the env's options."""
    if suites.suite_of(type(env_id)):
        return lambda: suites.adapted(env_id)
    if not isinstance(env_id, str):
        raise InputError(f"expected an env's id, not a {type(env_id).__name__}")
    if entry := getattr(SPECS.get(env_id), "entry_point", None):
        return pkgutil.resolve_name(entry) if isinstance(entry, str) else entry
    from jaxwh.core import entry_points, host_env  # they import JAX

    source, colon, name = env_id.partition(":")
    if not colon:
        theirs = [each for each in entry_points.gymnax_ids() if each == f"gymnax:{env_id}"]
        raise unknown_name("environment", env_id, theirs or registered())
    if source == "gymnax":
        return entry_points.from_gymnax(env_id)
    if source in suites.SUITES:
        return suites.from_id(env_id)
    module = naming.import_module(env_id)
    if name in registered() and not hasattr(module, name):
        return constructor(name)
    if source == "gymnasium" and not hasattr(module, name):
        return host_env.from_gymnasium_id(name)
    return entry_points.from_module(module, name)


def option_defaults(env_id: str) -> dict[str, Any]:
    """The arguments of an id's constructor. Each needs a default."""
    options = {}
    for name, parameter in inspect.signature(constructor(env_id)).parameters.items():
        if parameter.default is not parameter.empty:
            options[name] = parameter.default
        elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise InputError(f"the option {name} of {env_id} needs a default value")
    return {name: default for name, default in options.items() if not name.startswith("_")}


def is_gymnasium(env_id: str) -> bool:
    """Whether the id names a subclass of `gymnasium.Env`, which `make` refuses."""
    found = constructor(env_id)
    return isinstance(found, type) and issubclass(found, gymnasium.Env)


def _construct(env_id: str, settings: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Build the env with the options in `settings`. Return it and all its options' defaults."""
    if is_gymnasium(env_id):
        raise needs_porting(env_id)
    options = option_defaults(env_id)
    return constructor(env_id)(**{k: x for k, x in settings.items() if k in options}), options


def as_plain(value: Any, annotation: Any = None) -> Any:
    """Convert NumPy and JAX scalars to Python numbers, and arrays and lists to tuples."""
    if type(value) in (list, tuple):
        return tuple(map(as_plain, value))
    if not hasattr(value, "ndim"):
        return float(value) if type(value) is int and annotation in (float, "float") else value
    array = np.asarray(value)
    # Convert through text, so that a float32 of 0.05 does not become 0.05000000074505806.
    flat = [float(str(x)) if array.dtype.kind == "f" else x.item() for x in array.ravel()]
    return tuple(flat) if array.ndim else flat[0]


def _like(default: Any, value: Any) -> Any:
    """Undo `as_plain`: give a flat sequence the shape and dtype of `default`, if its size fits."""
    if not getattr(default, "ndim", 0) or not isinstance(value, list | tuple):
        return value
    if len(value) != default.size or not all(isinstance(x, int | float) for x in value):
        return value
    arrays = default.__array_namespace__()  # NumPy's or JAX's
    return arrays.asarray(value, dtype=default.dtype).reshape(default.shape)
