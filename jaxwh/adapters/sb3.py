"""Thousands of instances as one Stable-Baselines3 `VecEnv`."""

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
    """What `DummyVecEnv` gives over monitored `GymnasiumEnv`s, from one jitted call a step.

    `env` is an id, with `settings` as for `jaxwh.make`; or any jaxwh or gymnax env. Each param is
    shared, or has a leading axis of `num_envs`. `get_attr` and `set_attr` take params by name.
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
        obs, info = self._batch.reset(self._seeds, options=self._options)
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = _info_rows(info, self.num_envs)
        self._returns[:], self._lengths[:] = 0, 0
        return obs

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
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
            # As `Monitor` reports an episode, so that the logs show `ep_rew_mean`.
            score = round(float(self._returns[i]), 6)
            infos[i]["episode"] = {"r": score, "l": int(self._lengths[i]), "t": seconds}
            self.reset_infos[i] = info_row(seen.info, i) if seen.info else {}
        self._returns[ended], self._lengths[ended] = 0, 0
        return seen.obs, reward, ended, infos

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self._batch.frames() if self.render_mode else [None] * self.num_envs

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if attr_name in self._param_names():
            values = self._each_instances(attr_name)
            return [values[i] for i in self._get_indices(indices)]
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        if attr_name not in self._param_names():
            raise unknown_name("param", attr_name, self._param_names())
        if indices is not None:
            if getattr(self.jax_env.default_params, attr_name) is None:
                raise InputError(f"all instances share {attr_name}, so it takes no indices")
            value, chosen = np.array(self._each_instances(attr_name)), value
            value = value.astype(np.result_type(value, np.asarray(chosen)))
            value[list(self._get_indices(indices))] = chosen
        self._batch.params = self._batch.params.replace(**{attr_name: value})

    def env_method(
        self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any
    ) -> list[Any]:
        if method_name != "render":
            raise AttributeError(f"the instances of a batch have no method {method_name!r}")
        frames = self.get_images()
        return [frames[i] for i in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        """True for `Monitor`, whose work this does. Else `evaluate_policy` sums rewards itself,
        after `VecNormalize` has scaled them."""
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def close(self) -> None:
        """Nothing is open."""

    def _param_names(self) -> list[str]:
        return [field.name for field in dataclasses.fields(self._batch.params)]

    def _each_instances(self, name: str) -> np.ndarray:
        value, default = (
            getattr(x, name) for x in (self._batch.params, self.jax_env.default_params)
        )
        return np.broadcast_to(
            value, (self.num_envs, *np.shape(value if default is None else default))
        )


def _info_rows(info: dict[str, Any], num_envs: int) -> list[dict[str, Any]]:
    """A dict for each instance, filled by columns: indexing each entry costs more than the step."""
    rows: list[dict[str, Any]] = [{} for _ in range(num_envs)]
    for name, values in info.items():
        if not isinstance(values, np.ndarray):
            values = [info_row(values, i) for i in range(num_envs)]
        elif values.ndim == 1:
            values = values.tolist()
        for each, value in zip(rows, values, strict=True):
            each[name] = value
    return rows
