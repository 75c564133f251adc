"""`gymnasium:ID`: a Python (non-JAX) environment, which is stateful and steps outside `jit`."""

import contextlib
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from importlib import metadata
from typing import Any, NoReturn

import gymnasium
import jax
import numpy as np
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from jaxwh.core import atari, naming
from jaxwh.core.constructors import with_keywords
from jaxwh.core.environment import Environment, EnvParams
from jaxwh.core.errors import GUIDE, INT32_MAX, InputError, unknown_name
from jaxwh.core.extras import import_extra, missing_extra
from jaxwh.core.gymnasium_values import PlainSteps, in_space
from jaxwh.core.spaces import Space, from_gymnasium
from jaxwh.core.spaces.parts import concrete

PREFIX = "gymnasium:"
DEFAULT_TIME_LIMIT = 10_000  # for an env without one, where an episode might never end

_VECTOR_OPTIONS = (
    "repeat_action_probability",
    "full_action_space",
    "continuous",
    "continuous_action_threshold",
)
_ATARI_OPTIONS = *_VECTOR_OPTIONS, "obs_type", "mode", "difficulty"
_ATARI_DEFAULTS = {"obs_type": "grayscale", "max_num_frames_per_episode": 108_000}
_ATARI_FULL_SCREEN = {"grayscale": False, "img_height": 210, "img_width": 160, "stack_num": 1}


def steps_on_host(env: Any) -> bool:
    """Return whether `env` is a Python (non-JAX) environment."""
    return isinstance(env, HostEnv)


def gymnasium_seed(key: jax.Array) -> int:
    """Return a seed for Gymnasium's `reset` from a JAX random `key`."""
    return int(jax.random.key_data(key)[0]) // 4  # so that `seed + i` still fits in an int32


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class HostEnv(Environment):
    """An entry of Gymnasium's registry, with its spaces. A `HostBatch` steps it.

    Args:
        gymnasium_id: the id, as `gymnasium.make` takes it.
        options: the (name, value) pairs of the env's arguments that differ from their defaults.
    """

    gymnasium_id: str
    options: tuple[tuple[str, Any], ...] = ()

    def __repr__(self) -> str:
        return f"<{self.name}, a Python environment>"

    @property
    def name(self) -> str:
        """The id with its prefix, as `jaxwh.make` takes it."""
        return PREFIX + self.gymnasium_id

    @property
    def spec(self) -> Any:
        """Gymnasium's `EnvSpec` for the id."""
        return find_spec(self.gymnasium_id)

    @property
    def solved_score(self) -> float | None:
        """The registered `reward_threshold`, if there is one."""
        return self.spec.reward_threshold

    @property
    def default_params(self) -> EnvParams:
        """The registered time limit, in steps."""
        return EnvParams(self.spec.max_episode_steps or DEFAULT_TIME_LIMIT)

    def observation_space(self, params: Any = None) -> Space:
        """Return the env's observation space as one of jaxwh's. `params` has no effect."""
        return _spaces(self)[0]

    def action_space(self, params: Any = None) -> Space:
        """Return a jaxwh space that lies within the env's action space. `params` has no effect."""
        return _spaces(self)[1]

    def initial_state(self, *_: Any) -> NoReturn:
        """Raise `InputError`, because a Python environment has no pure reset."""
        raise InputError(
            f"{self.name} is a Python (non-JAX) environment, so it has no pure reset or step. "
            f"Give its id to jaxwh.train, or port it as {GUIDE} shows"
        )

    def advance(self, *_: Any) -> NoReturn:
        """Raise `InputError`, because a Python environment has no pure step."""
        self.initial_state()

    def package_versions(self) -> dict[str, str]:
        """Find the installed distributions that decide how the env behaves.

        Returns:
            Versions by distribution name. They cover Gymnasium, the distribution that provides the
            entry point, and any distribution, such as the simulator, that is imported by the
            modules of the env's class and its base classes.
        """
        creator = _creator(self.gymnasium_id)
        creator = getattr(creator, "func", creator)  # unwrap a `functools.partial`
        modules = {each.__module__ for each in getattr(creator, "__mro__", [creator])}
        imported = {
            x.__name__ if inspect.ismodule(x) else getattr(x, "__module__", "")
            for module in modules & sys.modules.keys()
            for x in vars(sys.modules[module]).values()
            if inspect.ismodule(x) or inspect.isclass(x) or inspect.isfunction(x)
        }
        packages = {str(name).partition(".")[0] for name in {"gymnasium", *modules, *imported}}
        providers = metadata.packages_distributions()
        names = {name for package in packages for name in providers.get(package, ())}
        return {name: metadata.version(name) for name in sorted(names)}

    def single_env(self, time_limit: int = -1, **changes: Any) -> Any:
        """Make one Gymnasium env.

        Args:
            time_limit: the steps after which an episode is truncated, or -1 for no limit.
            **changes: arguments for the env, which override the registered ones and `options`.
        """
        kwargs = self.spec.kwargs | dict(self.options) | changes
        return gymnasium.make(dataclasses.replace(self.spec, kwargs=kwargs), time_limit, True)

    def vector_env(self, num_envs: int, time_limit: int) -> Any:
        """Make a Gymnasium vector env of `num_envs` envs, with a `time_limit` in steps.

        It resets an env within the step that ends its episode. In Gymnasium's default mode the
        next step would do that, and would be mistaken for a transition.
        """
        makers = [lambda: PlainSteps(self.single_env(time_limit))] * num_envs
        return SyncVectorEnv(makers, autoreset_mode=AutoresetMode.SAME_STEP)

    def learning_reward(self, reward: np.ndarray) -> np.ndarray:
        """Return the reward that training sees, given the env's own `reward` [num_envs]."""
        return reward

    def frames(self, seed: int, actions: list[Any]) -> tuple[Iterator[np.ndarray], float]:
        """Replay an episode to draw it.

        Args:
            seed: the seed of the episode's `reset`.
            actions: the action of each step.

        Returns:
            The frames, each uint8 [height, width, 3], and the seconds between two of them.
        """
        with self.single_env() as plain:
            described = plain.metadata
        if "rgb_array" not in described.get("render_modes", ()):
            raise InputError(f"{self.name} cannot be drawn: it has no render mode rgb_array")

        def play() -> Iterator[np.ndarray]:
            with self.single_env(render_mode="rgb_array") as env:
                env.reset(seed=seed)
                yield _first_frame(env, self.name)
                for action in actions:
                    env.step(in_space(env.action_space, action))
                    yield env.render()

        return play(), 1 / described.get("render_fps", 30)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class AtariEnv(HostEnv):
    """An ale-py game with the standard preprocessing and reward clipping.

    It runs in ale-py's vector env if that supports its arguments, and otherwise in Python.
    """

    suite = "atari"  # every game uses this suite's preset

    @property
    def default_params(self) -> EnvParams:
        """The lower of the registered limits on frames and on steps, as a number of steps."""
        frames = [self._kwargs["max_num_frames_per_episode"] or INT32_MAX]
        if steps := self.spec.max_episode_steps:
            frames.append(steps * np.mean(self._kwargs["frameskip"]))
        return EnvParams(max(int(min(frames) // self._frames_per_step), 1))

    def single_env(self, time_limit: int = -1, **changes: Any) -> Any:
        """As `HostEnv.single_env`, with the preprocessing done in Python."""
        raw: dict[str, Any] = {"frameskip": 1, "max_num_frames_per_episode": None}
        game = super().single_env(obs_type=self._kwargs["obs_type"], **raw, **changes)
        game = atari.preprocessed(game, self._frameskip)
        return game if time_limit < 0 else gymnasium.wrappers.TimeLimit(game, time_limit)

    def vector_env(self, num_envs: int, time_limit: int, **changes: Any) -> Any:
        """As `HostEnv.vector_env`. `changes` are further arguments for ale-py's vector env."""
        if not self._is_vectorised:
            return super().vector_env(num_envs, time_limit)
        given = self._kwargs
        return import_extra("ale_py", "atari", self.name).AtariVectorEnv(
            given["game"],
            num_envs,
            autoreset_mode=AutoresetMode.SAME_STEP,
            frameskip=self._frameskip,
            max_num_frames_per_episode=min(time_limit * int(self._frames_per_step), INT32_MAX),
            reward_clipping=False,
            **{name: given[name] for name in _VECTOR_OPTIONS},
            **{"grayscale": given["obs_type"] == "grayscale"} | changes,
        )

    def learning_reward(self, reward: np.ndarray) -> np.ndarray:
        """Return the sign of each `reward`, which is the standard clipping."""
        return np.sign(reward)

    def frames(self, seed: int, actions: list[Any]) -> tuple[Iterator[np.ndarray], float]:
        """As `HostEnv.frames`, with the game's full screen in colour."""

        def play() -> Iterator[np.ndarray]:
            with contextlib.closing(self.vector_env(1, 2**31, **_ATARI_FULL_SCREEN)) as envs:
                yield envs.reset(seed=seed)[0][0, 0]
                for action in actions:
                    obs, _, terminated, _, info = envs.step(in_space(envs.action_space, [action]))
                    yield (info["final_obs"] if terminated[0] else obs)[0, 0]

        frames = play() if self._is_vectorised else super().frames(seed, actions)[0]
        return frames, self._frames_per_step / atari.FRAMES_PER_SECOND

    @property
    def _kwargs(self) -> dict[str, Any]:
        return _default_kwargs(self.gymnasium_id) | dict(self.options)

    @property
    def _frameskip(self) -> Any:
        """The id's frame skip, or the standard one for an id that skips no frames."""
        return atari.FRAME_SKIP if (skip := self._kwargs["frameskip"]) == 1 else skip

    @property
    def _frames_per_step(self) -> float:
        skip = self._frameskip
        return skip if isinstance(skip, int) else float(np.mean(range(*skip)))

    @property
    def _is_vectorised(self) -> bool:
        given = self._kwargs
        usual_game = given["mode"] is None and given["difficulty"] is None
        observes_screen = given["obs_type"] in ("grayscale", "rgb")
        return usual_game and observes_screen and isinstance(self._frameskip, int)


def find_spec(name: str) -> Any:
    """Return Gymnasium's `EnvSpec` for the id `name`.

    As for `gymnasium.make`, `module:ID` first imports the module that registers the id.
    """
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
    """Return the constructor of `gymnasium:NAME`.

    Its keywords are the env's arguments that default to a number, a string or None.
    """
    kwargs, is_atari = _default_kwargs(name), _is_plain_atari(find_spec(name))
    defaults = {
        k: kwargs[k]
        for k in (_ATARI_OPTIONS if is_atari else kwargs)
        if isinstance(kwargs[k], int | float | str | None) and k != "render_mode"
    }

    def build(**options: Any) -> HostEnv:
        changed = tuple(sorted((k, x) for k, x in options.items() if x != defaults[k]))
        return (AtariEnv if is_atari else HostEnv)(name, changed)

    return with_keywords(build, defaults)


def _first_frame(env: gymnasium.Env[Any, Any], name: str) -> np.ndarray:
    try:
        return np.asarray(env.render())
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        if "pygame" not in str(error):
            raise
        raise missing_extra(f"drawing {name}", "window") from None


def _creator(name: str) -> Any:
    entry_point = find_spec(name).entry_point
    try:
        return entry_point if callable(entry_point) else load_env_creator(entry_point)
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        if ".box2d" in str(entry_point):
            raise missing_extra(PREFIX + name, "box2d") from None
        raise InputError(f"{PREFIX}{name} cannot be loaded: {error}") from error


def _is_plain_atari(spec: Any) -> bool:
    """Return whether `spec` is an Atari game that gets the standard preprocessing.

    A game with its own wrappers, or with sound observations, runs exactly as it is registered.
    """
    customised = spec.additional_wrappers or spec.kwargs.get("sound_obs")
    return str(spec.entry_point).startswith("ale_py") and not customised


def _default_kwargs(name: str) -> dict[str, Any]:
    """The registered arguments, and the constructor's defaults for the rest."""
    spec, parameters = find_spec(name), inspect.signature(_creator(name)).parameters
    defaults = {k: x.default for k, x in parameters.items()}
    return defaults | (_ATARI_DEFAULTS if _is_plain_atari(spec) else {}) | spec.kwargs


@functools.lru_cache
def _spaces(env: HostEnv) -> tuple[Space, Space]:
    try:
        envs = env.vector_env(1, 1)
    except Exception as error:  # an env may raise any exception for invalid options
        given = "".join(f" with {name}={value!r}" for name, value in env.options)
        raise InputError(f"{env.name} cannot be made{given}: {error!r}") from error
    with contextlib.closing(envs), jax.ensure_compile_time_eval():
        obs, action = envs.single_observation_space, envs.single_action_space
        return concrete(from_gymnasium(obs)), concrete(from_gymnasium(action, inward=True))
