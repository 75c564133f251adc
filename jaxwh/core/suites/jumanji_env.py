"""`jumanji:ID`: Jumanji's environments."""

import copy
import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import Any

import jax.numpy as jnp
import jumanji
import numpy as np
from jax import Array
from jumanji import registration, specs, wrappers

from jaxwh.core import spaces
from jaxwh.core.environment import StepResult
from jaxwh.core.errors import InputError
from jaxwh.core.suites.base import (
    SuiteEnv,
    SuiteState,
    argument_defaults,
    as_after_reset,
    call,
    raw_key,
    reset_shapes,
    unbounded_space,
)
from jaxwh.core.trees import as_32_bit

_MASK = "action_mask"
_LONG_EPISODE = 10_000  # steps, for a game with no limit; enough for the tile 16,384 in 2048


class JumanjiState(SuiteState):
    """Jumanji's state, plus the observation and the truncation flag from its `TimeStep`."""

    obs: Any
    cut_short: Array  # bool: whether the env itself truncated the episode


@dataclasses.dataclass(frozen=True, eq=False)
class JumanjiEnv(SuiteEnv):
    """A Jumanji env. A multi-agent task is presented as one agent that gets the summed reward.

    The options of an id are the arguments of its class that are numbers, and `time_limit`.
    """

    suite = "jumanji"
    packages = ("jumanji",)
    replaced_wrappers = wrappers.AutoResetWrapper, wrappers.VmapWrapper

    @classmethod
    def task_names(cls) -> Iterable[str]:
        return jumanji.registered_environments()

    @classmethod
    def task_options(cls, name: str) -> Mapping[str, Any]:
        spec = registration._REGISTRY[name]
        defaults = argument_defaults(registration.load(spec.entry_point)) | spec.kwargs
        if defaults.get("time_limit", 0) is None:  # the env derives it from its size
            defaults["time_limit"] = jumanji.make(name).time_limit
        return defaults

    @classmethod
    def load(cls, name: str, options: dict[str, Any]) -> Any:
        return jumanji.make(name, **options)

    @classmethod
    def from_object(cls, env: Any) -> "JumanjiEnv":
        env, _ = cls.unwrap(env)
        limit = getattr(env.unwrapped, "time_limit", None)
        kind = MaskedJumanjiEnv if _mask_shape(env) else JumanjiEnv
        if limit is None:
            return kind(env, _LONG_EPISODE)
        return kind(_with_time_limit(env, limit + 1), limit)

    def check_params(self, params: Any) -> None:
        super().check_params(params)
        limit, has_own = params.max_steps_in_episode, hasattr(self.env.unwrapped, "time_limit")
        if has_own and isinstance(limit, int) and limit > self.time_limit:
            raise InputError(
                f"max_steps_in_episode is {limit:,}, which is past the env's time_limit of "
                f"{self.time_limit:,}; set time_limit instead, or for an env object pass it to the "
                "constructor"
            )

    def action_space(self, params: Any = None) -> Any:
        return _action_space(self.env)

    def observation_space(self, params: Any = None) -> Any:
        return _observation_space(self.env)

    def initial_state(self, key: Array, params: Any) -> JumanjiState:
        state, first = call(self.env, "reset", raw_key(key))
        obs = _as_dicts(first.observation)
        return as_32_bit(JumanjiState(jnp.int32(0), state, obs, jnp.asarray(False)))

    def transition(self, key: Array, state: JumanjiState, action: Array, params: Any) -> StepResult:
        spec, shapes = self.env.action_spec, reset_shapes(self.env)[0]
        if _has_joint_mask(self.env):
            action = jnp.stack(jnp.unravel_index(action, _mask_shape(self.env)))
        before = as_after_reset(state.env_state, shapes)
        after, step = call(self.env, "step", before, action.astype(spec.dtype))
        terminated = step.last() & jnp.all(step.discount == 0)
        state = state.replace(
            env_state=as_after_reset(after, shapes),
            obs=as_after_reset(_as_dicts(step.observation), state.obs),
            cut_short=step.last() & ~terminated,
        )
        return as_32_bit((state, step.reward.sum(), terminated, dict(step.extras or {})))

    def get_obs(self, state: JumanjiState, params: Any = None, key: Array | None = None) -> Any:
        return state.obs

    def is_truncated(self, state: JumanjiState, params: Any) -> Array:
        return super().is_truncated(state, params) | state.cut_short


@dataclasses.dataclass(frozen=True, eq=False)
class MaskedJumanjiEnv(JumanjiEnv):
    """A Jumanji env whose observation says which actions are allowed."""

    @property
    def summed_info(self) -> tuple[str, ...]:
        return ("masked_actions",)

    def action_mask(self, obs: dict[str, Any]) -> Array:
        """Return which actions `obs` allows: bool [actions], or [agents, actions]."""
        mask = jnp.asarray(obs[_MASK], bool)
        return mask.ravel() if _has_joint_mask(self.env) else mask

    def transition(self, key: Array, state: JumanjiState, action: Array, params: Any) -> StepResult:
        mask = self.action_mask(state.obs)
        allowed = jnp.take_along_axis(mask, action[..., None], -1)[..., 0] | ~mask.any(-1)
        state, reward, terminated, info = super().transition(key, state, action, params)
        masked = jnp.sum(~allowed, dtype=jnp.float32)
        return state, reward, terminated, info | {"masked_actions": masked}


def _with_time_limit(env: Any, limit: int) -> Any:
    """A copy of `env` and its wrappers, with another time limit.

    Most of Jumanji's envs report their time limit as a termination. The caller sets that limit one
    step later than jaxwh's, so that only a true end of the task terminates an episode.
    """
    env = copy.copy(env)
    if isinstance(env, wrappers.Wrapper):
        env._env = _with_time_limit(env._env, limit)
    else:
        env.time_limit = limit
    return env


def _as_dicts(obs: Any) -> Any:
    """An observation with dicts in place of its named tuples and dataclasses."""
    if dataclasses.is_dataclass(obs):
        obs = {field.name: getattr(obs, field.name) for field in dataclasses.fields(obs)}
    obs = obs._asdict() if hasattr(obs, "_asdict") else obs
    return {name: _as_dicts(x) for name, x in obs.items()} if isinstance(obs, Mapping) else obs


def _mask_shape(env: Any) -> tuple[int, ...]:
    mask = getattr(env.observation_spec, "_specs", {}).get(_MASK)
    return () if mask is None else tuple(mask.shape)


@functools.lru_cache
def _has_joint_mask(env: Any) -> bool:
    """Whether the mask is over combinations of an action's parts, like Sudoku's cell and digit."""
    spec = env.action_spec
    is_multiple = isinstance(spec, specs.MultiDiscreteArray)
    return is_multiple and _mask_shape(env) == tuple(np.ravel(spec.num_values).tolist())


@functools.lru_cache
def _action_space(env: Any) -> Any:
    spec, mask = env.action_spec, _mask_shape(env)
    if _has_joint_mask(env):  # separately sampled parts could not respect a joint mask
        return spaces.Discrete(int(np.prod(mask)))
    if isinstance(spec, specs.DiscreteArray):
        return spaces.Discrete(int(spec.num_values))
    if isinstance(spec, specs.MultiDiscreteArray):
        return spaces.MultiDiscrete(spec.num_values)
    if mask and mask[:-1] == spec.shape:  # MultiCVRP gives its choices as a range of integers
        return spaces.MultiDiscrete(np.full(spec.shape, mask[-1]))
    return spaces.Box(np.asarray(spec.minimum), np.asarray(spec.maximum), spec.shape, spec.dtype)


@functools.lru_cache
def _observation_space(env: Any) -> Any:
    """Return an unbounded space, since some envs, such as TSP, exceed the bounds in their specs."""

    def space(shapes: Any) -> Any:
        if isinstance(shapes, Mapping):
            return spaces.Dict({name: space(x) for name, x in shapes.items()})
        return unbounded_space(shapes)

    return space(_as_dicts(reset_shapes(env)[1].observation))


ADAPTER = JumanjiEnv
