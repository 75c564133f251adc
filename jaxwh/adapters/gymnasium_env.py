"""A single environment as a `gymnasium.Env`."""

from typing import Any

import gymnasium
import jax
import numpy as np

from jaxwh.adapters import host, namesakes
from jaxwh.adapters.values import info_row, observation_rows, row
from jaxwh.core.spaces.parts import map_parts
from jaxwh.render.window import Window, import_pygame


class GymnasiumEnv(namesakes.ParamsAsAttributes, gymnasium.Env[Any, Any]):
    """A JAX environment with Gymnasium's API and NumPy values.

    It never resets by itself, and it raises an error for an invalid action. Each param is also an
    attribute.

    `gymnasium.make("jaxwh/ID")` returns one. Its `max_episode_steps` shortens or lengthens the time
    limit, and overrides the one in `params`. `jax_env` is the JAX environment, and `state` and
    `params` can be replaced at any step. `deepcopy` and `pickle` keep the episode and its random
    stream. The render mode `"human"` needs the extra `window`.

    Code written for Gymnasium's own environments also works on the jaxwh ones of the same names:

    - `env.unwrapped.state` can be assigned, unpacked and indexed, but not modified in place.
    - `env.unwrapped.length = 1.0` sets a param, after validating it. CartPole's `total_mass` and
      `polemass_length` are updated with it, whereas Gymnasium's keep their old values.
    - The options `low` and `high` of `reset`, and Pendulum's `x_init` and `y_init`, apply to that
      one reset. An unknown option raises an error.
    - Taxi has `s`, `P`, `encode`, `decode` and `info["prob"]`.

    Args:
        env: an id, or any jaxwh or gymnax environment.
        params: its params, or None for the defaults.
        render_mode: None, `"rgb_array"` or `"human"`. Taxi also has `"ansi"`.
        **settings: with an id, the options and params that `jaxwh.make` takes.
    """

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 30}  # noqa: RUF012
    # The limit of a `TimeLimit` wrapper around this env. While the params have the same limit, only
    # the wrapper truncates, so that `env.unwrapped` has no limit, as in Gymnasium.
    outer_limit: int | None = None

    def __init__(
        self, env: Any, params: Any = None, *, render_mode: str | None = None, **settings: Any
    ) -> None:
        self.jax_env, params = host.resolve(env, params, settings)
        modes = namesakes.render_modes(self.jax_env, self.metadata["render_modes"])
        host.check_render_mode(render_mode, modes)
        if render_mode == "human":
            import_pygame()
        self._batch = host.HostBatch(self.jax_env, params, 1, drawn=render_mode is not None)
        self.action_space = self._batch.action_space
        self.observation_space = self._batch.observation_space
        self.render_mode, self.metadata = render_mode, self.metadata | {"render_modes": modes}
        if render_mode is not None:
            self.metadata["render_fps"] = self._batch.frames_per_second()
        self._window = Window(self.jax_env.name)
        self._seeded_by: np.random.Generator | None = None

    @property
    def params(self) -> Any:
        """The env's params. New ones take effect at once, and leave the spaces as they were."""
        return self._batch.params

    @params.setter
    def params(self, params: Any) -> None:
        self._batch.params = params

    @property
    def state(self) -> Any:
        """The env's state, as NumPy values.

        You can assign another state, or for a classic control task an array as in Gymnasium.
        """
        return row(self._batch.env_state, 0)

    @state.setter
    def state(self, state: Any) -> None:
        if not isinstance(state, type(now := self.state)):
            state = namesakes.with_numbers(now, state)
        self._batch.env_state = jax.tree.map(lambda x: jax.numpy.asarray(x)[None], state)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode.

        Args:
            seed: a non-negative seed, or None to continue the current random stream.
            options: for a classic control task, Gymnasium's options for the range of the initial
                state: `low` and `high`, or for Pendulum `x_init` and `y_init`.

        Returns:
            `(obs, info)`.
        """
        namesakes.start_mover(self.jax_env, options)  # validate the options before any change
        super().reset(seed=None if seed is None else host.seed_number(seed))
        # Restart the random stream whenever `np_random` is a new generator, whether that was
        # seeded, created from entropy or assigned by the user.
        if self._seeded_by is not self.np_random:
            self._seeded_by, assigned = self.np_random, self.np_random_seed < 0
            seed = int(self.np_random.integers(2**63)) if assigned else self.np_random_seed
        obs, info = self._batch.reset(seed, options=[options])
        self._show_if_human()
        return observation_rows(self.observation_space, obs)[0], info_row(info, 0)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Apply `action`, and return `(obs, reward, terminated, truncated, info)`."""
        actions = map_parts(lambda _, x: np.asarray(x)[None], self._batch.actions, action)
        seen, (reward, terminated, truncated, info), _ = self._batch.step(actions)
        self._show_if_human()
        (obs,) = observation_rows(self.observation_space, seen.obs)
        info = info_row(info | seen.info, 0)
        timed_out = bool(truncated[0] and self.params.max_steps_in_episode != self.outer_limit)
        return obs, float(reward[0]), bool(terminated[0]), timed_out, info

    def render(self) -> Any:
        """Return a uint8 [height, width, 3] frame for `"rgb_array"`, text for `"ansi"`, or None."""
        if self.render_mode is None:
            gymnasium.logger.warn("render() draws nothing unless make is given a render_mode")
        return (
            None if self.render_mode in (None, "human") else self._batch.frames(self.render_mode)[0]
        )

    def close(self) -> None:
        """Close the window, if there is one."""
        self._window.close()

    def _show_if_human(self) -> None:
        if self.render_mode == "human" and not self._window.dismissed:
            self._window.show(self._batch.frames()[0], self.metadata["render_fps"])
