"""`craftax:ID`: Craftax and Craftax-Classic."""

import dataclasses
import functools
import importlib
from collections.abc import Iterable, Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from craftax.craftax_env import make_craftax_env_from_name
from jax import Array

from jaxwh.core import spaces
from jaxwh.core.environment import EnvParams, StepResult
from jaxwh.core.errors import INT32_MAX
from jaxwh.core.sparse import Gathering
from jaxwh.core.suites.base import SuiteEnv, SuiteState, building, call, raw_key

_GAMES, _VIEWS = ("Craftax-Classic", "Craftax"), ("Symbolic", "Pixels")


@dataclasses.dataclass(frozen=True, eq=False)
class CraftaxEnv(SuiteEnv):
    """A Craftax env. Its static params are options, and its other numbers are params.

    `info["achievements/NAME"]` is 1 on the step that unlocks an achievement, so its mean sum over
    an episode is the achievement's success rate.
    """

    suite = "craftax"
    packages = ("craftax",)
    # On a CPU, generating a world costs about a hundred steps, so small passes avoid unused worlds.
    _reset_gathering = Gathering(min_batch=2, passes=256, accelerator_passes=16)

    @classmethod
    def task_names(cls) -> Iterable[str]:
        return [f"{game}-{view}-v1" for game in _GAMES for view in _VIEWS]

    @classmethod
    def task_options(cls, name: str) -> Mapping[str, Any]:
        symbolic = make_craftax_env_from_name(name.replace("Pixels", "Symbolic"), False)
        return dataclasses.asdict(symbolic.static_env_params)

    @classmethod
    def load(cls, name: str, options: dict[str, Any]) -> Any:
        env = make_craftax_env_from_name(name, auto_reset=False)
        return type(env)(env.static_env_params.replace(**options))

    @classmethod
    def from_object(cls, env: Any) -> Self:
        return cls(env, env.default_params.max_timesteps)

    @property
    def default_params(self) -> Any:
        defaults = self.env.default_params
        kind: Any = type(defaults)
        numbers = {name: getattr(defaults, name) for name in _param_names(kind)}
        return _params_class(kind)(max_steps_in_episode=self.time_limit, **numbers)

    @property
    def summed_info(self) -> tuple[str, ...]:
        achievements = sorted(_module(self.env, "constants").Achievement, key=lambda x: x.value)
        return tuple(f"achievements/{each.name.lower()}" for each in achievements)

    def action_space(self, params: Any = None) -> spaces.Discrete:
        return spaces.Discrete(self.env.num_actions)

    def observation_space(self, params: Any = None) -> spaces.Box:
        # Craftax declares 0 to 1, but the full game's symbolic observations leave that range.
        shape = self.env.observation_space(self.env.default_params).shape
        bounds = (0.0, 1.0) if len(shape) > 1 else (-np.inf, np.inf)
        return spaces.Box(*bounds, shape, jnp.float32)

    def initial_state(self, key: Array, params: Any) -> SuiteState:
        _, state = call(self.env, "reset_env", raw_key(key), self._own(params))
        return SuiteState(jnp.int32(0), state)

    def transition(self, key: Array, state: SuiteState, action: Array, params: Any) -> StepResult:
        before, own = state.env_state, self._own(params)
        _, after, reward, done, _ = call(self.env, "step_env", raw_key(key), before, action, own)
        unlocked = (after.achievements & ~before.achievements).astype(jnp.float32)
        info = dict(zip(self.summed_info, unlocked, strict=True))
        return state.replace(env_state=after), reward, done, info

    def get_obs(self, state: SuiteState, params: Any = None, key: Array | None = None) -> Array:
        return self.env.get_obs(state.env_state).astype(jnp.float32)

    def draw(self, state: SuiteState, params: Any) -> np.ndarray:
        pixels = np.asarray(_renderer(self.env)(state.env_state)).clip(0, 255).astype(np.uint8)
        return pixels.repeat(3, 0).repeat(3, 1)

    def _own(self, params: Any) -> Any:
        """Return Craftax's params with its time limit disabled, since it reports a termination."""
        defaults = self.env.default_params
        numbers = {name: getattr(params, name) for name in _param_names(type(defaults))}
        return defaults.replace(max_timesteps=INT32_MAX, **numbers)


def _param_names(kind: Any) -> list[str]:
    numbers = (x.name for x in dataclasses.fields(kind) if isinstance(x.default, int | float))
    return [name for name in numbers if name != "max_timesteps"]


@functools.cache
def _params_class(kind: Any) -> Any:
    """Return a subclass of `EnvParams` with the numeric fields of Craftax's params class `kind`."""
    defaults = {name: getattr(kind, name) for name in _param_names(kind)}
    annotations = {name: type(x) for name, x in defaults.items()}
    return type("CraftaxParams", (EnvParams,), {"__annotations__": annotations, **defaults})


def _module(env: Any, name: str) -> Any:
    """The module `name` of the game that `env` plays, which is Craftax or Craftax-Classic."""
    game = type(env.static_env_params).__module__.split(".")[1]
    return importlib.import_module(f"craftax.{game}.{name}")


@functools.lru_cache
def _renderer(env: Any) -> Any:
    size = _module(env, "constants").BLOCK_PIXEL_SIZE_IMG
    with building():
        return jax.jit(_module(env, "renderer").make_craftax_pixel_renderer(size))


ADAPTER = CraftaxEnv
