"""Parallel environments as one `gymnasium.vector.VectorEnv`."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from jaxwh.adapters import host, namesakes
from jaxwh.adapters.values import observation_rows
from jaxwh.core.errors import InputError, unknown_name

Step = tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]


class GymnasiumVectorEnv(
    namesakes.ParamsAsAttributes, gymnasium.vector.VectorEnv[Any, Any, np.ndarray]
):
    """Parallel JAX environments with Gymnasium's vector API, stepped by one jitted call.

    For the same seeds, its results equal those of a `SyncVectorEnv` of `GymnasiumEnv`s.

    `gymnasium.make_vec("jaxwh/ID")` returns one. `reset(seed=s)` gives environment i the seed
    `s + i`, and a list gives each its own. The episodes differ from those of `jaxwh.VectorEnv` with
    the same seed. For a window, use Gymnasium's vector `HumanRendering` wrapper, which needs
    OpenCV.

    The `autoreset_mode` says when a finished environment is reset:

    - With `"NextStep"`, the default, it is reset on the next step, whose action is ignored and
      whose reward is 0.
    - With `"SameStep"`, it is reset at once, and `info` has `final_obs` and `final_info`.
    - With `"Disabled"`, only `reset(options={"reset_mask": mask})` resets it. That call also works
      in the other modes.

    Args:
        env: an id, or any jaxwh or gymnax environment.
        params: its params, or None for the defaults. Each is either shared or has a leading axis of
            `num_envs`.
        num_envs: the number of parallel environments.
        autoreset_mode: a `gymnasium.vector.AutoresetMode` or its value, which says when an
            environment whose episode has ended is reset.
        render_mode: None or `"rgb_array"`. Taxi also has `"ansi"`.
        **settings: with an id, the options and params that `jaxwh.make` takes.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(
        self,
        env: Any,
        params: Any = None,
        *,
        num_envs: int,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        self.autoreset_mode, self.render_mode = _read_mode(autoreset_mode), render_mode
        self.jax_env, params = host.resolve(env, params, settings)
        modes = namesakes.render_modes(self.jax_env, self.metadata["render_modes"])
        host.check_render_mode(render_mode, modes)
        self._batch = batch = host.HostBatch(self.jax_env, params, num_envs, bool(render_mode))
        self.num_envs = num_envs
        self.single_action_space = batch.action_space
        self.single_observation_space = batch.observation_space
        self.action_space = batch_space(batch.action_space, num_envs)
        self.observation_space = batch_space(batch.observation_space, num_envs)
        self.metadata = self.metadata | {
            "autoreset_mode": self.autoreset_mode,
            "render_modes": modes,
        }
        if render_mode is not None:
            self.metadata["render_fps"] = batch.frames_per_second()
        self._ended = np.zeros(num_envs, bool)

    @property
    def params(self) -> Any:
        """The env's params. New ones take effect at once, and leave the spaces as they were."""
        return self._batch.params

    @params.setter
    def params(self, params: Any) -> None:
        self._batch.params = params

    @property
    def state(self) -> Any:
        """The environments' states, as NumPy arrays [num_envs, ...].

        You can assign another state, or for a classic control task an array [n, num_envs] as in
        Gymnasium.
        """
        return self._batch.env_state

    @state.setter
    def state(self, state: Any) -> None:
        same_kind = isinstance(state, type(now := self.state))
        self._batch.env_state = state if same_kind else namesakes.with_numbers(now, state)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode in every environment, or in some of them.

        Args:
            seed: one seed, from which environment i gets `seed + i`; or a seed for each
                environment. An environment whose seed is None continues its random stream.
            options: those of `GymnasiumEnv.reset`, and `"reset_mask"`, a bool [num_envs] array that
                selects the environments to reset.

        Returns:
            The observations [num_envs, ...], and `info`.
        """
        options = dict(options or {})  # a copy: wrappers read the mask after this returns
        which = np.asarray(options.pop("reset_mask", np.ones(self.num_envs, bool)))
        if which.shape != (self.num_envs,) or which.dtype != bool or not which.any():
            raise InputError(f"reset_mask must be {self.num_envs} booleans, at least one true")
        obs, info = self._batch.reset(seed, which, [options])
        if seed is not None and not np.iterable(seed):
            super().reset(seed=host.seed_number(seed))  # for wrappers that use `np_random`
        self._ended = self._ended & ~which
        return obs, _masked(info, which)

    def step(self, actions: Any) -> Step:
        """Step every environment, and reset according to `autoreset_mode`.

        Args:
            actions: an action for each environment, [num_envs, ...].

        Returns:
            `(obs, reward, terminated, truncated, info)`, as NumPy arrays [num_envs, ...]. The
            rewards are float64.
        """
        if self.autoreset_mode == AutoresetMode.SAME_STEP:
            seen, outcome, final = self._batch.step_and_restart(actions)
        elif self.autoreset_mode == AutoresetMode.NEXT_STEP:
            seen, outcome, final = self._batch.step(actions, instead=self._ended)
        elif self._ended.any():
            raise gymnasium.error.ResetNeeded(
                f"environment {self._ended.argmax()} has ended; reset it with options['reset_mask']"
            )
        else:
            seen, outcome, final = self._batch.step(actions)
        reward, terminated, truncated, step_info = outcome
        ended = terminated | truncated
        if final is None:
            info, self._ended = _masked(step_info, ~self._ended), ended
        else:
            info = _masked(step_info, ~ended)
            info |= self._finals(final.obs, step_info | final.info, ended)
        if seen.info:
            info |= _masked(seen.info, np.ones_like(ended))
        return seen.obs, reward.astype(np.float64), terminated, truncated, info

    def render(self) -> tuple[Any, ...] | None:
        """Return a frame for each environment, or None if there is no `render_mode`."""
        if self.render_mode is None:
            gymnasium.logger.warn("render() draws nothing unless make_vec is given a render_mode")
            return None
        return tuple(self._batch.frames(self.render_mode))

    def _finals(self, obs: Any, info: dict[str, Any], ended: np.ndarray) -> dict[str, Any]:
        if not ended.any():
            return {}
        final_obs, which = np.empty(self.num_envs, object), np.flatnonzero(ended)  # all None
        rows = observation_rows(self.single_observation_space, obs, which)
        final_obs[which] = np.fromiter(rows, object, len(rows))
        finals = {"final_obs": final_obs, "final_info": _masked(info, ended)}
        return finals | {f"_{name}": ended.copy() for name in finals}


def _masked(info: dict[str, Any], present: np.ndarray) -> dict[str, Any]:
    """Convert `info` to Gymnasium's batched form.

    Each entry is zero for the environments that are not `present`, and has a mask named `_NAME`.
    """
    result: dict[str, Any] = {}
    for name, values in info.items() if info and present.any() else ():
        if isinstance(values, dict):
            values = _masked(values, present)
        elif isinstance(values, np.ndarray):
            values = values.copy()
            values[~present] = 0
        result |= {name: values, f"_{name}": present.copy()}
    return result


def _read_mode(mode: AutoresetMode | str) -> AutoresetMode:
    known = [each.value for each in AutoresetMode]
    if not isinstance(mode, AutoresetMode) and mode not in known:
        raise unknown_name("autoreset mode", str(mode), known)
    return AutoresetMode(mode)
