"""`gymnasium:ID`: an env that changes in place, and so steps on the host and never inside `jit`."""

import contextlib
import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

import gymnasium
import jax
import numpy as np
from gymnasium.envs.registration import load_env_creator

from jaxwh.core import naming
from jaxwh.core.environment import Environment, EnvParams
from jaxwh.core.errors import GUIDE, InputError, unknown_name
from jaxwh.core.extras import import_extra, missing_extra
from jaxwh.core.spaces import Space, from_gymnasium
from jaxwh.core.spaces.parts import concrete

PREFIX = "gymnasium:"
DEFAULT_TIME_LIMIT = 10_000  # for an env that has none, in which a greedy policy might never end

_ATARI_FRAMES = 4  # to a step
_ATARI_OPTIONS = "repeat_action_probability", "full_action_space"
_ATARI_IN_COLOUR = {"grayscale": False, "img_height": 210, "img_width": 160, "stack_num": 1}


def steps_on_host(env: Any) -> bool:
    return isinstance(env, HostEnv)


def gymnasium_seed(key: jax.Array) -> int:
    return int(jax.random.key_data(key)[0]) // 4  # with room to count up within an int32


class HostStep(NamedTuple):
    """One step of a batch, as NumPy's arrays in the dtypes of jaxwh's spaces."""

    obs: Any  # after an ending, the next episode's first
    final_obs: Any  # where the step led
    reward: Any  # to learn from
    task_reward: Any  # to score by
    terminated: Any
    truncated: Any


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class HostEnv(Environment):
    """Names one of Gymnasium's envs, and has its spaces. `HostBatch` steps it."""

    gymnasium_id: str
    options: tuple[tuple[str, Any], ...] = ()  # those that are not at their defaults

    def __repr__(self) -> str:
        return f"<{self.name}, on the host>"

    @property
    def name(self) -> str:
        return PREFIX + self.gymnasium_id

    @property
    def spec(self) -> Any:
        return find_spec(self.gymnasium_id)

    @property
    def solved_score(self) -> float | None:
        return self.spec.reward_threshold

    @property
    def default_params(self) -> EnvParams:
        return EnvParams(self.spec.max_episode_steps or DEFAULT_TIME_LIMIT)

    def observation_space(self, params: Any = None) -> Space:
        return _spaces(self)[0]

    def action_space(self, params: Any = None) -> Space:
        return _spaces(self)[1]

    def initial_state(self, *_: Any) -> NoReturn:
        raise InputError(
            f"{self.name} steps on the host, so it has no pure reset or step. Give its id to "
            f"jaxwh.train, or port it as {GUIDE} shows"
        )

    def advance(self, *_: Any) -> NoReturn:
        self.initial_state()

    def single_env(self, **changes: Any) -> Any:
        """Gymnasium's, with no time limit."""
        return gymnasium.make(self.spec, -1, True, **dict(self.options), **changes)

    def vector_env(self, num_envs: int, time_limit: int) -> Any:
        """Gymnasium's. It resets within the step that ends an episode. In the default mode the
        next step would do that, and would pass for a transition."""
        return gymnasium.make_vec(
            self.spec,
            num_envs,
            "sync",
            {"autoreset_mode": gymnasium.vector.AutoresetMode.SAME_STEP},
            [_KeepFinalObservation],
            max_episode_steps=time_limit,
            disable_env_checker=True,
            **dict(self.options),
        )

    def learning_reward(self, reward: np.ndarray) -> np.ndarray:
        return reward

    def frames(self, seed: int, actions: list[Any]) -> tuple[Iterator[np.ndarray], float]:
        """Pictures of the episode that the seed and the actions make, and the seconds of each."""
        with self.single_env() as plain:
            metadata = plain.metadata
        if "rgb_array" not in metadata.get("render_modes", ()):
            raise InputError(f"{self.name} cannot be drawn: it has no render mode rgb_array")

        def play() -> Iterator[np.ndarray]:
            with self.single_env(render_mode="rgb_array") as env:
                env.reset(seed=seed)
                yield env.render()
                for action in actions:
                    env.step(copy.deepcopy(action))
                    yield env.render()

        return play(), 1 / metadata.get("render_fps", 30)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class AtariEnv(HostEnv):
    """With ale-py's own preprocessing, which is the usual: 4 frames to a step, the brighter of the
    last two, 84 x 84 in grey, a stack of 4, and up to 30 idle frames and FIRE at the start."""

    suite = "atari"  # whose preset every game has

    @property
    def default_params(self) -> EnvParams:
        return EnvParams(self.spec.kwargs["max_num_frames_per_episode"] // _ATARI_FRAMES)

    def vector_env(self, num_envs: int, time_limit: int, **changes: Any) -> Any:
        given = self.spec.kwargs | dict(self.options)
        return import_extra("ale_py", "atari", self.name).AtariVectorEnv(
            given["game"],
            num_envs,
            autoreset_mode=gymnasium.vector.AutoresetMode.SAME_STEP,
            frameskip=_ATARI_FRAMES,
            max_num_frames_per_episode=min(time_limit * _ATARI_FRAMES, 2**31 - 1),
            reward_clipping=False,
            **{name: given[name] for name in _ATARI_OPTIONS},
            **changes,
        )

    def learning_reward(self, reward: np.ndarray) -> np.ndarray:
        return np.sign(reward)  # the usual clipping

    def frames(self, seed: int, actions: list[Any]) -> tuple[Iterator[np.ndarray], float]:
        def play() -> Iterator[np.ndarray]:
            with contextlib.closing(self.vector_env(1, 2**31, **_ATARI_IN_COLOUR)) as envs:
                yield envs.reset(seed=seed)[0][0, 0]
                for action in actions:
                    obs, _, terminated, _, info = envs.step(np.array([action]))
                    yield (info["final_obs"] if terminated[0] else obs)[0, 0]

        return play(), _ATARI_FRAMES / 60


class _KeepFinalObservation(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A vector env does not copy it, so an env that reuses one array would overwrite it."""

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        obs = copy.deepcopy(obs) if terminated or truncated else obs
        return obs, reward, terminated, truncated, info


class HostBatch(contextlib.AbstractContextManager["HostBatch"]):
    """Instances of a `HostEnv`. Unlike a `VectorEnv`, it holds their state."""

    def __init__(self, env: HostEnv, num_envs: int, params: Any = None) -> None:
        limit = int((env.default_params if params is None else params).max_steps_in_episode)
        self._env, self._envs = env, env.vector_env(num_envs, limit)
        self._like = jax.eval_shape(env.observation_space().sample, jax.random.key(0))
        self._structure: Any = jax.tree.structure(self._like)

    def __exit__(self, *_: Any) -> None:
        self._envs.close()

    def reset(self, seed: int) -> Any:
        """Instance i is seeded with `seed + i`."""
        return self._copied(self._envs.reset(seed=seed)[0])

    def step(self, actions: Any) -> HostStep:
        # Copies, which the env may change. NaN comes from weights that their update will discard.
        actions = jax.tree.map(lambda x: np.where(np.isnan(x := np.asarray(x)), 0, x), actions)
        obs, reward, terminated, truncated, info = self._envs.step(actions)
        final = obs = self._copied(obs)
        if (ended := np.flatnonzero(terminated | truncated)).size:
            final = self._copied(obs)
            for index in ended:
                parts = self._structure.flatten_up_to(info["final_obs"][index])
                for rows, part in zip(jax.tree.leaves(final), parts, strict=True):
                    rows[index] = part
        reward = np.array(reward, np.float32)
        endings = np.array(terminated, bool), np.array(truncated, bool)
        return HostStep(obs, final, self._env.learning_reward(reward), reward, *endings)

    def _copied(self, obs: Any) -> Any:
        return jax.tree.map(lambda like, x: np.array(x, like.dtype), self._like, obs)


def find_spec(name: str) -> Any:
    """As for `gymnasium.make`, `module:ID` imports the module that registers the id."""
    module, _, name = name.rpartition(":")
    if module:
        naming.import_module(f"{module}:{name}")
    if name.startswith("ALE/") or "NoFrameskip" in name:
        import_extra("ale_py", "atari", PREFIX + name)
    if name not in gymnasium.registry:
        with contextlib.suppress(ImportError):
            import ale_py  # noqa: F401  # it registers ids such as Pong-v4 too
    if name not in gymnasium.registry:
        raise unknown_name("Gymnasium environment", name, gymnasium.registry)
    return gymnasium.registry[name]


@functools.lru_cache
def from_gymnasium_id(name: str) -> Callable[..., HostEnv]:
    """What builds `gymnasium:NAME`. Its options are the env's own that have plain defaults."""
    spec = find_spec(name)
    try:
        creator = (
            spec.entry_point if callable(spec.entry_point) else load_env_creator(spec.entry_point)
        )
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        if ".box2d" in str(spec.entry_point):
            raise missing_extra(PREFIX + name, "box2d") from None
        raise InputError(f"{PREFIX}{name} cannot be loaded: {error}") from error
    defaults = {
        k: x.default for k, x in inspect.signature(creator).parameters.items()
    } | spec.kwargs
    defaults = {k: x for k, x in defaults.items() if isinstance(x, int | float | str | None)}
    defaults.pop("render_mode", None)
    is_atari = str(spec.entry_point).startswith("ale_py")
    defaults = {name: defaults[name] for name in _ATARI_OPTIONS} if is_atari else defaults

    def build(**options: Any) -> HostEnv:
        changed = tuple(sorted((k, x) for k, x in options.items() if x != defaults[k]))
        return (AtariEnv if is_atari else HostEnv)(name, changed)

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [inspect.Parameter(k, keyword, default=x) for k, x in defaults.items()]
    build.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return build


@functools.lru_cache
def _spaces(env: HostEnv) -> tuple[Space, Space]:
    try:
        envs = env.vector_env(1, 1)
    except Exception as error:  # an env refuses its options in its own way
        given = "".join(f" with {name}={value!r}" for name, value in env.options)
        raise InputError(f"{env.name} cannot be made{given}: {error!r}") from error
    with contextlib.closing(envs), jax.ensure_compile_time_eval():
        obs, action = envs.single_observation_space, envs.single_action_space
        return concrete(from_gymnasium(obs)), concrete(from_gymnasium(action))
