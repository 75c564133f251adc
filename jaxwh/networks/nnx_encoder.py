"""Use a `flax.nnx` module as an encoder, by wrapping it in a linen module.

An nnx module holds its weights, whereas a learner initialises them from its own key and passes them
in. So the linen module holds only the constructor arguments of the nnx class, as its fields. A run
records those arguments, and the nnx module is built from them whenever the encoder is traced.

An instance is accepted too. Each argument is then read from the attribute of the same name, or else
takes its default. The instance is refused if a module built from those arguments has different
layers or attributes. This check cannot detect a missing argument that only affects initial weights.
A module is also refused if calling it changes any state, or if it keeps random values outside an
`nnx.Param`.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar

import flax.linen as nn
import jax
import numpy as np
from flax import nnx
from jax import Array
from jax.interpreters.partial_eval import dce_jaxpr

from jaxwh.core.errors import InputError, unknown_name

_RNGS, _EXAMPLE = "rngs", "example_obs"  # the constructor's arguments that jaxwh supplies


def as_linen(value: Any) -> Any:
    """Convert an nnx encoder to linen.

    Args:
        value: a subclass of `nnx.Module`, a `functools.partial` of one, or an instance.

    Returns:
        A linen class for a class, and otherwise a linen module. Any other value is unchanged.
    """
    if _is_nnx_class(value):
        return _linen_class(value)
    if isinstance(value, functools.partial) and _is_nnx_class(value.func):
        return _from_partial(value)
    return _from_instance(value) if isinstance(value, nnx.Module) else value


class _NnxEncoder(nn.Module):
    """The base of the linen classes. A subclass has a field for each argument of `nnx_class`."""

    nnx_class: ClassVar[Any]

    @nn.compact
    def __call__(self, obs: Any) -> Array:
        example = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), obs)
        build = functools.partial(_construct, self, example)
        # Outside `init` the initial weights are replaced at once, so they are never computed.
        module = build(self.make_rng("params") if self.is_initializing() else jax.random.key(0))
        initial = nnx.state(module, nnx.Param)
        if self.is_initializing():
            _check_seeding(self.nnx_class, module, build)
        weights = [self.param(name, lambda _, x=x: x) for name, x in _named(initial).items()]
        nnx.update(module, jax.tree.unflatten(jax.tree.structure(initial), weights))
        before = _other_arrays(module, but=nnx.Param)
        features = module(obs)
        _check_unchanged(module, before)
        return features


def _is_nnx_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, nnx.Module)


def _parameters(cls: Any) -> dict[str, inspect.Parameter]:
    """The constructor's parameters that can be given by name."""
    _, *parameters = inspect.signature(cls.__init__).parameters.values()
    return {x.name: x for x in parameters if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)}


def _settings(cls: Any) -> dict[str, inspect.Parameter]:
    """The parameters that become fields. One with a name that linen uses keeps its default."""
    taken = {_RNGS, _EXAMPLE, "name", "parent", *dir(nn.Module)}
    return {name: x for name, x in _parameters(cls).items() if name not in taken}


@functools.cache
def _linen_class(cls: Any) -> Any:
    settings = _settings(cls)
    for name, parameter in _parameters(cls).items():
        if name not in (*settings, _RNGS, _EXAMPLE) and parameter.default is parameter.empty:
            raise InputError(
                f"the encoder {cls.__name__} has the argument {name}, a name that Flax reserves; "
                "rename it"
            )
    defaults = {k: _field(x.default) for k, x in settings.items() if x.default is not x.empty}
    names = sorted(settings, key=defaults.__contains__)  # a dataclass lists required fields first
    namespace = {"__annotations__": dict.fromkeys(names, Any), "nnx_class": cls, **defaults}
    return type(cls.__name__, (_NnxEncoder,), namespace | {"__module__": __name__})


def _field(default: Any) -> Any:
    """Return a field with this `default`. An unhashable one, such as a list, needs a factory."""
    if type(default).__hash__ is None:
        return dataclasses.field(default_factory=lambda: default)
    return dataclasses.field(default=default)


def _from_partial(given: functools.partial[Any]) -> nn.Module:
    cls: Any = given.func
    settings = _settings(cls)
    if given.args:
        raise InputError(f"give the arguments of the encoder {cls.__name__} by name")
    for name in given.keywords:
        if name in (_RNGS, _EXAMPLE):
            raise InputError(f"jaxwh gives the encoder {cls.__name__} its {name}; leave that out")
        if name not in settings:
            raise unknown_name(f"argument of the encoder {cls.__name__}:", name, settings)
    for name, parameter in settings.items():
        if parameter.default is parameter.empty and name not in given.keywords:
            raise InputError(f"the encoder {cls.__name__} needs a value for its argument {name}")
    return _linen_class(cls)(**given.keywords)


def _from_instance(module: nnx.Module) -> nn.Module:
    """Recover an instance's arguments from its attributes, and check that they rebuild it."""
    cls, settings = type(module), _settings(type(module))
    stored = {k: x for k, x in vars(module).items() if k in settings and _is_setting(x)}
    try:
        encoder = _linen_class(cls)(**stored)
        outlines = []
        jax.eval_shape(
            lambda key: outlines.append(_outline(_construct(encoder, None, key))), jax.random.key(0)
        )
        if outlines == [_outline(module)]:
            return encoder
        cause = None
    except Exception as error:  # a constructor may raise anything for wrong arguments
        cause = error
    arguments = "".join(f", {name}=..." for name in settings)
    advice = f"give the class with its arguments, as functools.partial({cls.__name__}{arguments})"
    if _RNGS not in _parameters(cls):
        advice = "write a subclass of nnx.Module whose __init__ takes rngs, and give that class"
    raise InputError(
        f"the encoder {cls.__name__} must be rebuilt from the run's seed, but this instance does "
        f"not show how it was built; {advice}"
    ) from cause


def _is_setting(value: Any) -> bool:
    """Whether an attribute may hold an argument, rather than a layer or weight of the same name."""
    has_arrays = any(isinstance(x, Array) for x in jax.tree.leaves(value))
    return not (has_arrays or isinstance(value, nnx.Module))


def _outline(module: nnx.Module) -> list[Any]:
    """Describe a module's structure and attributes, without its weights' values, for comparison."""

    def describe(value: Any) -> Any:
        if isinstance(value, nnx.Variable | Array | np.ndarray):
            return [(np.shape(x), getattr(x, "dtype", None)) for x in jax.tree.leaves(value)]
        if inspect.isfunction(value):  # a lambda is a new object each time
            cells = (cell.cell_contents for cell in value.__closure__ or ())
            return value.__code__, [x for x in cells if isinstance(x, int | float | str)]
        is_plain = isinstance(value, int | float | str | type)
        return value if is_plain else (type(value), getattr(value, "__name__", None))

    return [(path, describe(value)) for path, value in nnx.iter_graph(module)]


def _construct(encoder: _NnxEncoder, example: Any, key: Array) -> Any:
    cls = encoder.nnx_class
    supplied = {_RNGS: nnx.Rngs(key), _EXAMPLE: example}
    supplied = {name: x for name, x in supplied.items() if name in _parameters(cls)}
    return cls(**{name: getattr(encoder, name) for name in _settings(cls)}, **supplied)


def _named(state: Any) -> dict[str, Any]:
    """The arrays of an nnx state by their paths, such as `layers.0.kernel`."""
    return {
        jax.tree_util.keystr(path, simple=True, separator=".").removesuffix(".value"): x
        for path, x in jax.tree.leaves_with_path(state)
    }


def _other_arrays(module: nnx.Module, but: Any) -> dict[str, Any]:
    """Return a module's arrays by path, excluding variables whose type is in `but`.

    Unlike `nnx.state`, this finds an attribute that holds a bare traced array.
    """
    found: dict[str, Any] = {}
    for path, value in nnx.iter_graph(module):
        if isinstance(value, nnx.Variable | Array) and not isinstance(value, but):
            leaves = jax.tree.leaves_with_path(value)
            found |= {".".join(map(str, (*path, *place[1:]))): x for place, x in leaves}
    return found


def _check_seeding(cls: type, module: nnx.Module, build: Callable[[Array], Any]) -> None:
    """Refuse weights that ignore the run's seed, and random arrays that would not be saved."""
    if _RNGS not in _parameters(cls) and _named(nnx.state(module, nnx.Param)):
        raise InputError(
            f"the __init__ of the encoder {cls.__name__} must take rngs, so that its weights "
            "are initialised from the run's seed"
        )
    constants = functools.partial(_other_arrays, but=(nnx.Param, nnx.RngState))
    if not (names := list(constants(module))):
        return
    traced = jax.make_jaxpr(lambda key: list(constants(build(key)).values()))
    jaxpr = traced(jax.random.key(0)).jaxpr
    for name in names:
        _, (uses_key,) = dce_jaxpr(jaxpr, [each == name for each in names])
        if uses_key:
            raise InputError(
                f"the encoder {cls.__name__} keeps random values in {name}, and only an nnx.Param "
                "is saved; store them in one, and read it through jax.lax.stop_gradient"
            )


def _check_unchanged(module: nnx.Module, before: dict[str, Any]) -> None:
    """Refuse a module whose call changes its state, since that change would be lost."""
    not_random = _other_arrays(module, but=(nnx.Param, nnx.RngState))
    for name, value in _other_arrays(module, but=nnx.Param).items():
        if before.get(name, value) is value:
            continue
        encoder = f"the encoder {type(module).__name__}"
        if name not in not_random:
            raise InputError(
                f"{encoder} draws random numbers from {name.rpartition('.')[0]} when it is called, "
                "as Dropout does; an encoder must be deterministic"
            )
        raise InputError(
            f"{encoder} changes {name} when it is called, and only an nnx.Param is trained and "
            "saved; use LayerNorm in place of BatchNorm"
        )
