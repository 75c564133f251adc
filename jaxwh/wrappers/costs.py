"""Report an env's costs in `info`, so that metrics and scores include them."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxwh.core.environment import Info, StepResult
from jaxwh.core.errors import InputError, unknown_name
from jaxwh.wrappers.action_repeat import ActionRepeat
from jaxwh.wrappers.base import Wrapper


def cost_key(name: str) -> str:
    """Return the key of `info` under which `WithCosts` reports the cost `name`."""
    return f"cost/{name}"


def checked_cost_names(env: Any, names: Iterable[str] | None = None) -> tuple[str, ...]:
    """Return `names`, by default all of `env`'s costs. Raise `InputError` if it lacks one."""
    if not (known := getattr(getattr(env, "unwrapped", env), "cost_names", ())):
        raise InputError(
            f"{env.name} has no costs; a jaxwh.Environment lists its costs in cost_names, and "
            "measures them in costs()"
        )
    names = tuple(known if names is None else names)
    for name in names:
        if name not in known:
            raise unknown_name("cost", str(name), known)
    return names


def measure_costs(
    env: Any, names: Iterable[str], before: Any, after: Any, info: Info, params: Any
) -> dict[str, Array]:
    """Return the entries `names` of `env.costs(before, after, info, params)`, as float32."""
    costs = env.costs(before, after, info, params)
    if missing := [name for name in names if name not in costs]:
        raise InputError(f"{env.name} lists {missing[0]!r} in cost_names, but costs() omits it")
    return {name: jnp.asarray(costs[name], jnp.float32) for name in names}


@dataclasses.dataclass(frozen=True)
class WithCosts(Wrapper):
    """Adds each of `env.costs` to `info` as `cost/NAME`, and leaves the reward unchanged.

    Each entry is float32 in the shape of the reward. It is in `summed_info`, so metrics and scores
    report its mean sum over an episode as `info/cost/NAME`.

    Attributes:
        env: the environment to wrap, which must have `cost_names`. Costs are measured on every
            simulator step, so any `ActionRepeat` goes outside this wrapper.
        names: the costs to report, or a single one. By default it reports them all.
    """

    names: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        names = (self.names,) if isinstance(self.names, str) else self.names
        object.__setattr__(self, "names", checked_cost_names(self.env, names))
        if _repeats_actions(self.env):
            raise InputError(
                "costs are measured on every simulator step, so WithCosts must be inside "
                "ActionRepeat, as in ActionRepeat(WithCosts(env), 4)"
            )

    @property
    def summed_info(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.env.summed_info, *map(cost_key, self.names))))

    def advance(self, key: Array, state: Any, action: Any, params: Any) -> StepResult:
        moved, reward, terminated, info = self.env.advance(key, state, action, params)
        entries = {}
        for name, cost in measure_costs(self.env, self.names, state, moved, info, params).items():
            if cost.shape not in ((), self.agent_shape):
                raise InputError(
                    f"the cost {name} of {self.name} has the shape {cost.shape}, but must be a "
                    f"scalar or have the reward's shape, {self.agent_shape}"
                )
            entries[cost_key(name)] = jnp.broadcast_to(cost, self.agent_shape)
        return moved, reward, terminated, info | entries


def reporting_costs(env: Any, names: Iterable[str] | None = None) -> Any:
    """Insert `WithCosts` into a wrapped env, inside any action repeat.

    Args:
        env: the environment.
        names: the costs that it must report. By default they are all of them.

    Returns:
        An env with the same states, observations and rewards. It is `env` itself if that already
        reports those costs.
    """
    missing = [x for x in checked_cost_names(env, names) if cost_key(x) not in env.summed_info]
    if not missing:
        return env
    if _repeats_actions(env):
        return dataclasses.replace(env, env=reporting_costs(env.env, missing))
    return WithCosts(env, missing)


def _repeats_actions(env: Any) -> bool:
    return isinstance(env, ActionRepeat) or (isinstance(env, Wrapper) and _repeats_actions(env.env))
