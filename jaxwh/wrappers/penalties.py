"""Subtract weighted costs from the reward, with weights that may be traced and may be annealed."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.core.environment import StepResult
from jaxwh.core.errors import InputError, check_count, check_number
from jaxwh.wrappers.base import Wrapper
from jaxwh.wrappers.costs import checked_cost_names, measure_costs
from jaxwh.wrappers.shaping import Annealing, ShapingState


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PenaltyParams:
    """An env's params together with traced weights for its `Penalties` wrapper.

    Pass it wherever that env takes params. The env's own params can be read and replaced as if they
    were its fields.

    Attributes:
        env_params: the params of the env beneath the wrapper, or None for its defaults.
        penalties: `{name: weight}` for any of the env's costs, in place of the wrapper's weights
            for them. Like any param, a weight is a scalar, or [num_envs] in a batch.
    """

    env_params: Any
    penalties: dict[str, Any]

    def __getattr__(self, name: str) -> Any:
        # The guard stops `copy` and `pickle`, which probe a blank instance, from recursing.
        if name.startswith("_") or name == "env_params":
            raise AttributeError(name)
        return getattr(self.env_params, name)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with `changes` to `penalties`, to `env_params` or to any param in it."""
        penalties = changes.pop("penalties", self.penalties)
        params = changes.pop("env_params", self.env_params)
        return type(self)(params.replace(**changes) if changes else params, penalties)


def env_params(params: Any) -> Any:
    """Return the env's own params from `params`, which may be `PenaltyParams`."""
    return params.env_params if isinstance(params, PenaltyParams) else params


def with_default_params(env: Any, params: Any) -> Any:
    """Return `params`, with `env`'s defaults in place of None, even inside `PenaltyParams`."""
    if isinstance(params, PenaltyParams):
        return params.replace(env_params=with_default_params(env, params.env_params))
    return env.default_params if params is None else params


def check_penalties(env: Any, penalties: Any) -> None:
    """Raise `InputError` unless `env` has a `Penalties` wrapper that can take these weights."""
    if not isinstance(penalties, Mapping):
        raise InputError(f"penalties must be a dict of weights by cost name, not {penalties!r}")
    checked_cost_names(env, penalties)
    while not isinstance(env, Penalties):
        if not isinstance(env, Wrapper):
            raise InputError(
                f"penalty weights are given, but {env.name} has no Penalties wrapper to apply "
                "them; wrap it in Penalties(env, {}), or set aids.penalties for the run, even to 0"
            )
        env = env.env


@dataclasses.dataclass(frozen=True)
class Penalties(Annealing):
    """Subtracts a weighted sum of `env.costs` from each reward.

    The reward without the penalties is `info["task_reward"]`. It takes either the params of `env`,
    or `PenaltyParams`, whose weights are traced and override its own.

    Attributes:
        env: the environment to wrap, which must have `cost_names`.
        weights: the weight of each cost, as `{name: weight}`.
        anneal_steps: the number of this wrapper's steps, in each environment, over which the
            penalties grow linearly from zero. A policy that is fully penalised for accidents from
            the start learns to stand still. With 0, they apply in full at once.
        backoff: how far a timeout rewinds the annealing schedule of its environment, as a multiple
            of the time limit. The penalties then settle where episodes that time out take about
            1 / `backoff` of all steps, so a hard task does not teach the policy to give up.
        start: the point in the annealing schedule at which `reset` starts, from 0 to 1. With 1, the
            penalties apply in full until `backoff` lowers them.
    """

    weights: Any  # {name of a cost: weight}
    anneal_steps: int = 0
    backoff: float = 0.0
    start: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        weights = dict(self.weights)
        check_count("anneal_steps", self.anneal_steps, 0)
        check_number("the penalties' backoff", self.backoff, 0)
        check_number("the penalties' start", self.start, 0, 1)
        for name in checked_cost_names(self.env, weights):
            if isinstance(weights[name], jax.core.Tracer):
                raise InputError(
                    f"the penalty for {name} is traced, so it belongs in the params: pass "
                    f"PenaltyParams(params, {{{name!r}: weight}})"
                )
            check_number(f"the penalty for {name}", weights[name])
        object.__setattr__(self, "weights", tuple(sorted(weights.items())))

    def advance(self, key: Array, state: ShapingState, action: Any, params: Any) -> StepResult:
        weights, params = self._weights(params), env_params(params)
        moved, reward, terminated, info = self.env.advance(key, state.env_state, action, params)
        costs = measure_costs(self.env, weights, state.env_state, moved, info, params)
        penalty = sum(weights[name] * costs[name] for name in sorted(weights))
        if self.anneal_steps:
            penalty *= state.age.astype(jnp.float32) / self.anneal_steps
        state = ShapingState(moved, jnp.minimum(state.age, self.anneal_steps - 1) + 1)
        return state, reward - penalty, terminated, {"task_reward": reward, **info}

    def _weights(self, params: Any) -> dict[str, Any]:
        given = params.penalties if isinstance(params, PenaltyParams) else {}
        check_penalties(self, given)
        for name, weight in given.items():
            if shape := jnp.shape(weight):
                raise InputError(
                    f"the penalty for {name} must be a scalar in one environment, not {shape}"
                )
        return dict(self.weights) | given

    def _resolve(self, params: Any) -> Any:
        return super()._resolve(with_default_params(self, params))

    # The wrapped env is given only its own params.

    def inner_params(self, state: ShapingState, params: Any) -> Any:
        return env_params(params)

    def initial_state(self, key: Array, params: Any) -> ShapingState:
        state = super().initial_state(key, env_params(params))
        return state.replace(age=jnp.int32(round(self.start * self.anneal_steps)))

    def restart(self, key: Array, state: ShapingState, params: Any) -> ShapingState:
        fresh = super().restart(key, state, params := env_params(params))
        if not (self.backoff and self.anneal_steps):
            return fresh
        steps = self.backoff * self._resolve(params).max_steps_in_episode / self.steps_per_action
        setback = jnp.minimum(steps * self.is_truncated(state, params), state.age)
        return fresh.replace(age=state.age - setback.astype(jnp.int32))

    def action_space(self, params: Any = None) -> Any:
        return super().action_space(env_params(params))

    def observation_space(self, params: Any = None) -> Any:
        return super().observation_space(env_params(params))

    def step_seconds(self, params: Any) -> float | None:
        return super().step_seconds(env_params(params))

    def check_params(self, params: Any) -> None:
        super().check_params(env_params(params))
