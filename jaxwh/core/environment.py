"""The base environment: gymnax's API on top of three pure functions."""

import dataclasses
import math
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxwh.core import random
from jaxwh.core.actions import sanitise
from jaxwh.core.errors import INT32_MAX, InputError, check_count, check_number
from jaxwh.core.fusion import compute_once, disable_compute_once, in_one_kernel
from jaxwh.core.gymnax_base import GymnaxEnvironment, GymnaxParams, GymnaxState, gymnax_spaces
from jaxwh.core.reprs import Node, brief, keep_repr
from jaxwh.core.setting_rules import rules_of
from jaxwh.core.sparse import Gathering, sparse_cond
from jaxwh.core.trees import as_32_bit, select

Info = dict[str, Any]
StepResult = tuple[Any, Array, Array, Info]  # state, reward, terminated, info
Step = tuple[Any, Any, Array, Array, Array, Info]  # obs, state, reward, terminated, truncated, info

_RESET_KEY, _OBSERVE_KEY, _AGENTS_KEY = 1, 2, 3  # `random.sibling` indices of the step's key
# The smallest batch of single-agent envs in which only ended episodes compute a final observation.
_MIN_BATCH_TO_SENSE_FEW = 128


class EnvState(Node, GymnaxState):
    """The base class of environment states. Subclasses add fields and need no decorator."""

    # the number of steps taken in this episode, an int32 scalar that `Environment` increments
    time: Array


class EnvParams(struct.PyTreeNode, GymnaxParams):
    """The base class of an environment's params, which are all traced.

    Subclasses add fields and need no decorator.
    """

    max_steps_in_episode: int = 1000  # the time limit in steps, at which an episode is truncated


@dataclasses.dataclass(frozen=True, eq=False)
class Environment(GymnaxEnvironment):
    """The base class of environments, whose methods are pure functions.

    A subclass is a frozen dataclass whose fields are its options. It implements six members:
    `default_params`, `action_space`, `observation_space`, `initial_state`, `transition` and
    `get_obs`. From those, this class builds `reset` and `step`, with the time limit, auto-reset and
    the handling of invalid actions. Every array is for one environment, with no batch axis.

    A subclass with discrete actions may also define `action_mask(obs)`; see `jaxwh.core.masks`.
    """

    # A field, so that it is hashed: otherwise a differentiable copy would reuse compiled code that
    # stops gradients.
    _transition_gradients_enabled: bool = dataclasses.field(default=False, kw_only=True, repr=False)

    _has_costly_reset = False  # if so, a large batch resets only the envs whose episodes ended
    _reset_gathering = Gathering(min_batch=256)  # how those envs are gathered, given one agent
    # If true, a CPU runs the whole step as one kernel, which is faster only for a tiny step.
    _steps_in_one_kernel = False

    # Members that a subclass must implement.

    @property
    def default_params(self) -> Any:
        """The default params, as an instance of a subclass of `EnvParams`."""
        return super().default_params

    def action_space(self, params: Any) -> Any:
        """Return the space of actions under `params`, from `jaxwh.spaces`."""
        raise NotImplementedError

    def observation_space(self, params: Any) -> Any:
        """Return the space of observations under `params`, from `jaxwh.spaces`."""
        raise NotImplementedError

    def initial_state(self, key: Array, params: Any) -> Any:
        """Sample the first state of an episode.

        Args:
            key: a random key.
            params: the env's params.

        Returns:
            An `EnvState` whose `time` is 0.
        """
        raise NotImplementedError

    def transition(self, key: Array, state: Any, action: Array, params: Any) -> StepResult:
        """Apply one action. The caller advances `time` and applies the time limit.

        Args:
            key: a random key.
            state: the state before the step.
            action: a valid action, in the shape of `action_space`.
            params: the env's params.

        Returns:
            The next state, the scalar reward, a scalar bool for whether the episode terminated, and
            a dict of arrays as `info`.
        """
        raise NotImplementedError

    def get_obs(self, state: Any, params: Any = None, key: Array | None = None) -> Any:
        """Observe a state.

        Args:
            state: the state.
            params: the env's params.
            key: a random key for sensor noise.

        Returns:
            An observation in the shape of `observation_space`.
        """
        raise NotImplementedError

    # Members that a subclass may override.

    cost_names: ClassVar[tuple[str, ...]] = ()  # the names of the costs that `costs` returns

    @property
    def outcomes(self) -> Mapping[str, str]:
        """The ways an episode can terminate, as {name of its rate: boolean key in `info`}."""
        return {}

    @property
    def summed_info(self) -> tuple[str, ...]:
        """The keys of `info` whose numbers add up over steps, as rewards do.

        `ActionRepeat` sums them over its repeated steps. Metrics and scores report the mean of each
        one's sum over an episode.
        """
        return ()

    @property
    def solved_score(self) -> float | None:
        """The mean return that counts as solving the task under its default params, or None."""
        return None

    def reward_range(self, params: Any) -> tuple[float, float]:
        """Return the lowest and the highest reward of one valid step under `params`."""
        return -math.inf, math.inf

    def step_seconds(self, params: Any) -> float | None:
        """Return the simulated seconds of one step under `params`, or None if there is no clock."""
        return None

    def state_info(self, state: Any, params: Any) -> Info:
        """Return entries of `info` that describe `state`, such as an action mask.

        `step` calls this method after any auto-reset, with the state that it returns and `params`.
        """
        return {}

    def potential(self, state: Any, params: Any) -> Array:
        """Return a scalar that rises as `state` nears the goal under `params`, for shaping."""
        raise InputError(f"{self.name} has no potential, so its reward cannot be shaped")

    def costs(self, before: Any, after: Any, info: Info, params: Any) -> dict[str, Array]:
        """Compute the costs of one step, which `Penalties` can subtract from the reward.

        Args:
            before: the state before the step.
            after: the state after it, before any reset.
            info: the step's `info`.
            params: the env's params.

        Returns:
            A scalar for each of `cost_names`.
        """
        return {}

    def observation_features(self, obs: Any) -> Array:
        """Return float32 [n] features of the Dict observation `obs`, for `WithFeatures`."""
        raise InputError(f"{self.name} has no features to add to its observation")

    def state_features(self, state: Any, params: Any) -> Array:
        """Return float32 [n] features of `state` under `params`, for a privileged critic.

        By default they are all the numbers in the state.
        """
        leaves = map(jnp.ravel, jax.tree.leaves(state))
        numbers = [x for x in leaves if not jnp.issubdtype(x.dtype, jax.dtypes.prng_key)]
        return jnp.concatenate(numbers, dtype=jnp.float32)

    def draw(self, state: Any, params: Any) -> Any:
        """Return a uint8 [height, width, 3] picture of `state`, or None to draw the observation.

        It is not jitted, and `state` and `params` hold NumPy arrays.
        """
        return None

    def check_params(self, params: Any) -> None:
        """Raise `InputError` if `params` are invalid. `make` calls it. Arrays are not checked."""
        limit = params.max_steps_in_episode
        if not isinstance(limit, Array):
            check_count("max_steps_in_episode", limit)
        for field in dataclasses.fields(params):
            if isinstance(field.default, float):
                check_number(field.name, getattr(params, field.name))

    # Members for wrappers. Stepping is separate from observing, so a wrapper observes only once.

    def advance(self, key: Array, state: Any, action: Any, params: Any) -> StepResult:
        """Call `transition` with any action, valid or not, and advance `time`.

        Args:
            key: a random key.
            state: the state before the step.
            action: an action in the shape of `action_space`. An invalid one terminates the episode
                with a NaN reward, and sets `info["invalid_action"]`.
            params: the env's params.

        Returns:
            `(state, reward, terminated, info)`, as from `transition`.
        """
        action, invalid = sanitise(self.action_space(params), action)
        moved, reward, terminated, info = self.transition(key, state, action, params)
        moved = moved.replace(time=jnp.minimum(state.time, INT32_MAX - 1) + 1)
        outcomes = {name: info[name] & ~invalid for name in self.outcomes.values()}
        reward = jnp.where(invalid, jnp.nan, reward).astype(jnp.float32)
        return moved, reward, terminated | invalid, {**info, **outcomes, "invalid_action": invalid}

    def restart(self, key: Array, state: Any, params: Any) -> Any:
        """Return the first state of the episode that follows the one that ended in `state`.

        The default is `initial_state` of `key` and `params`. Override this method to carry values
        over from one episode to the next.
        """
        return self.initial_state(key, params)

    @property
    def agent_shape(self) -> tuple[int, ...]:
        """`(agents,)` for a multi-agent env, and otherwise `()`. See `jaxwh.core.agents`."""
        return ()

    def restart_agents(self, key: Array, state: Any, params: Any) -> Any:
        """Start a new episode for each finished agent in `state`, using `key` and `params`.

        Until this is called, `advance` keeps a finished agent idle, with its outcome in `info`. A
        wrapper that takes several steps at once therefore never spans two of an agent's episodes.

        Returns:
            The new state.
        """
        return state

    def advance_and_restart_agents(
        self, key: Array, state: Any, action: Any, params: Any
    ) -> StepResult:
        """Call `advance` with `key`, `state`, `action` and `params`, and then `restart_agents`.

        Returns:
            `(state, reward, terminated, info)`.
        """
        state, reward, terminated, info = self.advance(key, state, action, params)
        if self.agent_shape:
            state = self.restart_agents(random.sibling(key, _AGENTS_KEY), state, params)
        return state, reward, terminated, info

    def sense(self, key: Array, state: Any, params: Any) -> Any:
        """Return `get_obs` of `state` and `params`, with a key that is independent of `key`."""
        return self.get_obs(state, params, random.sibling(key, _OBSERVE_KEY))

    @property
    def unwrapped(self) -> "Environment":
        """The env beneath all wrappers."""
        return self

    @property
    def steps_per_action(self) -> int:
        """The maximum number of simulator steps in one `step`."""
        return 1

    # gymnax's API.

    @partial(jax.jit, static_argnames="self")
    def reset(self, key: Array, params: Any = None) -> tuple[Any, Any]:
        """Start an episode.

        Args:
            key: a random key.
            params: the env's params, by default `default_params`.

        Returns:
            The first observation and state.
        """
        return self.reset_env(key, params)

    @partial(jax.jit, static_argnames="self")
    def step(self, key: Array, state: Any, action: Any, params: Any = None) -> Step:
        """Take a step, and start a new episode if this one ends.

        Args:
            key: a new random key.
            state: the state before the step.
            action: an action in the shape of `action_space`.
            params: the env's params, by default `default_params`.

        Returns:
            `(obs, state, reward, terminated, truncated, info)`, of which the middle three are
            scalars. When the episode ends, `obs` and `state` already belong to the next one, and
            the last observation of the old one is `info["final_observation"]`.
        """
        with disable_compute_once(self._steps_in_one_kernel):
            return self._step_and_reset(key, state, action, self._resolve(params))

    def _step_and_reset(self, key: Array, state: Any, action: Any, params: Any) -> Step:
        final_obs, moved, reward, terminated, info = self.step_env(key, state, action, params)
        truncated = self.is_truncated(moved, params)
        ended, restart = terminated | truncated, (random.sibling(key, _RESET_KEY), moved, params)
        # Choose the state and then observe, rather than observe both: under jit, XLA deletes
        # `final_obs` for a caller that ignores it, and the sensors run once.
        if self.unwrapped._has_costly_reset and not self.transition_gradients_enabled:
            # Jitted to be traced once, and not for each of `sparse_cond`'s branches.
            new = jax.jit(lambda *args: as_32_bit(self.restart(*args)))
            sense = partial(_jitted_sense, self)
            agents = math.prod(self.unwrapped.agent_shape)
            least, *passes = self.unwrapped._reset_gathering
            state = sparse_cond(ended, new, restart, moved, least // agents, *passes)
            obs = sense(key, state, params)
            # If the caller reads `final_obs`, the sensors run again only where an episode ended.
            least = _MIN_BATCH_TO_SENSE_FEW // agents
            final_obs = sparse_cond(ended, sense, (key, moved, params), obs, least)
        else:
            state = as_32_bit(select(ended, self.restart(*restart), moved))
            if self._steps_in_one_kernel:
                results = state, moved, reward, terminated, truncated
                state, moved, reward, terminated, truncated = in_one_kernel(results)
                final_obs = self.sense(key, moved, params)
            obs = self.sense(key, state, params)
        obs, state = self._apply_transition_gradient_policy(obs, state)
        ending = {"terminated": terminated, "truncated": truncated, "final_observation": final_obs}
        info = info | ending | self.state_info(state, params)
        return obs, state, reward, terminated, truncated, info

    def reset_env(self, key: Array, params: Any = None) -> tuple[Any, Any]:
        """Return what `reset` does for `key` and `params`, without `jit`."""
        params = self._resolve(params)
        state = as_32_bit(self.initial_state(key, params))
        return self.sense(key, state, params), state

    def step_env(
        self, key: Array, state: Any, action: Any, params: Any = None
    ) -> tuple[Any, Any, Array, Array, Info]:
        """Like `step` on `key`, `state`, `action` and `params`, but with no time limit or reset.

        Returns:
            `(obs, state, reward, terminated, info)`.
        """
        params = self._resolve(params)
        state, reward, terminated, info = self.advance_and_restart_agents(
            key, as_32_bit(state), action, params
        )
        state = as_32_bit(state)
        if self.unwrapped._has_costly_reset:
            obs = _jitted_sense(self, key, state, params)
        else:
            # Otherwise `final_observation` would recompute the transition in a non-vectorised
            # kernel.
            state = compute_once(state)
            obs = self.sense(key, state, params)
        obs, state = self._apply_transition_gradient_policy(obs, state)
        return obs, state, reward, terminated, info | self.state_info(state, params)

    @property
    def num_actions(self) -> int:
        """The number of discrete actions, or the length of a continuous one."""
        space = self.action_space(self.default_params)
        return space.n if isinstance(space, gymnax_spaces.Discrete) else space.shape[0]

    def with_transition_gradients(self) -> Self:
        """Return a copy through whose steps `jax.grad` flows, if the env supports that."""
        if not self.supports_transition_gradients:
            raise ValueError(f"{self.name} does not support transition gradients")
        return dataclasses.replace(self, _transition_gradients_enabled=True)

    # Equal envs share compiled code. Comparing `vars` also covers a subclass that sets attributes
    # in its own `__init__`.

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        """Show the class name and the options that differ from their defaults."""
        usual = {field.name: field.default for field in dataclasses.fields(self) if field.repr}
        usual |= rules_of(self).implied_options() if self.unwrapped is self else {}
        changed = []
        for name, default in usual.items():
            value = getattr(self, name, default)
            text = brief(value) if hasattr(value, "ndim") else repr(value)
            if text not in (repr(default), "()"):
                changed.append(f"{name}={text}")
        return f"{type(self).__name__}({', '.join(changed)})"

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        keep_repr(cls)

    def _resolve(self, params: Any) -> Any:
        return as_32_bit(self.default_params if params is None else params)


@partial(jax.jit, static_argnums=0)
def _jitted_sense(env: Environment, key: Array, state: Any, params: Any) -> Any:
    """`env.sense`, jitted so that it is traced once although a step calls it three times."""
    return env.sense(key, state, params)
