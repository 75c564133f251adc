"""The base config of learners, and the types that pass between a learner and the training loop."""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
from flax import struct
from jax import Array

from jaxwh.core.agents import one_agents_space
from jaxwh.core.errors import check_count
from jaxwh.core.reprs import Node
from jaxwh.core.spaces import Space
from jaxwh.core.spaces.parts import concrete

MAX_BATCH = 2**30

Metrics = dict[str, Array]


def static(default: Any, *, kw_only: bool = False) -> Any:
    """Return a config field with this `default` that is static (not traced) under `jit`.

    Use it for a setting that fixes a shape or selects code. With `kw_only`, the field is
    keyword-only, so the positional arguments of subclasses keep their positions.
    """
    return struct.field(default=default, pytree_node=False, kw_only=kw_only)


class LearnerConfig(struct.PyTreeNode):
    """The hyperparameters of a learner, as a pytree. Sizes and switches are `static`.

    The other numbers are traced. A subclass adds fields with defaults, and needs no decorator.
    """

    # Number of simulator steps to train for, rounded down to whole updates (at least one).
    total_steps: int = static(1_000_000)
    num_envs: int = static(1024)  # Number of parallel environments.
    num_steps: int = static(32)  # Number of steps that each environment takes in one rollout.

    # Rollouts in one update. A subclass may make it a static field.
    rollouts_per_update = 1
    # Whether the learner obeys an env's action mask. To support masks, make it a static field.
    mask_actions = False

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if isinstance(value, list) and not field.metadata.get("pytree_node", True):
                object.__setattr__(self, field.name, tuple(value))  # static fields must hash

    @property
    def batch_size(self) -> int:
        """The number of transitions in one rollout."""
        return self.num_envs * self.num_steps

    def check(self) -> None:
        """Raise `InputError` for invalid settings. Traced numbers are not checked."""
        check_count("total_steps", self.total_steps, high=2**62)
        for name in ("num_envs", "num_steps", "rollouts_per_update"):
            check_count(name, getattr(self, name))
        check_count("num_envs x num_steps", self.batch_size, high=MAX_BATCH)


class Spaces(NamedTuple):
    """An environment's spaces, which are all that acting and learning need to know of it.

    Attributes:
        observation: the space of one agent's observation.
        action: the space of one agent's action.
    """

    observation: Space
    action: Space

    @classmethod
    def of(cls, env: Any, params: Any = None) -> Self:
        """Return one agent's spaces in `env`, under `params` or else the default params."""
        with jax.ensure_compile_time_eval():  # the bounds must be numbers, even in `jit`
            params = env.default_params if params is None else params
            both = env.observation_space(params), env.action_space(params)
            return cls(*(concrete(one_agents_space(env, space)) for space in both))


class Decision(NamedTuple):
    """The result of `Learner.act`.

    Attributes:
        action: the action, in the learner's `action_space`.
        memory: the next recurrent state, or None.
        extras: arrays that `learn` receives in the rollout, such as a log-probability.
    """

    action: Any  # in the learner's `action_space`
    memory: Any = None
    extras: Any = None  # arrays that `learn` gets back in the rollout, such as a log-probability


class TrainState(Node):
    """Everything that training carries from one update to the next, and that a checkpoint holds.

    Attributes:
        hook_state: the state of the `Hook`, if there is one.
        key: the random key of the next update.
    """

    # The learner sets the first five fields, and all but `agent` may be None. The agent holds the
    # weights, normalisers and target networks, from which acting and fine-tuning start.
    agent: Any
    opt_state: Any = None  # the rest of the learner's state, such as the optimisers' states
    buffer: Any = None  # state that is too large to copy, such as a replay buffer
    # a `RunningMeanVariance` of `running_return`, which is used to scale rewards
    return_moments: Any = None
    running_return: Any = None  # each environment's running discounted return, [num_envs]

    # The training loop's fields.
    runner: Any = None  # the parallel environments' state, as a `RunnerState`
    # the lower and upper action bounds used in training, or None unless the actions are a Box
    action_bounds: Any = None
    hook_state: Any = None
    key: Any = None
    num_updates: Any = None  # the number of updates applied, an int32 scalar
    # the number of the update that produced a non-finite value, an int32 scalar counted from 1, or
    # 0 if none has
    failed_update: Any = None


class Learned(NamedTuple):
    """The result of `Learner.learn`. A plain tuple is accepted too."""

    state: TrainState
    metrics: Metrics  # scalars
    advantage: Array | None = None  # [time, num_envs], for a hook


class Status(NamedTuple):
    """The entries of an update's metrics that the run loop reads. Their names are reserved."""

    update: Any
    rollout_steps: Any  # simulator steps
    non_finite_rewards: Any
    failed_update: Any
