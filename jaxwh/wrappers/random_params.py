"""Domain randomisation: new params for each episode."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core import random, spaces
from jaxwh.core.environment import StepResult
from jaxwh.core.errors import InputError, check_number, unknown_name
from jaxwh.core.reprs import Node
from jaxwh.core.spaces.parts import widest
from jaxwh.core.trees import HoldsEnvState, as_32_bit
from jaxwh.wrappers.base import Wrapper
from jaxwh.wrappers.penalties import env_params

_INNER, _DRAW = 0, 1  # the `fold_in` data for the inner env's key and for the sampler's


class DrawnState(HoldsEnvState, Node):
    """The state of a `RandomParams`."""

    env_state: Any
    drawn: dict[str, Any]  # this episode's values of the randomised params


@dataclasses.dataclass(frozen=True)
class RandomParams(Wrapper):
    """Domain randomisation: samples new params at every reset, including auto-resets.

    The params that are not sampled keep the values that the caller passes.

    A sampling function can be pickled only if it is defined at the top level of a module.

    Attributes:
        env: the environment to wrap.
        sampler: `{name: (low, high)}` to sample params uniformly, or a function `(key, params) ->
            params`. Ranges widen the spaces to fit. A function cannot do so, so pass it the params
            that give the widest spaces.
    """

    sampler: Callable[[Array, Any], Any] | Mapping[str, tuple[float, float]]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.sampler):
            object.__setattr__(self, "sampler", _Uniform.of(self.env, self.sampler))

    def inner_state(self, state: DrawnState) -> Any:
        return state.env_state

    def inner_params(self, state: DrawnState, params: Any) -> Any:
        return self._resolve(params).replace(**state.drawn)

    def initial_state(self, key: Array, params: Any) -> DrawnState:
        key, drawn = self._draw(key, params)
        return DrawnState(self.env.initial_state(key, params.replace(**drawn)), drawn)

    def restart(self, key: Array, state: DrawnState, params: Any) -> DrawnState:
        key, drawn = self._draw(key, params)
        return DrawnState(self.env.restart(key, state.env_state, params.replace(**drawn)), drawn)

    def advance(self, key: Array, state: DrawnState, action: Any, params: Any) -> StepResult:
        params = self.inner_params(state, params)
        moved, reward, terminated, info = self.env.advance(key, state.env_state, action, params)
        return DrawnState(moved, state.drawn), reward, terminated, info

    def action_space(self, params: Any = None) -> Any:
        return self._widest(self.env.action_space, params)

    def observation_space(self, params: Any = None) -> Any:
        return self._widest(self.env.observation_space, params)

    def reward_range(self, params: Any) -> tuple[float, float]:
        return -np.inf, np.inf

    def _draw(self, key: Array, params: Any) -> tuple[Array, dict[str, Any]]:
        """Return a key for the wrapped env, and the sampled params by name."""
        params = env_params(params)
        new = self.sampler(random.fold_in(key, _DRAW), params)  # type: ignore[operator]
        if type(new) is not type(params):
            raise TypeError(f"a sampler returns params.replace(...), not a {type(new).__name__}")
        names = [field.name for field in dataclasses.fields(params)]
        changed = [name for name in names if getattr(new, name) is not getattr(params, name)]
        return random.fold_in(key, _INNER), as_32_bit({k: getattr(new, k) for k in changed})

    def _widest(self, space_of: Callable[[Any], Any], params: Any) -> Any:
        if not isinstance(self.sampler, _Uniform):
            return space_of(params)
        params = self.default_params if params is None else params
        ends = jax.tree.map(lambda *pair: jnp.array(pair), *self.sampler.ends(params))
        return widest(space_of, ends, jax.tree.map(lambda _: 0, ends))


@dataclasses.dataclass(frozen=True)
class _Uniform:
    """Samples params uniformly. Unlike a closure, it hashes by value and can be pickled."""

    ranges: tuple[tuple[str, Any, Any], ...]  # name, low, high; integers for an integer param

    @classmethod
    def of(cls, env: Any, ranges: Mapping[str, Any]) -> "_Uniform":
        params, checked = env.default_params, []
        fields = {field.name: field for field in dataclasses.fields(params)}
        for name, limits in sorted(ranges.items()):
            if name not in fields:
                raise unknown_name(f"param of {env.name}", name, fields)
            if np.shape(limits) != (2,):
                raise InputError(f"the range of {name} must be (low, high), not {limits!r}")
            low, high = np.asarray(limits).tolist()
            check_number(f"the low end of {name}", low)
            check_number(f"the high end of {name}", high, low)
            whole = np.asarray(getattr(params, name)).dtype.kind != "f"
            whole &= fields[name].type not in (float, "float") and isinstance(low, int)
            checked.append((name, low, high) if whole else (name, float(low), float(high)))
        sampler = cls(tuple(checked))
        for end in sampler.ends(params):
            env.check_params(end)
        return sampler

    def __call__(self, key: Array, params: Any) -> Any:
        drawn = {}
        for index, (name, low, high) in enumerate(self.ranges):
            dtype = jnp.int32 if isinstance(low, int) else jnp.float32
            box = spaces.Box(low, high, jnp.shape(getattr(params, name)), dtype)
            drawn[name] = box.sample(random.fold_in(key, index))
        return params.replace(**drawn)

    def ends(self, params: Any) -> list[Any]:
        """The params with every range at its low end, and at its high end."""

        def full(name: str, value: Any) -> Any:
            shape = jnp.shape(getattr(params, name))
            return np.full(shape, value) if shape else value

        return [
            params.replace(**{name: full(name, limits[end]) for name, *limits in self.ranges})
            for end in (0, 1)
        ]
