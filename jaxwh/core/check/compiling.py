"""Find what would make JAX recompile an environment needlessly."""

import copy
import dataclasses
import inspect
from collections.abc import Iterator
from typing import Any

from jaxwh.core.check.signatures import first_step, named_leaves, same_structure
from jaxwh.core.environment import Environment

_LEAD = "The env recompiles needlessly:"


def faults(env: Any, params: Any) -> Iterator[str]:
    """Yield a message for each cause of needless recompilation."""
    for field in dataclasses.fields(params):
        number = isinstance(getattr(params, field.name), float)
        static = not field.metadata.get("pytree_node", True)
        if static and (number or field.name == "max_steps_in_episode"):
            yield (
                f"{_LEAD} `params.{field.name}` is static, so each new value compiles again. "
                "Remove its `pytree_node=False`."
            )
    if not same_structure(env.default_params, env.default_params):
        yield (
            f"{_LEAD} `default_params` has a static field whose value differs on every call. Build "
            "that value once, outside the property."
        )
    if not _equals_its_twin(env):
        yield (
            f"{_LEAD} two envs built alike are not equal, so each is compiled separately. Keep "
            "only numbers, strings and tuples on `self`, and build arrays and functions where they "
            "are used."
        )
    before, after = first_step(env, env.step, params)
    old, new = named_leaves("state", before[1]), named_leaves("state", after[1])
    if weak := [path for path in old if old[path].weak_type != new[path].weak_type]:
        yield (
            f"{_LEAD} the type of `{'`, `'.join(weak)}` is weak after a reset but not after a "
            "step, or the reverse, so `step` compiles twice. Give a dtype: jnp.float32(0) in place "
            "of 0.0."
        )


def _equals_its_twin(env: Any) -> bool:
    if not isinstance(env, Environment):  # gymnax envs compare by identity, which is fine
        return hash(env) == hash(env)
    build = type(env.unwrapped)
    try:
        inspect.signature(build).bind()
    except TypeError:  # it needs arguments
        pairs = [(env, copy.deepcopy(env))]
    else:
        pairs = [(env, copy.deepcopy(env)), (build(), build())]
    try:
        return all(a == b and hash(a) == hash(b) for a, b in pairs)
    except ValueError:  # raised when `==` compares two arrays
        return False
