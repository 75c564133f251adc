"""`brax:NAME`: Brax's environments."""

import dataclasses
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Self

from brax import envs

from jaxwh.core.suites.base import SuiteState, argument_defaults
from jaxwh.core.suites.physics import DEFAULT_TIME_LIMIT, PhysicsEnv


@dataclasses.dataclass(frozen=True, eq=False)
class BraxEnv(PhysicsEnv):
    """A Brax env. The options of an id are the arguments of its class, such as `backend`."""

    suite = "brax"
    packages = "brax", "mujoco", "mujoco-mjx"

    @classmethod
    def task_names(cls) -> Iterable[str]:
        return envs._envs

    @classmethod
    def task_options(cls, name: str) -> Mapping[str, Any]:
        return argument_defaults(envs._envs[name])

    @classmethod
    def load(cls, name: str, options: dict[str, Any]) -> Any:
        with warnings.catch_warnings():  # Brax warns for every model; jaxwh's docs say it once
            warnings.filterwarnings("ignore", "Brax System.* not actively being maintained")
            return envs.get_environment(name, **options)

    @classmethod
    def from_object(cls, env: Any) -> Self:
        return cls(*cls.without_wrappers(env, DEFAULT_TIME_LIMIT))

    @property
    def model(self) -> Any:
        return self.env.sys.mj_model if hasattr(self.env, "sys") else None

    def pose(self, state: SuiteState) -> dict[str, Any]:
        return {"qpos": state.env_state.pipeline_state.q}


ADAPTER = BraxEnv
