"""The interface that a learning algorithm implements, and that the training loops call."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, ClassVar

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from jaxwh.batch.agents import AgentBatch
from jaxwh.batch.runner import Transition, action_keys
from jaxwh.batch.sharding import ONE_DEVICE, DeviceAxis
from jaxwh.batch.vector import VectorEnv
from jaxwh.core import naming, random
from jaxwh.core.agents import agent_shape
from jaxwh.core.errors import InputError, check_count
from jaxwh.core.host_env import steps_on_host
from jaxwh.core.masks import allowed_actions, has_action_mask, warn_if_mask_is_lost
from jaxwh.core.spaces import Space
from jaxwh.core.suites import adapted
from jaxwh.core.trees import tree_bytes
from jaxwh.learners.actions import unit_space
from jaxwh.learners.hooks import Hook
from jaxwh.learners.privileged import WithStateFeatures
from jaxwh.learners.types import Decision, Learned, LearnerConfig, Metrics, Spaces, TrainState


class LearnerInterface:
    """The settings and methods of an algorithm. Subclass `Learner`, which adds training to them.

    Args:
        env: a jaxwh or gymnax environment, or its `Spaces`. With only the spaces, the learner can
            act and learn, but the caller must step the environment.
        config: an instance of the class's `Config`. By default it has the default values.
        devices: the devices to shard the parallel environments over.
        encoder: a flax module from one observation to a vector of features.
        hook: a `Hook`, to run between updates.

    Attributes:
        given_config: the config as it was given.
        config: the config in use, which differs from `given_config` only in a multi-agent
            environment. There the agents share the policy and each counts as an environment, so
            `num_envs` is multiplied by their number.
        device_axis: the collective sums and means over devices, for a learner that sets
            `learns_per_device`.
    """

    Config: ClassVar[type[LearnerConfig]] = LearnerConfig
    # The prefix of the learner's settings. By default it is the class name in lower case.
    name: ClassVar[str] = ""
    # Settings for an env that has no preset, by the names that `--set` takes.
    untuned_preset: ClassVar[Mapping[str, Any]] = {}
    # The metrics that stop training if they are not finite. The agent's arrays are always checked.
    must_be_finite: ClassVar[tuple[str, ...]] = ("loss", "grad_norm")
    # The parts of the agent that acting does not need. Fine-tuning reinitialises them if their
    # shapes have changed.
    training_only: ClassVar[tuple[str, ...]] = ("critic",)
    # The config fields that decide which actions a given set of weights computes.
    network_settings: ClassVar[tuple[str, ...]] = ()
    # The config fields that only set a weight's initial value. Each maps to the name of that
    # weight, which is one component of its key in a checkpoint.
    initial_settings: ClassVar[Mapping[str, str]] = {}
    # If true, `learn` gets one device's environments, and reduces over `device_axis` itself.
    # Otherwise it is written for the whole batch, and XLA shards it.
    learns_per_device: ClassVar[bool] = False
    # The factor by which a preset's numbers of environments and steps grow on an accelerator.
    accelerator_batch: ClassVar[int] = 8

    device_axis: DeviceAxis = ONE_DEVICE

    def __init__(
        self,
        env: Any,
        config: Any = None,
        devices: Any = None,
        *,
        encoder: Any = None,
        hook: Any = None,
    ) -> None:
        self.env = env = adapted(env)
        self.config: Any = self.Config() if config is None else config
        if not isinstance(self.config, self.Config):
            raise InputError(
                f"{type(self).__name__} takes a {self.Config.__name__}, not {self.config!r}"
            )
        self.given_config = self.config
        if agents := agent_shape(env):
            check_count("num_envs", self.config.num_envs)
            self.config = self.config.replace(num_envs=self.config.num_envs * agents[0])
        self.config.check()
        self._encoder = naming.as_object(encoder, nn.Module, "encoder")
        self.hook = naming.as_object(hook, Hook, "hook")
        self.encoder_is_used = False
        self.decisions_per_update: int = self.config.batch_size * self.config.rollouts_per_update
        self.steps_per_update: int = self.decisions_per_update * getattr(env, "steps_per_action", 1)
        check_count("the simulator steps in one update", self.steps_per_update)
        self.num_updates: int = max(self.config.total_steps // self.steps_per_update, 1)
        check_count("the number of updates", self.num_updates)
        if steps_on_host(env):
            for wanted, what in (
                (self.hook, "a hook has no params to set"),
                (self.sees_state, "a critic cannot see its state"),
                (devices is not None and np.size(devices) > 1, "it trains on one device"),
            ):
                if wanted:
                    raise InputError(f"{env.name} is a Python (non-JAX) environment, so {what}")
        if not isinstance(env, Spaces):
            envs = VectorEnv(self.training_env(), self.given_config.num_envs, devices)
            self.envs: Any = AgentBatch(envs) if agents else envs
        self.setup()

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):  # an abstract base sets "", so that no name is inherited
            cls.name = cls.name or cls.__name__.lower()
        if "__init__" in vars(cls) and {"init_state", "act", "learn"} & vars(cls).keys():
            raise TypeError(
                f"{cls.__name__} is rebuilt inside jit without calling its __init__; put its "
                "settings in its Config, and build its networks in setup()"
            )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.env!r}, {self.num_updates:,} updates)"

    # Methods that a subclass implements.

    def setup(self) -> None:
        """Build networks and optimisers as attributes. The config's numbers may be traced."""

    def init_state(self, key: Array, example: Transition) -> TrainState:
        """Initialise the weights.

        Args:
            key: a random key.
            example: a zero-filled step of one environment, as `Transition.essentials` returns it.

        Returns:
            A state with the `agent`, and whichever of the learner's other fields it uses.
        """
        raise NotImplementedError

    def act(self, agent: Any, key: Array, memory: Any, obs: Any, deterministic: bool) -> Decision:
        """Choose the action of one environment.

        Args:
            agent: the state's `agent`.
            key: a random key.
            memory: the recurrent state, or None.
            obs: one observation, after `preprocess`.
            deterministic: whether to take the likeliest action. It is false in training.

        Returns:
            The action in `action_space`, the next recurrent state, and any extras for `learn`.
        """
        raise NotImplementedError

    def learn(
        self, state: TrainState, key: Array, rollout: Transition, progress: Array
    ) -> Learned | tuple[TrainState, Metrics]:
        """Learn from one rollout.

        Args:
            state: the state whose `agent` collected the rollout.
            key: a random key.
            rollout: the transitions, with every leaf [num_steps, num_envs, ...].
            progress: the fraction of the run that is done, from 0 to 1, for schedules.

        Returns:
            The next state, a dict of scalar metrics, and optionally the advantages.
        """
        raise NotImplementedError

    # Methods that a subclass may override.

    @property
    def sees_state(self) -> bool:
        """Whether training observations are `Privileged`, for an asymmetric critic."""
        return False

    def training_env(self) -> Any:
        """Return the env to train in: `env`, with any wrappers that only `learn` needs."""
        return WithStateFeatures(self.env) if self.sees_state else self.env

    def init_memory(self, agent: Any) -> Any:
        """Return `agent`'s recurrent state at the start of one episode, or None if it has none."""
        return None

    def preprocess(self, obs: Any) -> Any:
        """Return `obs`, which may have any batch axes, in the form that `act` and `learn` take."""
        return obs

    def act_in_batch(self, agent: Any, streams: random.Words, memory: Any, obs: Any) -> Decision:
        """Choose training actions for all the environments at once, by default by mapping `act`.

        Args:
            agent: the state's `agent`.
            streams: a random stream for each environment, as two uint32 [num_envs] arrays.
            memory: the recurrent states [num_envs, ...], or None.
            obs: the observations [num_envs, ...], after `preprocess`.

        Returns:
            A `Decision` with every leaf [num_envs, ...].
        """

        def act(key: Array, memory: Any, obs: Any) -> Decision:
            if not isinstance(decision := self.act(agent, key, memory, obs, False), Decision):
                raise InputError(f"{type(self).__name__}.act must return a jaxwh.Decision")
            return decision

        return jax.vmap(act)(action_keys(streams), memory, obs)

    def acting_config(self, agent: Any) -> Any:
        """Return a minimal config with which `agent` can act. Equal configs share compiled code."""
        return self.config

    def unused_settings(self) -> dict[str, str]:
        """Return the config fields that have no effect here, each with the reason."""
        return {}

    def after_restart(self, state: TrainState) -> TrainState:
        """Return `state`, adjusted for Python environments that start new episodes on resuming."""
        return state

    def repair_buffer(self, buffer: Any) -> Any:
        """Prepare the buffer for resuming a run that failed with a non-finite number.

        Args:
            buffer: the checkpoint's buffer, as NumPy arrays. It includes the steps of the failed
                update.

        Returns:
            The buffer to resume with, or None to start a new one. By default the buffer is kept if
            all its values are finite.
        """
        return buffer if all(np.isfinite(x).all() for x in jax.tree.leaves(buffer)) else None

    def check_start(self) -> None:
        """Raise `InputError` if training cannot start, as when it would not fit in memory."""

    def divides_among(self, count: int) -> bool:
        """Return whether `count` devices can each take an equal share of the batch."""
        return self.given_config.num_envs % count == 0

    def memory_bytes(self, like: TrainState) -> int:
        """Return an upper estimate of an update's memory, given the shapes `like` of its state."""
        step = 4 * tree_bytes(like.runner.obs) + 64 * self.config.num_envs
        return 6 * tree_bytes(like) - 4 * tree_bytes(like.buffer) + self.config.num_steps * step

    # The spaces, the action mask and the encoder, for a subclass to read.

    @functools.cached_property
    def spaces(self) -> Spaces:
        """One agent's observation and action spaces, as the environment defines them."""
        return self.env if isinstance(self.env, Spaces) else Spaces.of(self.env)

    @property
    def observation_space(self) -> Space:
        """The space of one agent's observation."""
        return self.spaces.observation

    @property
    def action_space(self) -> Space:
        """The space that the learner acts in. It is flat, and a Box runs from -1 to 1."""
        return unit_space(self.spaces.action)

    def allowed_actions(self, obs: Any) -> Array | None:
        """Return the env's action mask for `obs` [...], which has not been through `preprocess`.

        It is bool [..., n] for `Discrete(n)` actions, as `jaxwh.allowed_actions` gives it, or None
        if the env has no mask.
        """
        return allowed_actions(self.masked_env, obs)

    @functools.cached_property
    def masked_env(self) -> Any:
        """The env if it has an action mask, and otherwise None. Policies use it to get the mask."""
        if self.config.mask_actions:
            warn_if_mask_is_lost(self.env)
        return self.env if has_action_mask(self.env) else None

    @property
    def encoder(self) -> nn.Module | None:
        """The user's encoder, or None."""
        self.encoder_is_used = True
        return self._encoder

    @functools.cached_property
    def blueprint(self) -> "Blueprint":
        """The description from which this learner can be constructed again inside `jit`."""
        devices = None if isinstance(self.env, Spaces) else self.envs.devices
        parts = self._encoder, self.hook, self.masked_env
        return Blueprint(type(self), self.env, self.spaces, devices, *parts)


@dataclasses.dataclass(frozen=True)
class Blueprint:
    """A learner without its config. It is static under `jit`, where the config is traced."""

    kind: type[LearnerInterface]
    env: Any
    spaces: Spaces
    devices: Any = None
    encoder: Any = None
    hook: Hook | None = None
    masked_env: Any = None

    def __hash__(self) -> int:
        return hash(self.kind)  # a user's encoder or hook may have unhashable fields

    def build(self, config: Any, device_axis: DeviceAxis = ONE_DEVICE) -> LearnerInterface:
        """Return the learner with this `config`, as it runs on one device of `device_axis`."""
        learner = object.__new__(self.kind)
        vars(learner).update(
            spaces=self.spaces, masked_env=self.masked_env, device_axis=device_axis
        )
        parts = {"encoder": self.encoder, "hook": self.hook}
        LearnerInterface.__init__(learner, self.env, config, self.devices, **parts)
        return learner
