"""A single environment with the API of Gym before 0.26."""

import secrets
from typing import Any, Self

from jaxwh.adapters import host
from jaxwh.adapters.gymnasium_env import GymnasiumEnv
from jaxwh.render.window import Window


class OldGymEnv:
    """A JAX environment with the API of Gym before 0.26.

    Its spaces are Gymnasium's, so Gym need not be installed.

    A check such as `isinstance(space, gym.spaces.Box)` therefore fails. `reset` returns only the
    observation, and `step` returns `(obs, reward, done, info)`, with `info["TimeLimit.truncated"]`
    set at the time limit. `render("rgb_array")` returns a frame, and `render()` opens a window.

    Args:
        env: an id, or any jaxwh or gymnax environment.
        params: its params, or None for the defaults.
        **settings: with an id, the options and params that `jaxwh.make` takes.
    """

    spec = None

    def __init__(self, env: Any, params: Any = None, **settings: Any) -> None:
        self._env = inner = GymnasiumEnv(env, params, render_mode="rgb_array", **settings)
        self.action_space, self.observation_space = inner.action_space, inner.observation_space
        self.reward_range = tuple(map(float, inner.jax_env.reward_range(inner.params)))
        modes, rate = inner.metadata["render_modes"], inner.metadata["render_fps"]
        # Gym renamed both keys in 0.23.
        self.metadata = inner.metadata | {"render.modes": modes, "video.frames_per_second": rate}
        self._window = Window(inner.jax_env.name)
        self._next_seed: int | None = None

    @property
    def unwrapped(self) -> Self:
        """This environment itself, since it is not a Gym wrapper."""
        return self

    def seed(self, seed: int | None = None) -> list[int]:
        """Seed the next `reset` with `seed` (random if None), and return the seed in a list."""
        self._next_seed = secrets.randbits(64) if seed is None else host.seed_number(seed)
        return [self._next_seed]

    def reset(self, *, seed: int | None = None) -> Any:
        """Start an episode, from `seed` if one is given, and return its first observation."""
        obs, _ = self._env.reset(seed=self._next_seed if seed is None else seed)
        self._next_seed = None
        return obs

    def step(self, action: Any) -> tuple[Any, float, bool, dict[str, Any]]:
        """Apply `action`, and return `(obs, reward, done, info)`.

        At the time limit, `info` has the entry `"TimeLimit.truncated"`.
        """
        obs, reward, terminated, truncated, info = self._env.step(action)
        if truncated:
            info["TimeLimit.truncated"] = not terminated
        return obs, reward, terminated or truncated, info

    def render(self, mode: str = "human") -> Any:
        """Show the state in a window, or return it as an image.

        Args:
            mode: `"human"` for the window, or `"rgb_array"` for the image.

        Returns:
            A uint8 [height, width, 3] image for `"rgb_array"`, and otherwise None.
        """
        host.check_render_mode(mode, self.metadata["render_modes"])
        if mode == "rgb_array":
            return self._env.render()
        if not self._window.dismissed:
            self._window.show(self._env.render(), self.metadata["render_fps"])
        return None

    def close(self) -> None:
        """Close the window, if there is one."""
        self._window.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
