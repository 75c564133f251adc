"""Compatibility with programs written for Gymnasium's own envs of the same names.

Such programs set constants and the state as attributes, and pass options to `reset`.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxwh.core.errors import InputError, check_count, check_float32, check_number
from jaxwh.envs.classic.acrobot import Acrobot
from jaxwh.envs.classic.cartpole import CartPole
from jaxwh.envs.classic.mountain_car import MountainCar, MountainCarContinuous
from jaxwh.envs.classic.pendulum import Pendulum
from jaxwh.envs.tabular.taxi import Taxi

# Gymnasium's constants that are not params here, because they are derived from params or fixed.
_DERIVED: dict[type, dict[str, Callable[[Any], Any]]] = {
    CartPole: {
        "total_mass": lambda params: params.masspole + params.masscart,
        "polemass_length": lambda params: params.masspole * params.length,
        "kinematics_integrator": lambda params: "euler",
    },
    Acrobot: {
        "AVAIL_TORQUE": lambda params: [-params.torque, 0.0, params.torque],
        "book_or_nips": lambda params: "book",
    },
    MountainCarContinuous: {"min_action": lambda params: -1.0, "max_action": lambda params: 1.0},
}
# The range that each entry of the initial state is sampled from, or None if it is always 0.
_STARTS: dict[type, list[tuple[float, float] | None]] = {
    CartPole: [(-0.05, 0.05)] * 4,
    Acrobot: [(-0.1, 0.1)] * 4,
    MountainCar: [(-0.6, -0.4), None],
    MountainCarContinuous: [(-0.6, -0.4), None],
    Pendulum: [(-math.pi, math.pi), (-1.0, 1.0)],
}


def _entry(table: Mapping[type, Any], env: Any, default: Any) -> Any:
    return next((x for kind, x in table.items() if isinstance(env, kind)), default)


class ParamsAsAttributes:
    """A mixin that exposes an adapter's params as attributes: `env.length` is `env.params.length`.

    Attributes:
        jax_env: the JAX environment behind the adapter.
        params: its current params.
        state: its current state.
    """

    jax_env: Any
    params: Any
    state: Any

    def __getattr__(self, name: str) -> Any:
        # `copy` and `pickle` look up attributes on an object that is not yet initialised.
        if name.startswith("_") or "_batch" not in vars(self):
            raise AttributeError(name)
        if param := self._param_for(name):
            return getattr(self.params, param)
        if name in (derived := _entry(_DERIVED, self.jax_env, {})):
            return derived[name](self.params)
        if name in self._options():
            return getattr(self.jax_env.unwrapped, name)
        if isinstance(self.jax_env, Taxi) and name in ("encode", "decode", "action_mask"):
            return getattr(self.jax_env, name)
        if isinstance(self.jax_env, Taxi) and name == "s":
            return self.state.index
        if isinstance(self.jax_env, Taxi) and name == "P":  # cached, since loops index it often
            return vars(self).setdefault("P", _transitions(self.jax_env, self.params))
        return object.__getattribute__(self, name)  # raises, keeping any property's own error

    def __setattr__(self, name: str, value: Any) -> None:
        if "_batch" not in vars(self) or name.startswith("_") or hasattr(type(self), name):
            super().__setattr__(name, value)
        elif param := self._param_for(name):
            check_float32(name, value)
            self.jax_env.check_params(params := self.params.replace(**{param: value}))
            self.params = params
        elif isinstance(self.jax_env, Taxi) and name == "s":
            check_count("s", value, 0, self.jax_env.observation_space().n - 1)
            self.state = self.state.replace(index=np.full_like(self.state.index, value))
        elif name in _entry(_DERIVED, self.jax_env, {}) or name in self._options():
            now = getattr(self, name)
            if value != now and not (isinstance(now, float) and math.isclose(value, now)):
                raise InputError(
                    f"{name} is {now!r} and cannot be set, because it is an option, a derived "
                    "value or a constant; give options to make, and set params by their own names"
                )
        else:
            super().__setattr__(name, value)
        if name == "params":
            vars(self).pop("P", None)

    def _param_for(self, name: str) -> str | None:
        """Return the param for the attribute `name`, or None. Gymnasium's Acrobot uses capitals."""
        name = name.lower() if isinstance(self.jax_env, Acrobot) else name
        return name if name in getattr(self.params, "__dataclass_fields__", ()) else None

    def _options(self) -> list[str]:
        return [field.name for field in dataclasses.fields(self.jax_env.unwrapped)]


def _transitions(taxi: Taxi, params: Any) -> dict[int, dict[int, list[tuple[Any, ...]]]]:
    """Return Gymnasium's transition table `P`."""
    columns = (np.asarray(table).tolist() for table in taxi.tables(params)[:3])
    return {
        state: {action: [(1.0, *each)] for action, each in enumerate(zip(*row, strict=True))}
        for state, row in enumerate(zip(*columns, strict=True))
    }


def with_numbers(state: Any, numbers: Any) -> Any:
    """Return a classic task's `state` with the values of an array [n] or [n, num_envs]."""
    names = getattr(state, "vector_fields", None)
    if names is None:
        raise InputError(f"the state must be a {type(state).__name__}, as from state.replace(...)")
    numbers = np.asarray(numbers, np.float32)
    if numbers.shape != np.shape(state) or not np.isfinite(numbers).all():
        raise InputError(
            f"the state must be finite numbers of shape {np.shape(state)}, for {', '.join(names)}"
        )
    return state.replace(**dict(zip(names, numbers, strict=True)))


def start_mover(env: Any, options: Mapping[str, Any] | None) -> Callable[[Any], Any] | None:
    """Return a function that maps a default initial state into the range that `options` ask for.

    It returns None if there are no options.
    """
    if not options:
        return None
    usual = _entry(_STARTS, env, [])
    known = ("x_init", "y_init") if isinstance(env, Pendulum) else ("low", "high") * bool(usual)
    for name, value in options.items():
        if name not in known:
            remedy = f"it takes {' and '.join(known)}" if known else "set the env's params"
            raise InputError(f"reset takes no option {name!r}; {remedy}")
        check_number(name, float(value))
    if isinstance(env, Pendulum):
        halves = (float(options.get(k, high)) for k, (_, high) in zip(known, usual, strict=True))
        wanted = [(-half, half) for half in halves]
    else:
        low, high = (float(options.get(k, end)) for k, end in zip(known, usual[0], strict=True))
        wanted = [(low, high)] * len(usual)
    if any(low > high for low, high in wanted):
        raise InputError(f"reset's options {dict(options)} put a range's low end above its high")

    def move(state: Any) -> Any:
        each = zip(state, usual, wanted, strict=True)
        return with_numbers(state, [np.interp(x, old, new) if old else x for x, old, new in each])

    return move


def render_modes(env: Any, modes: list[str]) -> list[str]:
    """Return `modes`, plus any other render modes that the env supports."""
    return [*modes, "ansi"] if isinstance(env, Taxi) else modes


def constant_info(env: Any) -> dict[str, float]:
    """Return the constant entries of `info` in Gymnasium's env. Taxi's moves have probability 1."""
    return {"prob": 1.0} if isinstance(env, Taxi) else {}
