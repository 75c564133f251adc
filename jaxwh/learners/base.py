"""`Learner`, the base class of every learning algorithm."""

import functools
from typing import Any

import jax
from jax import Array

from jaxwh.core.agents import observation_shapes, shared_policy
from jaxwh.learners import updating
from jaxwh.learners.actions import action_bounds, bounds_of
from jaxwh.learners.interface import Blueprint, LearnerInterface
from jaxwh.learners.policy import new_policy
from jaxwh.learners.types import Metrics, TrainState


class Learner(LearnerInterface):
    """The base class of learning algorithms, as pure functions for a given environment.

    A subclass implements `init_state`, `act` and `learn`, which depend only on the spaces and the
    config. `LearnerInterface` describes them and the constructor's arguments. From them, this class
    builds `init`, `update`, `train` and `policy`. A learner holds no state, and may be constructed
    inside `jit` or `vmap`.

    An update collects a rollout of `num_steps` steps and learns from it, and repeats that
    `rollouts_per_update` times. Training stops if a metric named `loss` or `grad_norm` is not
    finite. `jaxwh train` applies the training wrappers of the env's preset, and a subclass of a
    learner keeps its parent's presets and the prefix of its settings.

    - Write `learn` for the whole batch. With `devices`, XLA shards it.
    - A Box action space appears flat and from -1 to 1. jaxwh scales the actions for the env, and
      rounds them if its Box holds integers.
    - Put a replay buffer in the state's `buffer`, and store `rollout.essentials()` in it. `jaxwh
      train` donates the state, so the buffer changes in place. Write several rows at once with
      `.at[rows].set`, because on a CPU XLA may copy the whole buffer to write one row or a slice.
    - A recurrent learner also implements `init_memory`.
    - To obey an action mask, pass `self.allowed_actions(obs)` to `jaxwh.networks.masked` or to a
      `PolicyHead`. Also give the config the field `mask_actions: bool = jaxwh.static(True)`, so
      that action repeat stops at a masked action.
    - For fine-tuning, list in `network_settings` the config fields that change what given weights
      compute. In `initial_settings`, map each field that only sets a weight's initial value to the
      name of that weight, as PPO does with `{"initial_std": "log_std"}`.
    - To step the env yourself, construct the learner from `jaxwh.Spaces`. It then has no action
      mask. `policy` returns scaled actions, and `act` unscaled ones. For PPO, build the rollout
      from the results of `act_in_batch`.
    """

    name = ""

    def train(self, key: Array, params: Any = None) -> tuple[TrainState, Metrics]:
        """Train a whole run, as one XLA program under `jit`.

        Args:
            key: the random key from which all of the run's randomness is derived.
            params: the environment's params. By default they are its defaults.

        Returns:
            The final state, and the metrics, each [num_updates].
        """
        start = self.init(key, params)
        return jax.lax.scan(lambda s, _: self.update(s, params), start, length=self.num_updates)

    def init(self, key: Array, params: Any = None) -> TrainState:
        """Return a state with new weights from `key`, and environments reset under `params`."""
        self.check_start()
        return updating.init(self.blueprint, self.given_config, key, params)

    def update(
        self, state: TrainState, params: Any = None, *, donate: bool = False
    ) -> tuple[TrainState, Metrics]:
        """Collect rollouts and learn from them.

        If a reward, the loss, the gradient or a weight is not finite, the state stops changing,
        except for its `buffer`. Its `failed_update` records the update at which that happened.

        Args:
            state: the training state from `init`, or from the previous update.
            params: the environment's params.
            donate: whether the new state reuses the memory of `state`, which becomes unusable.

        Returns:
            The next state, and scalar metrics. The episode means are NaN if no episode ended.
        """
        return updating.jitted_update(donate)(self.blueprint, self.given_config, state, params)

    def policy(self, state: TrainState, deterministic: bool = True) -> Any:
        """Make a policy for `self.env`.

        Args:
            state: the training state that holds the agent.
            deterministic: whether the policy takes its likeliest action, or samples one.

        Returns:
            A function `(key, obs) -> action`. For a recurrent policy or several agents, it is a
            `MemoryPolicy`.
        """
        parts = {"encoder": self._encoder, "masked_env": self.masked_env}
        blueprint = Blueprint(type(self), self.spaces, self.spaces, **parts)
        acting = blueprint.build(self.acting_config(state.agent))
        bounds = state.action_bounds or bounds_of(self.spaces.action)  # `init_state` gives none
        return shared_policy(self.env, new_policy(acting, state.agent, bounds, deterministic))

    def blank_state(self, params: Any = None) -> TrainState:
        """Return the shapes of `init_state`'s result, with the `action_bounds` under `params`."""
        key, obs = jax.random.key(0), observation_shapes(self.envs.env)
        state = jax.eval_shape(functools.partial(updating.first_state, self), key, obs)
        return state.replace(action_bounds=action_bounds(self.envs, params))
