"""Fast reinforcement learning in JAX.

Exports are lazy, because importing gymnax starts a JAX backend and `import jaxwh` must not.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Not lazy: importing the registry is what gives Gymnasium the ids.
from jaxwh.core.registry import make, register, registered

if TYPE_CHECKING:
    from jaxwh import adapters as adapters
    from jaxwh import wrappers as wrappers
    from jaxwh.batch.evaluate import evaluate as evaluate
    from jaxwh.batch.rollout import Trajectory as Trajectory
    from jaxwh.batch.rollout import rollout as rollout
    from jaxwh.batch.vector import VectorEnv as VectorEnv
    from jaxwh.core import spaces as spaces
    from jaxwh.core.check import check_env as check_env
    from jaxwh.core.environment import Environment as Environment
    from jaxwh.core.environment import EnvParams as EnvParams
    from jaxwh.core.environment import EnvState as EnvState
    from jaxwh.core.errors import EnvCheckFailed as EnvCheckFailed
    from jaxwh.core.policy import random_policy as random_policy
    from jaxwh.envs.warehouse.maps.reading import read_map as read_map
    from jaxwh.ppo.config import PPOConfig as PPOConfig
    from jaxwh.ppo.returns import discounted_returns as discounted_returns
    from jaxwh.ppo.returns import gae as gae
    from jaxwh.ppo.returns import n_step_targets as n_step_targets
    from jaxwh.ppo.returns import td_targets as td_targets
    from jaxwh.ppo.trainer import PPO as PPO
    from jaxwh.reports.measures import assess as assess
    from jaxwh.reports.sweeps import sweep as sweep
    from jaxwh.reports.trajectories import save_trajectories as save_trajectories
    from jaxwh.runs.reproducing import reproduce as reproduce
    from jaxwh.runs.run import Run as Run
    from jaxwh.runs.run import load as load
    from jaxwh.runs.training import train as train

__version__ = "0.2.0"

_MODULES = {"adapters": "adapters", "spaces": "core.spaces", "wrappers": "wrappers"}
_HOMES = {
    "Environment": "core.environment",
    "EnvParams": "core.environment",
    "EnvState": "core.environment",
    "check_env": "core.check",
    "EnvCheckFailed": "core.errors",
    "random_policy": "core.policy",
    "read_map": "envs.warehouse.maps.reading",
    "VectorEnv": "batch.vector",
    "Trajectory": "batch.rollout",
    "rollout": "batch.rollout",
    "evaluate": "batch.evaluate",
    "PPO": "ppo.trainer",
    "PPOConfig": "ppo.config",
    "discounted_returns": "ppo.returns",
    "n_step_targets": "ppo.returns",
    "td_targets": "ppo.returns",
    "gae": "ppo.returns",
    "assess": "reports.measures",
    "save_trajectories": "reports.trajectories",
    "Run": "runs.run",
    "load": "runs.run",
    "train": "runs.training",
    "reproduce": "runs.reproducing",
    "sweep": "reports.sweeps",
}
__all__ = ["make", "register", "registered", *_MODULES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"jaxwh.{_MODULES[name]}")
    if name in _HOMES:
        return getattr(import_module(f"jaxwh.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'jaxwh' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
