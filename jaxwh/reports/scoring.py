"""Score a policy by `evaluate`, and by its task's own measures where it has any."""

import pkgutil
from typing import Any

import jax
from jax import Array

from jaxwh.batch.evaluate import evaluate
from jaxwh.core.policy import Policy
from jaxwh.core.registry import nearest_spec


def score(env: Any, params: Any, policy: Policy, key: Array, episodes: int) -> tuple[Any, Any]:
    """`evaluate`'s scores on the host, and the `Assessment` of the same episodes or None."""
    spec = nearest_spec("measures", env)
    if spec is None or spec.measures is None or env.steps_per_action > 1:
        return jax.device_get(evaluate(env, params, policy, key, episodes)), None
    assessment = pkgutil.resolve_name(spec.measures)(env, params, policy, key, episodes)
    return assessment.scores, assessment
