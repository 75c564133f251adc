"""`playground:NAME`: MuJoCo Playground's environments, on MJX's pure JAX implementation."""

import copy
import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, Self

from mujoco import mjx
from mujoco_playground import registry, wrapper

from jaxwh.core.errors import InputError
from jaxwh.core.suites.base import SuiteState, building
from jaxwh.core.suites.physics import DEFAULT_TIME_LIMIT, PhysicsEnv

_NESTING = "__"  # stands for the dot in a nested name, since a dot marks a learner's settings
# These entries of a config are for Playground's own wrappers, or for its Warp implementation.
_NOT_OPTIONS = "action_repeat", "impl", "naccdmax", "naconmax", "njmax", "vision", "vision_config"


@dataclasses.dataclass(frozen=True, eq=False)
class PlaygroundEnv(PhysicsEnv):
    """A MuJoCo Playground env. The options of an id are the entries of its default config."""

    suite = "playground"
    packages = "playground", "mujoco", "mujoco-mjx"
    replaced_wrappers = (*PhysicsEnv.replaced_wrappers, wrapper.BraxAutoResetWrapper)  # type: ignore[assignment]

    @classmethod
    def task_names(cls) -> Iterable[str]:
        suites = registry.dm_control_suite, registry.locomotion, registry.manipulation
        return [name for suite in suites for name in suite.ALL_ENVS]

    @classmethod
    def task_options(cls, name: str) -> Mapping[str, Any]:
        config = registry.get_default_config(name).to_dict()
        return _flattened({name: x for name, x in config.items() if name not in _NOT_OPTIONS})

    @classmethod
    def load(cls, name: str, options: dict[str, Any]) -> Any:
        changes = {
            name.replace(_NESTING, "."): list(x) if isinstance(x, tuple) else x
            for name, x in options.items()
        }
        if "impl" in registry.get_default_config(name):
            changes["impl"] = "jax"
        return registry.load(name, config_overrides=changes)

    @classmethod
    def from_object(cls, env: Any) -> Self:
        config = env.unwrapped._config
        if config.get("vision"):
            raise InputError("Playground renders observations with Warp, which jaxwh does not use")
        env, limit = cls.without_wrappers(env, config.get("episode_length", DEFAULT_TIME_LIMIT))
        return cls(env if env.mjx_model.impl == mjx.Impl.JAX else _in_pure_jax(env), limit)

    @property
    def model(self) -> Any:
        return self.env.mj_model

    def pose(self, state: SuiteState) -> dict[str, Any]:
        data = state.env_state.data
        return {name: getattr(data, name) for name in ("qpos", "mocap_pos", "mocap_quat")}


def _in_pure_jax(env: Any) -> Any:
    """Return a pure JAX copy of an env that uses Warp.

    The envs in a Warp batch share buffers, so they cannot be reset individually.
    """
    if env is not env.unwrapped:
        raise InputError(
            f"{type(env).__name__} wraps an env that uses Warp; load that env with "
            "config_overrides={'impl': 'jax'}"
        )
    env = copy.copy(env)
    env._config = copy.deepcopy(env._config)
    env._config.impl = "jax"
    with building():
        env._mjx_model = mjx.put_model(env.mj_model, impl="jax")
    return env


def _flattened(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for name, value in config.items():
        if isinstance(value, Mapping):
            entries |= _flattened(value, prefix + name + _NESTING)
        else:
            entries[prefix + name] = tuple(value) if isinstance(value, list) else value
    return entries


ADAPTER = PlaygroundEnv
