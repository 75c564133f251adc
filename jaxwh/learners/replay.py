"""Learning from a replay buffer with a target network, which DQN and SAC share."""

import warnings
from typing import Any

import jax
import jax.numpy as jnp
import optax
import psutil
from jax import Array

from jaxwh.batch.runner import Transition
from jaxwh.core import random
from jaxwh.core.errors import InputError, check_count, check_number
from jaxwh.core.trees import tree_bytes
from jaxwh.learners.off_policy import Agent, OffPolicyConfig, OffPolicyLearner
from jaxwh.learners.replay_buffer import ReplayBuffer, Samples
from jaxwh.learners.types import Learned, Metrics, TrainState, static

MAX_N_STEPS = 32


class ReplayConfig(OffPolicyConfig):
    """The hyperparameters of learning from a replay buffer."""

    # Number of simulator steps to train for, rounded down to whole updates (at least one).
    total_steps: int = static(200_000)
    num_envs: int = static(8)  # Number of parallel environments.
    num_steps: int = static(1)  # Number of steps that each environment takes in one rollout.
    # Number of rollouts in one update; each update logs one row of metrics.
    rollouts_per_update: int = static(125)
    gradient_steps: int = static(1)  # Number of gradient steps after each rollout.
    minibatch_size: int = static(128)  # Number of transitions sampled for each gradient step.
    # Capacity of the replay buffer in transitions, rounded up to whole rollouts.
    buffer_size: int = static(100_000)
    # Number of transitions collected with random actions before learning starts.
    learning_starts: int = static(1000)
    n_steps: int = static(1)  # Number of rewards summed before bootstrapping (n-step returns).

    tau: float = 0.005  # Polyak averaging rate of the target network, for each gradient step.

    def check(self) -> None:
        """Raise `InputError` for settings that cannot train."""
        super().check()
        for name in ("gradient_steps", "minibatch_size", "buffer_size"):
            check_count(name, getattr(self, name))
        check_count("n_steps", self.n_steps, high=MAX_N_STEPS)
        check_count("learning_starts", self.learning_starts, 0)
        if self.learning_starts > self.buffer_size:
            raise InputError(
                f"learning_starts ({self.learning_starts:,}) must be at most buffer_size "
                f"({self.buffer_size:,})"
            )
        check_number("tau", self.tau, 0, 1, above=True)


class ReplayLearner(OffPolicyLearner):
    """The base of DQN and SAC. A subclass implements `loss`, `target_weights` and `epsilon`."""

    name = ""
    # The number of gradient steps per rollout is fixed, so more environments would mean fewer
    # gradient steps per transition.
    accelerator_batch = 1

    def loss(
        self, weights: Any, target: Any, key: Array, samples: Samples
    ) -> tuple[Array, Metrics]:
        """Compute the loss of one minibatch.

        Args:
            weights: the weights with respect to which the loss is differentiated.
            target: the target network's weights.
            key: a random key.
            samples: [minibatch_size, ...], with normalised observations and scaled rewards.

        Returns:
            The mean loss over the samples, and scalar metrics.
        """
        raise NotImplementedError

    def target_weights(self, weights: Any) -> Any:
        """Return the part of `weights` that the target network follows."""
        return weights

    def epsilon(self, progress: Array) -> Any:
        """Return the probability of a random action at `progress`, once learning has started."""
        return 0.0

    def init_state(self, key: Array, example: Transition) -> TrainState:
        """Return new weights from `key`, their target, and an empty buffer for `example`."""
        config, state = self.config, super().init_state(key, example)
        rows = -(-config.buffer_size // config.batch_size) * config.num_steps
        return state.replace(
            agent=state.agent.replace(target=self.target_weights(state.agent.weights)),
            buffer=ReplayBuffer.empty(example, rows, config.num_envs),
        )

    def learn(self, state: TrainState, key: Array, rollout: Transition, progress: Array) -> Learned:
        """Add a rollout to the replay buffer, and take gradient steps on samples from the buffer.

        Args:
            state: the state whose `agent` collected the rollout.
            key: a random key for sampling.
            rollout: the transitions, with every leaf [num_steps, num_envs, ...].
            progress: the fraction of the run that is done, from 0 to 1, for schedules.

        Returns:
            The next state, and scalar metrics.
        """
        config, buffer = self.config, state.buffer.add(rollout)
        agent: Agent = self.update_normalisers(state.agent, rollout)

        def loss(weights: Any, key: Array) -> tuple[Array, Metrics]:
            drawn = buffer.sample(key, config.minibatch_size, config.n_steps, config.gamma)
            samples = drawn._replace(
                obs=agent.normalised(drawn.obs),
                reward=config.reward_scale * drawn.reward,
                next_obs=agent.normalised(drawn.next_obs),
            )
            return self.loss(weights, agent.target, random.fold_in(key, 2**31), samples)

        # Use a learning rate of zero until learning starts, since a branch would stall an
        # accelerator.
        started = buffer.filled >= -(-config.learning_starts // config.num_envs)
        keys = random.fold_in(key, jnp.arange(config.gradient_steps))
        state, metrics = self.take_gradient_steps(
            state, loss, keys, started * self.learning_rate(progress)
        )
        weights, tau = state.agent.weights, 1 - (1 - config.tau) ** config.gradient_steps
        agent = agent.replace(
            weights=weights,
            target=optax.incremental_update(self.target_weights(weights), agent.target, tau),
            epsilon=jnp.where(started, self.epsilon(progress), 1.0),
        )
        metrics["epsilon"] = agent.epsilon
        return Learned(state.replace(agent=agent, buffer=buffer), metrics)

    def after_restart(self, state: TrainState) -> TrainState:
        """Return `state`, with the unfinished episodes in its buffer marked as truncated."""
        return state.replace(buffer=state.buffer.truncate_last_step())

    def repair_buffer(self, buffer: ReplayBuffer) -> ReplayBuffer:
        """Return the `buffer` without the steps that hold a non-finite number."""
        return buffer.without_non_finite_rows(self.config.num_steps)

    def check_start(self) -> None:
        """Refuse a buffer that would not fit in memory, and warn if learning would not start."""
        if (total := self.num_updates * self.decisions_per_update) < self.config.learning_starts:
            warnings.warn(
                f"the run's {total:,} decisions are fewer than {self.name}.learning_starts, so its "
                "weights will not change",
                stacklevel=3,
            )
        needed = tree_bytes(self.blank_state().buffer)
        room = psutil.virtual_memory().total // 2  # saving and resuming hold a second copy
        room = min(room, (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", room))
        if needed > room:
            size = self.config.buffer_size
            raise InputError(
                f"a replay buffer of {size:,} transitions takes {needed / 2**30:,.1f} GiB, and "
                f"there is room for {room / 2**30:,.1f}; lower {self.name}.buffer_size to "
                f"{size * room // needed:,} or less"
            )
