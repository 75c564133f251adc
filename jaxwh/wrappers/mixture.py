"""Run a fraction of the episodes in a second environment."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.core import random
from jaxwh.core.environment import Environment, Info, StepResult
from jaxwh.core.errors import InputError, check_number
from jaxwh.core.masks import have_same_mask
from jaxwh.core.reprs import Node
from jaxwh.core.setting_rules import rules_of
from jaxwh.core.sparse import sparse_cond
from jaxwh.core.trees import HoldsEnvState, as_32_bit, resized, select, zeros_from
from jaxwh.wrappers.base import Wrapper

_INNER, _DRAW = 0, 1  # the `fold_in` data for the inner env's key and for the wrapper's own
_FIELDS = "env_state", "other_state"
_MIN_BATCH, _GROUPS = 128, 8  # a batch of at least this size is gathered an eighth at a time


class MixtureState(HoldsEnvState, Node):
    """The state of a `Mixture`: the states of both envs, and which of them is in use."""

    env_state: Any
    other_state: Any
    in_other: Array  # bool: the episode is in `other`, and `env_state` does not change


@dataclasses.dataclass(frozen=True)
class SplitByMixture(Wrapper):
    """Steps and observes each episode only in the env that the inner `Mixture` chose for it.

    On a CPU it groups a large batch's episodes by env, and runs all the wrappers down to the
    `Mixture` on each group. Placed outside an `ActionRepeat`, it therefore gathers once for each
    decision and not for each simulator step. An accelerator computes both envs and selects, because
    groups of unknown size would make it wait for the host.
    """

    def advance(self, key: Array, state: Any, action: Any, params: Any) -> StepResult:
        def advance(env: Environment, own: Any, key: Array, *rest: Any) -> StepResult:
            return env.advance(key, own, *rest)

        outputs = None
        for side in (False, True):
            own, inputs = _side_state(state, side), (key, action, params)
            function = self._on_side(side, advance)
            outputs = _agreeing(zeros_from(function, own, *inputs)[1:], outputs)
            moved, *rest = self._where(state, side, function, inputs, (own, *outputs))
            state, outputs = _with_side_state(state, side, moved), tuple(rest)
        return cast(StepResult, (state, *cast(Any, outputs)))

    def get_obs(self, state: Any, params: Any = None, key: Array | None = None) -> Any:
        inputs = self._resolve(params), key
        return self._read(lambda env, *args: env.get_obs(*args), state, inputs)

    def state_features(self, state: Any, params: Any) -> Array:
        """Return float32 [n] features of `state` under `params`, for a privileged critic.

        The second env's features are cut or zero-padded to the length of the first env's.
        """
        first = _side_env(self, False).state_features
        (size,) = jax.eval_shape(first, _side_state(state, False), params).shape
        return self._read(
            lambda env, *args: resized(env.state_features(*args), size), state, (params,)
        )

    def _action_mask(self, obs: Any) -> Array:
        return self._inner_mask(obs)  # `get_obs` passes the observation on unchanged

    def _read(self, ask: Callable[..., Any], state: Any, inputs: tuple[Any, ...]) -> Any:
        """Return `ask(env, env_state, *inputs)` for the env in which the episode runs."""
        answer = None
        for side in (False, True):
            function = self._on_side(side, ask)
            answer = _agreeing(zeros_from(function, _side_state(state, side), *inputs), answer)
            answer = self._where(state, side, function, inputs, answer)
        return answer

    def _on_side(self, side: bool, ask: Callable[..., Any]) -> Callable[..., Any]:
        """Bind `ask` to one env, jitted to be traced once and not for each `sparse_cond` branch."""
        return jax.jit(functools.partial(ask, _side_env(self, side)))

    def _where(self, state: Any, side: bool, function: Any, inputs: Any, otherwise: Any) -> Any:
        (mixed,) = filter(_is_mixed, jax.tree.leaves(state, _is_mixed))
        here, args = mixed.in_other == side, (_side_state(state, side), *inputs)
        if self.transition_gradients_enabled:
            return select(here, function(*args), otherwise)
        return sparse_cond(here, function, args, otherwise, _MIN_BATCH, _GROUPS)


@dataclasses.dataclass(frozen=True)
class Mixture(SplitByMixture):
    """Runs a random fraction of the episodes in a second environment.

    The two environments must have the same params, actions and observations, but may differ in the
    options that fix the shapes of their states. `other` starts its episodes with its own defaults
    for the params that depend on its options, such as the index of a floor.

    Each step computes both environments, except on a CPU with a batch of 128 or more.

    Attributes:
        env: the first environment.
        other: the second environment.
        share: the probability that an episode runs in `other`, from 0 to 1.
    """

    other: Environment
    share: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("the other env's share", self.share, 0, 1)

    def inner_state(self, state: MixtureState) -> Any:
        return state.env_state

    def initial_state(self, key: Array, params: Any) -> MixtureState:
        draw, _ = random.uniform_pair(random.to_words(random.fold_in(key, _DRAW)), 0)
        key = random.fold_in(key, _INNER)
        usual = self.other.default_params
        theirs = params.replace(**{k: getattr(usual, k) for k in rules_of(self.other).local_params})
        states = self.env.initial_state(key, params), self.other.initial_state(key, theirs)
        return MixtureState(*as_32_bit(states), draw < self.share)

    def restart(self, key: Array, state: MixtureState, params: Any) -> MixtureState:
        return self.initial_state(key, params)

    def restart_agents(self, key: Array, state: MixtureState, params: Any) -> MixtureState:
        return state.replace(
            env_state=self.env.restart_agents(key, state.env_state, params),
            other_state=self.other.restart_agents(key, state.other_state, params),
        )

    def is_truncated(self, state: MixtureState, params: Any) -> Array:
        return self._either(lambda env, own: env.is_truncated(own, params), state)

    def state_info(self, state: MixtureState, params: Any) -> Info:
        return self._either(lambda env, own: env.state_info(own, params), state)

    def potential(self, state: MixtureState, params: Any) -> Array:
        return self._either(lambda env, own: env.potential(own, params), state)

    def costs(self, before: Any, after: Any, info: Info, params: Any) -> dict[str, Array]:
        return self._either(lambda env, *own: env.costs(*own, info, params), before, after)

    def _action_mask(self, obs: Any) -> Array:
        if not have_same_mask(self.env, self.other):
            raise InputError(
                "envs that are mixed must have the same action_mask, since an observation does not "
                "say which of them it is from; put the mask in the observation"
            )
        return self._inner_mask(obs)

    def _either(self, ask: Callable[..., Any], *states: MixtureState) -> Any:
        own = ask(self.env, *(state.env_state for state in states))
        other = ask(self.other, *(state.other_state for state in states))
        return select(states[0].in_other, other, _agreeing(other, own))


def _side_env(env: Any, side: bool) -> Environment:
    """Return `env` with its `Mixture` replaced by the first env or, if `side`, by the second."""
    if isinstance(env, Mixture):
        return env.other if side else env.env
    if isinstance(env, SplitByMixture):
        return _side_env(env.env, side)
    return dataclasses.replace(env, env=_side_env(env.env, side))


def _side_state(state: Any, side: bool) -> Any:
    """Extract the state of `_side_env` from a state of the whole env."""
    field = _FIELDS[side]
    return jax.tree.map(
        lambda x: getattr(x, field) if _is_mixed(x) else x, state, is_leaf=_is_mixed
    )


def _with_side_state(state: Any, side: bool, own: Any) -> Any:
    def put(old: Any, new: Any) -> Any:
        return old.replace(**{_FIELDS[side]: new}) if _is_mixed(old) else new

    return jax.tree.map(put, state, own, is_leaf=_is_mixed)


def _is_mixed(node: Any) -> bool:
    return isinstance(node, MixtureState)


def _agreeing(new: Any, earlier: Any) -> Any:
    """Return `earlier` after checking that it has the shapes of `new`, or `new` if it is None."""
    if earlier is None:
        return new
    first, second = (jax.tree.map(jnp.shape, tree) for tree in (earlier, new))
    if first != second:
        raise InputError(f"envs that are mixed must agree in shape, but give {first} and {second}")
    return earlier
