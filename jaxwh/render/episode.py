"""Record one episode, its last state included, as NumPy arrays for a painter."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.batch.recording import first_episodes
from jaxwh.batch.runner import Transition
from jaxwh.core.environment import StepResult
from jaxwh.core.errors import InputError
from jaxwh.core.policy import Policy
from jaxwh.wrappers.base import Wrapper, unwrap_state

MAX_STEPS = 10_000


@dataclasses.dataclass(frozen=True, repr=False)
class Episode:
    length: int  # steps
    states: Any  # of the bare env; every leaf [length + 1, ...]
    actions: Any  # every leaf [length, ...]
    rewards: np.ndarray  # [length]
    ending: str  # the outcome's key in `info`, "terminated" or "timed out"; "" until the end
    info: dict[str, Any]  # of the last step
    params: Any = None  # that the bare env was under

    def __repr__(self) -> str:
        return (
            f"<{self.length:,} steps, {self.ending or 'going on'}, return {self.rewards.sum():.5g}>"
        )

    def state(self, index: int) -> Any:
        return jax.tree.map(lambda leaf: leaf[index], self.states)


def record(env: Any, params: Any, policy: Policy, key: Array, number: int = 0) -> Episode:
    """One of the episodes that `evaluate` scores with the same key."""
    env, limit = _Revealing(env), int(params.max_steps_in_episode)
    if limit > MAX_STEPS:
        raise InputError(f"to draw an episode, set max_steps_in_episode to at most {MAX_STEPS:,}")
    rows, (length,), info = first_episodes(env, params, policy, key, [number], _pick, limit)
    before, actions, rewards = rows
    states = jax.tree.map(lambda *x: np.concatenate(x), before, info.pop("state_after"))
    info = jax.tree.map(lambda leaf: leaf[0], info)
    ending = ending_of(env, info["terminated"], info["truncated"], info)
    return Episode(int(length), states, actions, rewards, ending, info, info.pop("bare_params"))


def _pick(step: Transition) -> tuple[Any, Any]:
    return (step.info.pop("state_before"), step.action, step.reward), step.info


@jax.jit(static_argnums=0)
def observe(env: Any, state: Any, params: Any) -> Any:
    """The bare env's observation of one recorded state. Any noise in it is drawn afresh."""
    return env.get_obs(state, params, jax.random.key(jnp.int32(getattr(state, "time", 0))))


def ending_of(env: Any, terminated: Any, truncated: Any, info: dict[str, Any]) -> str:
    """`Episode.ending` after a step."""
    outcomes = [name for name in env.outcomes.values() if info[name]]
    plain = "terminated" if terminated else "timed out" if truncated else ""
    return outcomes[0] if outcomes else plain


@dataclasses.dataclass(frozen=True)
class _Revealing(Wrapper):
    """Puts the bare env's states in `info`, before auto-reset replaces the last of them."""

    def advance(self, key: Array, state: Any, action: Any, params: Any) -> StepResult:
        moved, reward, terminated, info = self.env.advance(key, state, action, params)
        before, bare_params = unwrap_state(self.env, state, params)
        after, _ = unwrap_state(self.env, moved, params)
        shown = {"state_before": before, "state_after": after, "bare_params": bare_params}
        return moved, reward, terminated, info | shown
