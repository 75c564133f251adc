"""Training in a Python (non-JAX) env. Acting and learning are compiled; Python runs the loop."""

import contextlib
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.batch import host_runner
from jaxwh.batch.host_batch import HostBatch
from jaxwh.batch.runner import Transition
from jaxwh.core import random
from jaxwh.core.agents import observation_shapes
from jaxwh.core.host_env import gymnasium_seed
from jaxwh.core.trees import as_32_bit, select, stacked
from jaxwh.learners import updating
from jaxwh.learners.actions import bounds_of
from jaxwh.learners.interface import LearnerInterface
from jaxwh.learners.types import Metrics, TrainState
from jaxwh.learners.updating import training_policy

_STREAMS = 16  # folded into the state's key for the environments; `updating` uses lower numbers


def first_state(learner: LearnerInterface, key: Array) -> TrainState:
    """Return `learner`'s initial state for `key`. `HostLoop` holds the `runner` separately."""
    learner.check_start()
    weights_key, key = jax.random.split(key)
    obs = jax.tree.map(jnp.zeros_like, observation_shapes(learner.env))
    state = updating.first_state(learner, weights_key, obs)
    return updating.ready_to_train(state, key, action_bounds=bounds_of(learner.spaces.action))


class HostLoop(contextlib.ExitStack):
    """Trains in parallel Python environments. As a context manager, it closes them at the end.

    Args:
        learner: a learner for a `HostEnv`.
        params: the env's params, which hold the time limit.
        state: the state to train from. Its key seeds the environments, which start new episodes.
        compiler_options: the XLA options to pass to `jax.jit`.
    """

    def __init__(
        self,
        learner: LearnerInterface,
        params: Any,
        state: TrainState,
        compiler_options: Any = None,
    ) -> None:
        super().__init__()
        count, key = learner.config.num_envs, random.fold_in(state.key, _STREAMS)
        self._learner, self._started = learner, False
        self.buffer: Any = None  # the latest buffer, which stays available if an update raises
        self._envs = self.enter_context(HostBatch(learner.env, count, params))
        obs = self._envs.reset(gymnasium_seed(key))
        streams = random.fold_in_words(key, jnp.arange(count))
        self._runner = host_runner.start(learner.env, training_policy(learner, state), obs, streams)
        jit = functools.partial(jax.jit, compiler_options=compiler_options)
        self._act = jit(lambda x, *rest: host_runner.act(training_policy(learner, x), *rest))
        self._learn = jit(functools.partial(_learn, learner), donate_argnums=0)
        self._finish_update = jit(
            lambda old, new, x: updating.finish_update(learner, old, new, updating.pooled(x))
        )

    def update(self, state: TrainState) -> tuple[TrainState, Metrics]:
        """Return the next state and the metrics, as `Learner.update` does.

        The buffer of `state` is donated, and can no longer be used.
        """
        if not self._started:
            state, self._started = self._learner.after_restart(state), True
            state = state.replace(running_return=jax.tree.map(jnp.zeros_like, state.running_return))
        self.buffer, state, reports = state.buffer, state.replace(buffer=None), []
        new, keys = state, updating.learning_keys(self._learner, state)
        for key_data in np.asarray(jax.random.key_data(keys)):
            rollout = self._collect(new)
            new = new.replace(runner=self._runner)
            self.buffer, new, report = self._learn(self.buffer, new, key_data, rollout)
            reports.append(report)
        state, metrics = self._finish_update(state, new, stacked(reports))
        return state.replace(buffer=self.buffer), metrics

    def _collect(self, state: TrainState) -> Transition:
        """Collect one rollout [time, env, ...]. Its observations are not yet preprocessed."""
        acting = TrainState(state.agent, action_bounds=state.action_bounds)
        env, act, rows = self._learner.env, functools.partial(self._act, acting), []
        for _ in range(self._learner.config.num_steps):
            self._runner, row = host_runner.step(env, self._envs.step, act, self._runner)
            rows.append(row)
        return stacked(rows)


def _learn(
    learner: LearnerInterface, buffer: Any, state: TrainState, key_data: Array, rollout: Transition
) -> tuple[Any, TrainState, updating.RolloutMetrics]:
    policy, after = training_policy(learner, state), state.runner
    rollout, preprocess = as_32_bit(rollout), policy.preprocess
    memory = select(rollout.ended[-1], policy.init(after.state.streams), after.memory)
    after = after.replace(obs=preprocess(after.obs), memory=memory)
    rollout = rollout.replace(obs=preprocess(rollout.obs), next_obs=preprocess(rollout.next_obs))
    key = jax.random.wrap_key_data(key_data, impl="threefry2x32")
    state = state.replace(buffer=buffer, runner=after)
    state, report, _ = updating.learn_from(learner, state, key, rollout)
    return state.buffer, state.replace(buffer=None, runner=None), report
