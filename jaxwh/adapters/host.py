"""The stateful batch of environments behind the adapters, with NumPy inputs and outputs."""

import numbers
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium
import jax
import numpy as np

from jaxwh.adapters import dispatch, kernels, namesakes
from jaxwh.adapters.kernels import Observation, StepOutput
from jaxwh.adapters.values import checked_actions, row
from jaxwh.batch.vector import VectorEnv, VectorState
from jaxwh.core.errors import InputError, unknown_name
from jaxwh.core.foreign import as_environment
from jaxwh.core.registry import make
from jaxwh.core.spaces import to_gymnasium
from jaxwh.core.spaces.parts import map_parts, widest
from jaxwh.core.trees import select
from jaxwh.wrappers.team_reward import as_one_agent

if TYPE_CHECKING:
    from jaxwh.render.live import LiveEpisode


def resolve(env: Any, params: Any, settings: Mapping[str, Any]) -> tuple[Any, Any]:
    """Turn an adapter's arguments into a single-agent `Environment` and its params."""
    env, params = _resolve(env, params, settings)
    return as_one_agent(env), params


def resolve_agents(env: Any, params: Any, settings: Mapping[str, Any]) -> tuple[Any, Any]:
    """Turn a multi-agent adapter's arguments into an `Environment` and its params."""
    env, params = _resolve(env, params, settings)
    if not env.agent_shape:
        raise InputError(
            f"{env.name} has one agent; use a multi-agent env, such as WarehouseFleet-v0"
        )
    return env, params


def agent_names(env: Any) -> list[str]:
    """Return the agents' names: `robot_0`, `robot_1` and so on."""
    return [f"robot_{number}" for number in range(*env.agent_shape)]


def _resolve(env: Any, params: Any, settings: Mapping[str, Any]) -> tuple[Any, Any]:
    if isinstance(env, str):
        env, made = make(env, **settings)
        named = {name: getattr(made, name) for name in settings if hasattr(made, name)}
        params = made if params is None else params.replace(**named)
    elif settings:
        raise InputError(f"settings such as {next(iter(settings))} go with an id, not with an env")
    env = as_environment(env)
    return env, env.default_params if params is None else params


def check_render_mode(mode: str | None, known: Sequence[str]) -> None:
    """Raise `InputError` unless `mode` is None or one of `known`."""
    if mode is not None and mode not in known:
        raise unknown_name("render mode", mode, known)


def seed_number(seed: Any) -> int:
    """Check a non-negative integer seed of any size, and reduce it to 64 bits."""
    if not isinstance(seed, numbers.Integral) or seed < 0:
        raise InputError(f"a seed must be a whole number of at least 0, not {seed!r}")
    return int(seed) % 2**64


class Result(NamedTuple):
    """The result of a step. The caller may keep and modify its arrays."""

    seen: Observation
    outcome: StepOutput
    final: Observation | None  # the observation before any reset, in the same-step mode


class HostBatch:
    """A stateful batch of JAX envs. With `drawn`, it also records their episodes for rendering."""

    def __init__(self, env: Any, params: Any, num_envs: int, drawn: bool) -> None:
        self.envs, self.drawn = VectorEnv(env, num_envs), drawn
        self.params = params
        self._state: Any = None  # a `VectorState`, which may be packed
        self.episodes: dict[int, LiveEpisode] = {}
        batch = self.envs.param_axes(params)
        self.actions = widest(env.action_space, *batch)
        observations = widest(env.observation_space, *batch)
        self.action_space, self.observation_space = map(to_gymnasium, (self.actions, observations))
        self._dtypes = map_parts(lambda part: to_gymnasium(part).dtype, observations)
        self._observations = observations
        self._constant_info = namesakes.constant_info(env)

    @property
    def params(self) -> Any:
        return self._params

    @params.setter
    def params(self, params: Any) -> None:
        self.envs.param_axes(params)  # raises for a wrong shape
        # Move the params to the device once here, so that each step does not have to.
        self._params, self._on_device = params, dispatch.pack(self.envs.env._resolve(params), ())

    @property
    def env_state(self) -> Any:
        """The environments' states, as NumPy arrays [num_envs, ...]."""
        return jax.device_get(dispatch.unpack(self._started()).env_state)

    @env_state.setter
    def env_state(self, env_state: Any) -> None:
        old = dispatch.unpack(self._started())
        new = jax.tree.map(_like, old.env_state, env_state)
        self._state = dispatch.pack_if_small(old.replace(env_state=new), self.envs.num_envs)
        for index, episode in self.episodes.items():
            episode.move_to(row(new, index))

    def reset(
        self,
        seed: int | Sequence[int | None] | None,
        which: np.ndarray | None = None,
        options: Sequence[Mapping[str, Any] | None] = (),
    ) -> Observation:
        """Reset the environments in the mask `which`, or all of them.

        An environment with no seed continues its random stream. A single `seed` gives environment i
        the seed `seed + i`. `options` holds Gymnasium's reset options, either one dict for all the
        environments or one for each.
        """
        movers = [namesakes.start_mover(self.envs.env, each) for each in options]
        seeds, seeded = _read_seeds(seed, self.envs.num_envs)
        which = np.ones_like(seeded) if which is None else which
        if self._state is None and which.all():
            entropy = np.random.default_rng().integers(2**64, size=len(seeds), dtype=np.uint64)
            seeds, seeded = np.where(seeded, seeds, entropy), which
        seeded = seeded & which
        if not seeded.all():
            (seen,) = self._call(kernels.restart, which)
        if seeded.any():
            fresh = self._start(seeds)
            if not seeded.all():
                fresh = select(seeded, fresh, (dispatch.unpack(self._state), seen))
            self._state, seen = dispatch.pack_if_small(fresh[0], self.envs.num_envs), fresh[1]
        if any(movers):
            self._move_starts(movers, which)
            (seen,) = self._call(kernels.look)
        self._begin_drawing(which)
        return self._to_numpy(seen)

    def _move_starts(self, movers: list[Any], which: np.ndarray) -> None:
        state = self.env_state
        if len(movers) == 1:
            moved = movers[0](state)
        else:
            rows = [move(row(state, i)) if move else row(state, i) for i, move in enumerate(movers)]
            moved = jax.tree.map(lambda *leaves: np.stack(leaves), *rows)
        self.env_state = select(jax.numpy.asarray(which), moved, state)

    def step(self, actions: Any, instead: np.ndarray | None = None) -> Result:
        """Step without auto-reset. The environments in the mask `instead` are reset instead."""
        actions = checked_actions(self.actions, actions, self.envs.num_envs, instead)
        seen, outcome = self._call(kernels.step, actions, instead)
        result = Result(self._to_numpy(seen), _outcome_to_numpy(outcome), None)
        if self.drawn:
            state = self.env_state
            for index, episode in self.episodes.items():
                episode.add(*row((state, actions, *result.outcome), index))
            if instead is not None:
                self._begin_drawing(instead)
        return result

    def step_and_restart(self, actions: Any) -> Result:
        """Step, and immediately reset the environments whose episodes ended."""
        if self.drawn:  # use two calls, since rendering needs the state before the reset
            final, outcome, _ = self.step(actions)
            ended = outcome.terminated | outcome.truncated
            (seen,) = self._call(kernels.restart, ended)
            self._begin_drawing(ended)
            return Result(self._to_numpy(seen), outcome, final)
        actions = checked_actions(self.actions, actions, self.envs.num_envs)
        seen, outcome, final = self._call(kernels.step_and_restart, actions)
        return Result(self._to_numpy(seen), _outcome_to_numpy(outcome), self._to_numpy(final))

    def frames(self, mode: str | None = "rgb_array") -> list[Any]:
        """Return an image of each environment, or its text for `"ansi"`."""
        self._started()
        if mode == "ansi":
            from jaxwh.render.taxi_text import taxi_text

            return [taxi_text(live.episode) for live in self.episodes.values()]
        return [episode.frame() for episode in self.episodes.values()]

    def frames_per_second(self) -> float:
        """Return the frame rate of real-time playback."""
        state, _ = self._start(np.zeros(self.envs.num_envs, np.uint64))
        return round(1 / self._live(jax.device_get(state.env_state), 0).painter.seconds_per_step, 3)

    def _started(self) -> Any:
        if self._state is None:
            raise gymnasium.error.ResetNeeded("call reset first")
        return self._state

    def _call(self, kernel: Any, *arguments: Any) -> list[Any]:
        """Call `kernel`, store the new state, and return its other results."""
        self._state, *results = dispatch.call(
            kernel, self.envs, self._started(), *arguments, self._on_device
        )
        return results

    def _start(self, seeds: np.ndarray) -> tuple[VectorState, Observation]:
        halves = (seeds >> np.uint64(32)).astype(np.uint32), seeds.astype(np.uint32)
        return kernels.start(self.envs, halves, dispatch.unpack(self._on_device))

    def _to_numpy(self, seen: Observation) -> Observation:
        obs = map_parts(_copy, self._observations, seen.obs, self._dtypes)
        constant = {k: np.full(self.envs.num_envs, x) for k, x in self._constant_info.items()}
        return Observation(obs, constant | (seen.info and jax.tree.map(np.array, seen.info)))

    def _begin_drawing(self, which: np.ndarray) -> None:
        if self.drawn and which.any():
            state = self.env_state
            self.episodes |= {i: self._live(state, i) for i in np.flatnonzero(which).tolist()}

    def _live(self, state: Any, index: int) -> "LiveEpisode":
        from jaxwh.render.live import LiveEpisode  # it imports the painters, which is slow

        params, axes = self.envs.param_axes(self.params)
        params = jax.tree.map(lambda x, axis: x if axis is None else x[index], params, axes)
        return LiveEpisode(self.envs.env, row(state, index), params)


def _copy(_: Any, x: Any, dtype: Any) -> np.ndarray:
    return np.array(x, dtype)


def _like(old: Any, new: Any) -> Any:
    """Check the shape of a user-assigned leaf of the state, and cast it to the old dtype."""
    if np.shape(new) != old.shape:
        raise InputError(f"a part of the state has shape {np.shape(new)[1:]}, not {old.shape[1:]}")
    return new if getattr(new, "dtype", None) == old.dtype else np.asarray(new, old.dtype)


def _outcome_to_numpy(outcome: StepOutput) -> StepOutput:
    reward, terminated, truncated, info = outcome
    info = info and jax.tree.map(np.array, info)
    return StepOutput(np.array(reward), np.array(terminated), np.array(truncated), info)


def _read_seeds(seed: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a uint64 seed for each environment, and a mask of those that were given."""
    if seed is None:
        return np.zeros(count, np.uint64), np.zeros(count, bool)
    if not np.iterable(seed):
        seeds = np.uint64(seed_number(seed)) + np.arange(count, dtype=np.uint64)
        return seeds, np.ones(count, bool)
    given = list(seed)
    if len(given) != count:
        raise InputError(f"expected one seed or a list of {count}, got {len(given)}")
    seeds = np.array([0 if each is None else seed_number(each) for each in given], np.uint64)
    return seeds, np.array([each is not None for each in given])
