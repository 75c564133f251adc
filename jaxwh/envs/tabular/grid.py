"""Grid worlds in which an agent walks to a goal."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core import random, spaces
from jaxwh.core.environment import Environment, EnvParams, EnvState, StepResult
from jaxwh.envs.tabular.layout import Layout, read_layout
from jaxwh.envs.tabular.tables import Tables

_MAZE = """
S..#.....
##.#.###.
...#...#.
.###.#.#.
.....#.#.
.#####.##
.#...#...
.#.#.###.
...#...#G
"""


class GridState(EnvState):
    """The state of `GridWorld` and `Maze`: the agent's cell."""

    x: Array  # the agent's column, an int32 scalar counted from 0 at the left
    y: Array  # the agent's row, an int32 scalar counted from 0 at the top


class GridParams(EnvParams):
    """The rewards and the time limit of `GridWorld` and `Maze`."""

    goal_reward: float = 1.0  # the reward for the step onto a goal
    step_reward: float = -0.01  # the reward for any other step


@dataclasses.dataclass(frozen=True)
class GridWorld(Environment):
    """Walk to a goal on a grid, by moving up (0), right (1), down (2) or left (3).

    A move into a wall or off the grid leaves the agent in place. The observation is the agent's
    cell (x, y), as int32 [2]. `layout` has `S` for each start, `G` for each goal, `#` for a wall
    and `.` for floor, with a line break or `/` between rows.
    """

    # the grid, as rows of S (start), G (goal), # (wall) and . (floor), separated by / or line
    # breaks
    layout: str = "S..../...../...../...../....G"

    def __post_init__(self) -> None:
        object.__setattr__(self, "layout", self.grid.text)  # so that equal grids are equal envs

    @property
    def name(self) -> str:
        """The environment's id."""
        return "GridWorld-v0"

    @property
    def grid(self) -> Layout:
        """The parsed `layout`, with its walls, goals, starts and moves as arrays."""
        return read_layout(self.layout)

    @property
    def outcomes(self) -> dict[str, str]:
        return {"success_rate": "success"}

    @property
    def solved_score(self) -> float:
        """The mean return of an optimal policy under the default params."""
        params, grid = self.default_params, self.grid
        steps = float(grid.steps_to_goal[grid.starts].mean())
        return params.goal_reward + (steps - 1) * params.step_reward

    @property
    def default_params(self) -> GridParams:
        """The default params. The time limit grows with the layout, so that every route fits."""
        return GridParams(max(100, 4 * int((~self.grid.wall).sum())))

    def action_space(self, params: Any = None) -> spaces.Discrete:
        return spaces.Discrete(4)

    def observation_space(self, params: Any = None) -> spaces.Box:
        height, width = self.grid.wall.shape
        return spaces.Box(0, np.array([width - 1, height - 1], np.int32), (2,), jnp.int32)

    def reward_range(self, params: GridParams) -> tuple[float, float]:
        rewards = params.goal_reward, params.step_reward
        return min(rewards), max(rewards)

    def initial_state(self, key: Array, params: GridParams) -> GridState:
        return GridState(jnp.int32(0), *self._position(random.choice(key, self.grid.starts)))

    def transition(
        self, key: Array, state: GridState, action: Array, params: GridParams
    ) -> StepResult:
        cell = jnp.asarray(self.grid.next_cell)[self.state_index(self.get_obs(state)), action]
        x, y = self._position(cell)
        state = state.replace(x=x, y=y)
        arrived = self.is_terminated(state, params)
        reward = jnp.where(arrived, params.goal_reward, params.step_reward)
        return state, reward, arrived, {"success": arrived}

    def is_terminated(self, state: GridState, params: Any) -> Array:
        """Return a scalar bool: whether `state` is on a goal. `params` has no effect."""
        return jnp.asarray(self.grid.goal)[state.y, state.x]

    def get_obs(self, state: GridState, params: Any = None, key: Array | None = None) -> Array:
        return jnp.stack([state.x, state.y])

    def state_index(self, obs: Any) -> Array:
        """Return the rows [...] of `tables` for the observations `obs` [..., 2]: y * width + x."""
        obs = jnp.asarray(obs)
        return obs[..., 1] * self.grid.wall.shape[1] + obs[..., 0]

    def tables(self, params: Any = None) -> Tables:
        """Return the model under `params` (None for the defaults), as `Tables` with a row per cell.

        No step starts in a wall or on a goal, so those rows are terminal and have zero reward.
        """
        params, grid = self._resolve(params), self.grid
        cells, idle = np.arange(grid.wall.size), (grid.wall | grid.goal).reshape(-1, 1)
        arrived = grid.goal.ravel()[grid.next_cell]
        reward = jnp.where(arrived, params.goal_reward, params.step_reward)
        return Tables(
            next_state=jnp.asarray(np.where(idle, cells[:, None], grid.next_cell), jnp.int32),
            reward=jnp.where(idle, 0, reward),
            terminated=jnp.asarray(arrived | idle),
            start=jnp.asarray(np.isin(cells, grid.starts) / len(grid.starts), jnp.float32),
        )

    def _position(self, cell: Array) -> tuple[Array, Array]:
        y, x = jnp.divmod(cell, self.grid.wall.shape[1])
        return x, y


@dataclasses.dataclass(frozen=True)
class Maze(GridWorld):
    """A `GridWorld` with walls, in which every step has a reward of -1, including the last."""

    layout: str = "/".join(_MAZE.split())

    @property
    def name(self) -> str:
        """The environment's id."""
        return "Maze-v0"

    @property
    def default_params(self) -> GridParams:
        return super().default_params.replace(goal_reward=-1.0, step_reward=-1.0)
