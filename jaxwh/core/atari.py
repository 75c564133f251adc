"""The standard Atari preprocessing in Python, for the games that ale-py's vector env cannot make.

That vector env has no `mode`, `difficulty`, RAM observations or random frame skip.
"""

from typing import Any

import gymnasium
import numpy as np

FRAME_SKIP = 4  # emulator frames in a step, unless the id says otherwise
FRAMES_PER_SECOND = 60

_SIDE, _STACK, _MAX_NOOPS = 84, 4, 30


def preprocessed(game: Any, frameskip: int | tuple[int, int]) -> Any:
    """Wrap one game so that it observes what ale-py's vector env does.

    Args:
        game: an `ale_py.AtariEnv` with `frameskip=1`.
        frameskip: the number of frames in a step, or a half-open range to sample it from.

    Returns:
        A Gymnasium env. It observes uint8 [4, 84, 84], or [4, 84, 84, 3] in colour. A game with
        `obs_type="ram"` observes its uint8 [128] unchanged.
    """
    game = _SkipFrames(game, frameskip)
    if not game.observes_screen:
        return game
    return gymnasium.wrappers.FrameStackObservation(_Resize(game), _STACK, padding_type="zero")


class _SkipFrames(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Repeats each action, and takes the maximum of the last two screens, as sprites flicker."""

    def __init__(self, env: Any, frameskip: int | tuple[int, int]) -> None:
        super().__init__(env)
        self._frameskip = frameskip
        self.observes_screen = len(env.observation_space.shape) > 1

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        """Start with FIRE, which some games wait for, and a random number of idle frames."""
        from ale_py import Action

        self.env.reset(seed=seed, options=options)
        game: Any = self.env.unwrapped
        if Action.FIRE in game.ale.getMinimalActionSet():
            game.ale.act(Action.FIRE)
        for _ in range(self.np_random.integers(_MAX_NOOPS)):
            game.ale.act(Action.NOOP)
        shape = self.observation_space.shape or ()
        read = game.ale.getRAM, game.ale.getScreenGrayscale, game.ale.getScreenRGB
        return read[len(shape) - 1](), {}

    def step(self, action: Any) -> Any:
        skip, total, seen = self._frameskip, 0.0, []
        for _ in range(skip if isinstance(skip, int) else self.np_random.integers(*skip)):
            obs, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            seen.append(obs)
            if terminated or truncated:
                break
        obs = np.max(seen[-2:], 0) if self.observes_screen else obs
        return obs, total, terminated, truncated, info


class _Resize(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Shrinks the screen by averaging over the area of each new pixel."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        height, width, *channels = env.observation_space.shape
        self._rows, self._columns = _area_weights(height), _area_weights(width)
        self.observation_space = gymnasium.spaces.Box(0, 255, (_SIDE, _SIDE, *channels), np.uint8)

    def observation(self, screen: np.ndarray) -> np.ndarray:
        return np.rint(self._columns @ screen.T @ self._rows.T).T.astype(np.uint8)


def _area_weights(length: int) -> np.ndarray:
    """Return float32 [84, length]: the weight of each old pixel in each new one."""
    edges = np.linspace(0, length, _SIDE + 1)
    covered = np.clip(edges[:, None] - np.arange(length), 0, 1)
    return (np.diff(covered, axis=0) * _SIDE / length).astype(np.float32)
