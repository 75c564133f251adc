"""Draw an episode while it is still being played."""

from typing import Any

import jax
import numpy as np

from jaxwh.render.episode import Episode, ending_of
from jaxwh.render.painters import Painter, new_painter
from jaxwh.wrappers.base import unwrap_state


class LiveEpisode:
    """One environment's episode so far. It stores NumPy values, and renders only on demand."""

    def __init__(self, env: Any, state: Any, params: Any) -> None:
        self._env, self._params = env, params
        first, self._bare_params = unwrap_state(env, state, params)
        self._states, self._actions, self._rewards = _Rows(), _Rows(), _Rows()
        self._states.append(first)
        self._ending, self._info = "", dict[str, Any]()
        self._painter: Painter | None = None

    def add(
        self, state: Any, action: Any, reward: Any, terminated: Any, truncated: Any, info: Any
    ) -> None:
        """Append a step, and the state that it led to."""
        self._states.append(unwrap_state(self._env, state, self._params)[0])
        self._actions.append(action)
        self._rewards.append(reward)
        self._ending, self._info = ending_of(self._env, terminated, truncated, info), info

    def move_to(self, state: Any) -> None:
        """Replace the latest state with one that the user has set."""
        self._states.count -= 1
        self._states.append(unwrap_state(self._env, state, self._params)[0])

    @property
    def episode(self) -> Episode:
        rows = self._states.stacked(), self._actions.stacked(), self._rewards.stacked()
        return Episode(self._rewards.count, *rows, self._ending, self._info, self._bare_params)

    @property
    def painter(self) -> Painter:
        episode = self.episode
        self._painter = self._painter or new_painter(self._env, episode)
        self._painter.episode = episode
        return self._painter

    def frame(self) -> np.ndarray:
        """Render the latest state, as uint8 [height, width, 3]."""
        return np.array(self.painter.frame(self._rewards.count))


class _Rows:
    """A growing stack of pytrees. Its capacity doubles, so appending is amortised constant time."""

    def __init__(self) -> None:
        self.count, self._room = 0, 0
        self._tree: Any = np.zeros(0)

    def append(self, row: Any) -> None:
        if not self._room:
            self._tree, self._room = jax.tree.map(lambda x: np.array(x)[None], row), 1
        elif self.count == self._room:
            self._tree = jax.tree.map(lambda x: np.concatenate([x, x]), self._tree)
            self._room *= 2
        jax.tree.map(lambda rows, x: rows.__setitem__(self.count, x), self._tree, row)
        self.count += 1

    def stacked(self) -> Any:
        return jax.tree.map(lambda x: x[: self.count], self._tree)
