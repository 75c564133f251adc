"""Parallel environments as one Stable-Baselines3 `VecEnv`."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxwh.adapters import host
from jaxwh.adapters.values import info_row, observation_rows
from jaxwh.core.errors import InputError, unknown_name
from jaxwh.core.extras import needs_extra

with needs_extra("SB3VecEnv", "Stable-Baselines3", "sb3"):
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env import VecEnv


class SB3VecEnv(VecEnv):
    """Parallel JAX environments with Stable-Baselines3's API, stepped by one jitted call.

    Its results equal those of a `DummyVecEnv` of `GymnasiumEnv`s in `Monitor` wrappers.

    Its infos hold `terminal_observation`, `TimeLimit.truncated` and `episode`, so `evaluate_policy`
    reports unnormalised returns under `VecNormalize`. `get_attr` and `set_attr` take params by
    name.

    Args:
        env: an id, or any jaxwh or gymnax environment.
        params: its params, or None for the defaults. Each is either shared or has a leading axis of
            `num_envs`.
        num_envs: the number of parallel environments.
        render_mode: None or `"rgb_array"`.
        **settings: with an id, the options and params that `jaxwh.make` takes.
    """

    def __init__(
        self,
        env: Any,
        params: Any = None,
        *,
        num_envs: int,
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        host.check_render_mode(render_mode, ["rgb_array"])
        self.jax_env, params = host.resolve(env, params, settings)
        self._batch = batch = host.HostBatch(self.jax_env, params, num_envs, bool(render_mode))
        self.render_mode, self.spec = render_mode, None
        super().__init__(num_envs, batch.observation_space, batch.action_space)
        if render_mode is not None:
            self.metadata["render_fps"] = batch.frames_per_second()
        self._returns, self._lengths = np.zeros(num_envs), np.zeros(num_envs, int)
        self._made_at = time.perf_counter()
        self._actions: Any = None

    def reset(self) -> Any:
        """Start an episode in every environment, and return the observations [num_envs, ...]."""
        obs, info = self._batch.reset(self._seeds, options=self._options)
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = _info_rows(info, self.num_envs)
        self._returns[:], self._lengths[:] = 0, 0
        return obs

    def step_async(self, actions: Any) -> None:
        """Store the `actions` [num_envs, ...] for the next `step_wait`."""
        self._actions = actions

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        """Step every environment with the stored actions, and reset those whose episodes end.

        Returns:
            `(obs, rewards, dones, infos)`: three arrays [num_envs, ...] and a list of dicts. Where
            an episode ended, its info has `"terminal_observation"` and `"episode"`.
        """
        seen, outcome, final = self._batch.step_and_restart(self._actions)
        assert final is not None
        reward, terminated, truncated, info = outcome
        info = info | final.info | {"TimeLimit.truncated": truncated & ~terminated}
        ended, infos = terminated | truncated, _info_rows(info, self.num_envs)
        self._returns += reward
        self._lengths += 1
        seconds = round(time.perf_counter() - self._made_at, 6)
        which = np.flatnonzero(ended)
        last = observation_rows(self.observation_space, final.obs, which)
        for i, obs in zip(which.tolist(), last, strict=True):
            infos[i]["terminal_observation"] = obs
            # Report the episode as `Monitor` does, so that the logs show `ep_rew_mean`.
            score = round(float(self._returns[i]), 6)
            infos[i]["episode"] = {"r": score, "l": int(self._lengths[i]), "t": seconds}
            self.reset_infos[i] = info_row(seen.info, i) if seen.info else {}
        self._returns[ended], self._lengths[ended] = 0, 0
        return seen.obs, reward, ended, infos

    def get_images(self) -> Sequence[np.ndarray | None]:
        """Return a uint8 [height, width, 3] frame for each env, or Nones if not rendering."""
        return self._batch.frames() if self.render_mode else [None] * self.num_envs

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """Read a param, or an attribute of this object.

        Args:
            attr_name: the name of the param or attribute.
            indices: the index or indices of the environments, or None for all.

        Returns:
            A list with the value for each of those environments.
        """
        if attr_name in self._param_names():
            values = self._per_env(attr_name)
            return [values[i] for i in self._get_indices(indices)]
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        """Set a param.

        Args:
            attr_name: the name of the param.
            value: its new value.
            indices: the index or indices of the environments, or None for all.
        """
        if attr_name not in self._param_names():
            raise unknown_name("param", attr_name, self._param_names())
        if indices is not None:
            if getattr(self.jax_env.default_params, attr_name) is None:
                raise InputError(f"all environments share {attr_name}, so it takes no indices")
            value, chosen = np.array(self._per_env(attr_name)), value
            value = value.astype(np.result_type(value, np.asarray(chosen)))
            value[list(self._get_indices(indices))] = chosen
        self._batch.params = self._batch.params.replace(**{attr_name: value})

    def env_method(
        self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any
    ) -> list[Any]:
        """Render some of the environments. They have no other method that can be called.

        Args:
            method_name: must be `"render"`.
            *args: ignored.
            indices: the index or indices of the environments, or None for all.
            **kwargs: ignored.

        Returns:
            The frame of each of those environments, as from `get_images`.
        """
        if method_name != "render":
            raise AttributeError(f"the environments of a batch have no method {method_name!r}")
        frames = self.get_images()
        return [frames[i] for i in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        """Return, for each env in `indices` (None for all), whether `wrapper_class` is `Monitor`.

        This class does the work of `Monitor`. If it did not say so, `evaluate_policy` would sum the
        rewards itself, after `VecNormalize` has scaled them.
        """
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def close(self) -> None:
        """Do nothing, since there are no resources to release."""

    def _param_names(self) -> list[str]:
        return [field.name for field in dataclasses.fields(self._batch.params)]

    def _per_env(self, name: str) -> np.ndarray:
        value, default = (
            getattr(x, name) for x in (self._batch.params, self.jax_env.default_params)
        )
        return np.broadcast_to(
            value, (self.num_envs, *np.shape(value if default is None else default))
        )


def _info_rows(info: dict[str, Any], num_envs: int) -> list[dict[str, Any]]:
    """Split `info` into a dict per env.

    It works by columns, because indexing each entry costs more than the step.
    """
    rows: list[dict[str, Any]] = [{} for _ in range(num_envs)]
    for name, values in info.items():
        if not isinstance(values, np.ndarray):
            values = [info_row(values, i) for i in range(num_envs)]
        elif values.ndim == 1:
            values = values.tolist()
        for each, value in zip(rows, values, strict=True):
            each[name] = value
    return rows
