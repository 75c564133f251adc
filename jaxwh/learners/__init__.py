"""Learning algorithms, jitted end to end. Importing this package imports no JAX."""

from typing import Any

from jaxwh.core import naming
from jaxwh.core.errors import InputError, unknown_name

ALGORITHMS = {
    "ppo": "jaxwh.learners.ppo.trainer:PPO",
    "ppo-lagrangian": "jaxwh.learners.ppo.lagrangian:PPOLagrangian",
    "sac": "jaxwh.learners.sac:SAC",
    "dqn": "jaxwh.learners.dqn:DQN",
    "pqn": "jaxwh.learners.pqn:PQN",
}
DEFAULT_ALGO = "ppo"


def find_learner(algo: str) -> Any:
    """Return the subclass of `Learner` that a short name or `module:Name` refers to."""
    from jaxwh.learners.base import Learner

    if algo not in ALGORITHMS and ":" not in algo:
        raise InputError(
            f"{unknown_name('algo', algo, ALGORITHMS)} Give your own learner as module:Name"
        )
    return naming.find_class(ALGORITHMS.get(algo, algo), Learner, "learner")


def algo_name(algo: Any) -> str:
    """Return the name that a run records for `algo`, a learner's class or any of its names."""
    if not isinstance(algo, str | type):
        raise InputError(f"algo must be a name, or a subclass of jaxwh.Learner, not {algo!r}")
    name = algo.strip() if isinstance(algo, str) else naming.class_name(algo)
    find_learner(name)
    return {reference: short for short, reference in ALGORITHMS.items()}.get(name, name)
