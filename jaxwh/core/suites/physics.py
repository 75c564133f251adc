"""The base adapter for Brax and MuJoCo Playground, whose states have `obs`, `reward` and `done`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from brax.envs.wrappers import training
from jax import Array

from jaxwh.core import spaces
from jaxwh.core.environment import StepResult
from jaxwh.core.errors import InputError
from jaxwh.core.suites.base import (
    SuiteEnv,
    SuiteState,
    as_after_reset,
    call,
    raw_key,
    reset_shapes,
    unbounded_space,
)
from jaxwh.core.trees import as_32_bit

DEFAULT_TIME_LIMIT = 1000  # steps, as in Brax's own training
_PRIVILEGED = "privileged_state"  # the entry of an observation that only a critic may see


@dataclasses.dataclass(frozen=True, eq=False)
class PhysicsEnv(SuiteEnv):
    """An env that is simulated from a MuJoCo model. Its `metrics` become the step's `info`."""

    replaced_wrappers = (
        training.AutoResetWrapper,
        training.EpisodeWrapper,
        training.EvalWrapper,
        training.VmapWrapper,
    )

    @property
    def model(self) -> Any:
        """The `mujoco.MjModel`, or None if the env has none."""
        raise NotImplementedError

    def pose(self, state: SuiteState) -> dict[str, Any]:
        """Return the fields of `mujoco.MjData` that place the bodies in `state`, by name."""
        raise NotImplementedError

    @classmethod
    def without_wrappers(cls, env: Any, usual_limit: int) -> tuple[Any, int]:
        """Return the bare env, and its `EpisodeWrapper`'s time limit or else `usual_limit`."""
        env, removed = cls.unwrap(env)
        if type(env).__name__.endswith("DomainRandomizationVmapWrapper"):  # both suites have one
            raise InputError(
                f"{type(env).__name__} steps a whole batch, and jaxwh needs a single environment; "
                "leave out the randomization_fn"
            )
        for wrapper in removed:
            if isinstance(wrapper, training.EpisodeWrapper):
                if wrapper.action_repeat != 1:
                    raise InputError(
                        "jaxwh removes Brax's EpisodeWrapper, and with it the action_repeat; use "
                        "jaxwh.wrappers.ActionRepeat instead"
                    )
                return env, int(wrapper.episode_length)
        return env, usual_limit

    def action_space(self, params: Any = None) -> spaces.Box:
        return spaces.Box(-1.0, 1.0, (self.env.action_size,), jnp.float32)

    def observation_space(self, params: Any = None) -> Any:
        shapes = _for_the_policy(reset_shapes(self.env).obs)
        found = jax.tree.map(unbounded_space, shapes)
        return spaces.Dict(found) if isinstance(found, dict) else found

    def step_seconds(self, params: Any) -> float | None:
        with jax.ensure_compile_time_eval():
            return float(self.env.dt) if hasattr(self.env, "dt") else None

    def initial_state(self, key: Array, params: Any) -> SuiteState:
        return SuiteState(jnp.int32(0), as_32_bit(call(self.env, "reset", raw_key(key))))

    def transition(self, key: Array, state: SuiteState, action: Array, params: Any) -> StepResult:
        before = as_after_reset(state.env_state, reset_shapes(self.env))
        after = as_32_bit(call(self.env, "step", before, action))
        return state.replace(env_state=after), after.reward, after.done != 0, dict(after.metrics)

    def get_obs(self, state: SuiteState, params: Any = None, key: Array | None = None) -> Any:
        return _for_the_policy(state.env_state.obs)

    def state_features(self, state: SuiteState, params: Any) -> Array:
        obs = state.env_state.obs
        if isinstance(obs, Mapping) and _PRIVILEGED in obs:
            return obs[_PRIVILEGED]
        raise InputError(f"{self.name} has no {_PRIVILEGED} for a critic to see")


def _for_the_policy(obs: Any) -> Any:
    if not isinstance(obs, Mapping):
        return obs
    return {name: x for name, x in obs.items() if name != _PRIVILEGED}
