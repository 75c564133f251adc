"""Parallelised Q-networks (Gallici et al., 2024): Q(lambda) on rollouts of many environments.

Layer normalisation takes the place of DQN's replay buffer and target network.
"""

from typing import Any

import jax
from jax import Array

from jaxwh.batch.runner import Transition
from jaxwh.core.errors import check_number
from jaxwh.core.trees import merge_leading_axes
from jaxwh.learners.minibatches import check_minibatches, minibatches_of_epochs
from jaxwh.learners.next_values import next_values
from jaxwh.learners.q_learning import QConfig, QLearner
from jaxwh.learners.returns import gae
from jaxwh.learners.types import Learned, Metrics, TrainState, static


class PQNConfig(QConfig):
    """PQN's hyperparameters."""

    num_envs: int = static(64)  # Number of parallel environments.
    num_epochs: int = static(2)  # Number of passes over each rollout.
    # Number of minibatches, and so of gradient steps, in each epoch.
    num_minibatches: int = static(16)
    layer_norm: bool = static(True)  # Apply layer normalisation before each hidden activation.

    q_lambda: float = 0.65  # Lambda of the Q(lambda) returns.

    def check(self) -> None:
        """Raise `InputError` for settings that cannot train."""
        super().check()
        check_minibatches(self)
        check_number("q_lambda", self.q_lambda, 0, 1)


class PQN(QLearner):
    """PQN, for Discrete actions. It takes the arguments of `Learner`, with a `PQNConfig`."""

    Config = PQNConfig

    def learn(self, state: TrainState, key: Array, rollout: Transition, progress: Array) -> Learned:
        """Regress the Q-values on a rollout's Q(lambda) returns.

        Args:
            state: the state whose `agent` collected the rollout.
            key: a random key for the minibatches.
            rollout: the transitions, with every leaf [num_steps, num_envs, ...].
            progress: the fraction of the run that is done, from 0 to 1, for schedules.

        Returns:
            The next state, scalar metrics, and the advantages [num_steps, num_envs].
        """
        config, agent, value = self.config, state.agent, rollout.extras

        def best_value(obs: Any, memory: None) -> Array:
            return self.q_values(agent.weights, agent.normalised(obs)).max(-1)

        next_value = next_values(best_value, value, rollout, state.runner, config.num_minibatches)
        reward = config.reward_scale * rollout.reward
        endings = rollout.terminated, rollout.truncated
        # Peng's Q(lambda) is the lambda-return with max_a Q(s, a) as the value of a state.
        advantage = gae(reward, value, next_value, *endings, config.gamma, config.q_lambda)
        samples = merge_leading_axes(
            (agent.normalised(rollout.obs), rollout.action, value + advantage)
        )

        def loss(weights: Any, rows: Array) -> tuple[Array, Metrics]:
            chosen = jax.tree.map(lambda x: x.at[rows].get(mode="promise_in_bounds"), samples)
            return self.regression_loss(weights, *chosen)

        rows = minibatches_of_epochs(key, config, config.num_steps, config.num_envs)
        state, metrics = self.take_gradient_steps(state, loss, rows, self.learning_rate(progress))
        agent = self.update_normalisers(state.agent, rollout)
        agent = agent.replace(epsilon=self.epsilon(progress))
        return Learned(state.replace(agent=agent), metrics | {"epsilon": agent.epsilon}, advantage)
