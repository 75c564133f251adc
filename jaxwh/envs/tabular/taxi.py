"""The taxi (Dietterich, 2000), with Gymnasium's map, numbering and rewards."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core import random, spaces
from jaxwh.core.environment import Environment, EnvParams, EnvState, Info, StepResult
from jaxwh.envs.tabular.tables import Tables

SIDE = 5
STANDS = ((0, 0), (0, 4), (4, 0), (4, 3))  # (row, column) of red, green, yellow and blue
WALLS = ((0, 1), (1, 1), (3, 0), (4, 0), (3, 2), (4, 2))  # the cells with a wall to their east
ABOARD = 4  # the passenger's place when not at a stand

_SOUTH, _NORTH, _EAST, _WEST, _PICK_UP, _DROP_OFF = _ACTIONS = range(6)
_SHAPE = SIDE, SIDE, ABOARD + 1, len(STANDS)  # row, column, passenger, destination


class TaxiState(EnvState):
    """The state of `Taxi`."""

    # the encoded state, an int32 scalar that is also the observation; `Taxi.decode` splits it into
    # its parts
    index: Array


class TaxiParams(EnvParams):
    """The rewards and the time limit of `Taxi`."""

    max_steps_in_episode: int = 200
    step_reward: float = -1.0  # the reward for an ordinary step
    delivery_reward: float = 20.0  # the reward for delivering the passenger
    illegal_reward: float = -10.0  # the reward for an impossible pick-up or drop-off


@dataclasses.dataclass(frozen=True)
class Taxi(Environment):
    """Pick up a passenger on a 5 x 5 grid, and drop them off at their destination.

    The actions are south (0), north (1), east (2), west (3), pick up (4) and drop off (5). The
    observation is an integer below 500; see `decode`. `info["action_mask"]` is int8 [6], with 1 for
    each action that would change the returned observation.
    """

    @property
    def name(self) -> str:
        """The environment's id."""
        return "Taxi-v4"

    @property
    def solved_score(self) -> float:
        return 7.5  # Gymnasium registers 8, but the optimum is 7.93

    @property
    def outcomes(self) -> dict[str, str]:
        return {"success_rate": "success"}

    @property
    def default_params(self) -> TaxiParams:
        return TaxiParams()

    def action_space(self, params: Any = None) -> spaces.Discrete:
        return spaces.Discrete(len(_ACTIONS))

    def observation_space(self, params: Any = None) -> spaces.Discrete:
        return spaces.Discrete(len(_rules().next_state))

    def reward_range(self, params: TaxiParams) -> tuple[float, float]:
        rewards = params.step_reward, params.delivery_reward, params.illegal_reward
        return min(rewards), max(rewards)

    def initial_state(self, key: Array, params: TaxiParams) -> TaxiState:
        return TaxiState(jnp.int32(0), random.choice(key, _rules().starts))

    def transition(
        self, key: Array, state: TaxiState, action: Array, params: TaxiParams
    ) -> StepResult:
        index, reward, delivered = self._outcome(state.index, action, params)
        return state.replace(index=index), reward, delivered, {"success": delivered}

    def is_terminated(self, state: TaxiState, params: Any) -> Array:
        """Return a scalar bool: whether the passenger in `state` has arrived.

        `params` is unused.
        """
        *_, passenger, destination = self.decode(state.index)
        return passenger == destination

    def get_obs(self, state: TaxiState, params: Any = None, key: Array | None = None) -> Array:
        return jnp.asarray(state.index)

    def state_info(self, state: TaxiState, params: Any) -> Info:
        return {"action_mask": self.action_mask(state.index)}

    def action_mask(self, obs: Any) -> Array:
        """Return int8 [..., 6], with 1 for each action that would change `obs` [...].

        PPO, DQN and PQN choose only among those actions.
        """
        moved = _rules().next_state
        return jnp.asarray(moved != np.arange(len(moved))[:, None], jnp.int8)[obs]

    def state_index(self, obs: Any) -> Array:
        """Return the row of `tables` for the observation `obs`, which is the observation itself."""
        return jnp.asarray(obs)

    def tables(self, params: Any = None) -> Tables:
        """Return the model under `params` (None for the defaults), as `Tables`.

        Its rows match those of Gymnasium's `P`.
        """
        states, starts = jnp.arange(len(_rules().next_state)), _rules().starts
        outcome = self._outcome(states[:, None], jnp.arange(len(_ACTIONS)), self._resolve(params))
        return Tables(*outcome, jnp.zeros(len(states), jnp.float32).at[starts].set(1 / len(starts)))

    @staticmethod
    def encode(row: Any, column: Any, passenger: Any, destination: Any) -> Any:
        """Combine the parts of a state into an observation.

        Args:
            row: the taxi's row, from 0 at the top to 4.
            column: its column, from 0 at the left to 4.
            passenger: the passenger's stand (0 red, 1 green, 2 yellow, 3 blue), or 4 if in the
                taxi.
            destination: the destination's stand, from 0 to 3.

        Returns:
            The observation, an integer below 500. Arrays are encoded elementwise.
        """
        return ((row * SIDE + column) * (ABOARD + 1) + passenger) * len(STANDS) + destination

    @staticmethod
    def decode(obs: Any) -> tuple[Any, Any, Any, Any]:
        """Return the `(row, column, passenger, destination)` of `obs`, as `encode` takes them."""
        rest, destination = divmod(obs, len(STANDS))
        cell, passenger = divmod(rest, ABOARD + 1)
        return *divmod(cell, SIDE), passenger, destination

    def _outcome(self, index: Array, action: Array, params: Any) -> tuple[Array, Array, Array]:
        moved = jnp.asarray(_rules().next_state)[index, action]
        *_, passenger, destination = self.decode(moved)
        illegal = (action >= _PICK_UP) & (moved == index)
        delivered = (action == _DROP_OFF) & ~illegal & (passenger == destination)
        reward = jnp.where(illegal, params.illegal_reward, params.step_reward)
        return moved, jnp.where(delivered, params.delivery_reward, reward), delivered


class _Rules(NamedTuple):
    next_state: np.ndarray  # int32 [500, 6]
    starts: np.ndarray  # int32 [300]: the passenger waits at a stand that is not the destination


@functools.cache
def _rules() -> _Rules:
    next_state, starts = [], []
    for index, (row, column, passenger, destination) in enumerate(np.ndindex(_SHAPE)):
        stand = STANDS.index((row, column)) if (row, column) in STANDS else None
        after = {
            _SOUTH: (min(row + 1, SIDE - 1), column, passenger),
            _NORTH: (max(row - 1, 0), column, passenger),
            _EAST: (row, min(column + ((row, column) not in WALLS), SIDE - 1), passenger),
            _WEST: (row, max(column - ((row, column - 1) not in WALLS), 0), passenger),
            _PICK_UP: (row, column, ABOARD if passenger == stand else passenger),
            _DROP_OFF: (row, column, passenger if passenger != ABOARD or stand is None else stand),
        }
        next_state.append([Taxi.encode(*after[action], destination) for action in _ACTIONS])
        if passenger not in (ABOARD, destination):
            starts.append(index)
    return _Rules(np.array(next_state, np.int32), np.array(starts, np.int32))
