"""Deep Q-networks (Mnih et al., 2015), with double Q-learning and n-step returns."""

from typing import Any

import jax
from jax import Array

from jaxwh.learners.q_learning import QConfig, QLearner, value_of
from jaxwh.learners.replay import ReplayConfig, ReplayLearner
from jaxwh.learners.replay_buffer import Samples
from jaxwh.learners.types import Metrics, static


class DQNConfig(ReplayConfig, QConfig):
    """DQN's hyperparameters."""

    n_steps: int = static(3)  # Number of rewards summed before bootstrapping (n-step returns).
    # Whether to use double Q-learning, in which the online network chooses the action that the
    # target network evaluates.
    double_q: bool = static(True)

    tau: float = 0.02  # Polyak averaging rate of the target network, for each gradient step.


class DQN(QLearner, ReplayLearner):
    """DQN, for Discrete actions. It takes the arguments of `Learner`, with a `DQNConfig`.

    The target network is updated once for each rollout. Fine-tuning restarts the schedule of
    epsilon. A run that is resumed with more steps follows the schedule for the new total. A replay
    buffer is refused if it would take more than half of the host's memory, or more than the
    accelerator's.
    """

    Config = DQNConfig

    def loss(
        self, weights: Any, target: Any, key: Array, samples: Samples
    ) -> tuple[Array, Metrics]:
        """Return the mean TD loss on the minibatch `samples` under `weights`, and its metrics.

        `target` holds the target network's weights, and `key` is unused.
        """
        next_q = argmax_q = self.q_values(target, samples.next_obs)
        if self.config.double_q:
            argmax_q = self.q_values(jax.lax.stop_gradient(weights), samples.next_obs)
        td_target = samples.reward + samples.discount * value_of(next_q, argmax_q.argmax(-1))
        return self.regression_loss(weights, samples.obs, samples.action, td_target)
