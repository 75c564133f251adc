"""Score a policy from outside `jit`, including its task's own metrics if there are any."""

import math
import pkgutil
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxwh.batch.evaluate import summarised
from jaxwh.batch.recording import scores_of_each
from jaxwh.core.agents import agent_shape
from jaxwh.core.host_env import steps_on_host
from jaxwh.core.policy import Policy
from jaxwh.core.specs import nearest_spec
from jaxwh.reports.intervals import Samples


class Scored(NamedTuple):
    scores: dict[str, Any]  # as from `evaluate`
    samples: dict[str, Samples]
    assessment: Any = None  # of the same episodes, if the task has measures


def score(env: Any, params: Any, policy: Policy, key: Array, episodes: int) -> Scored:
    spec = nearest_spec("measures", env)
    if spec is None or spec.measures is None or env.steps_per_action > 1:
        each = scores_of_each(env, params, policy, key, episodes)
        samples = {name: Samples(x, None, (-math.inf, math.inf)) for name, x in each.items()}
        return Scored(summarised(env, each, np.int32(episodes)), samples)
    assessment = pkgutil.resolve_name(spec.measures)(env, params, policy, key, episodes)
    return Scored(assessment.scores, assessment.samples, assessment)


def usual_episodes(env: Any) -> int:
    """Return the default number of evaluation episodes.

    It is enough for 1,000 agents in total, or 100 for a Python (non-JAX) env, which is slow.
    """
    return 100 if steps_on_host(env) else math.ceil(1000 / math.prod(agent_shape(env)))
