"""Training aids: the wrappers that a run trains under. Evaluation never has them."""

import dataclasses
import math
from typing import Any

from jaxwh.core.agents import agent_shape
from jaxwh.core.errors import INT32_MAX, InputError, check_count, check_number
from jaxwh.core.host_env import steps_on_host
from jaxwh.core.naming import literal
from jaxwh.learners.types import LearnerConfig
from jaxwh.wrappers import (
    ActionRepeat,
    FrameStack,
    Mixture,
    Penalties,
    ProgressShaping,
    RandomParams,
    SumInfo,
    WithFeatures,
)
from jaxwh.wrappers.mixture import SplitByMixture
from jaxwh.wrappers.reciprocal import Reciprocal, has_entry


@dataclasses.dataclass(frozen=True)
class Aids:
    """The defaults are no aids at all."""

    action_repeat: int = 1  # simulator steps for which a decision is held
    frame_stack: int = 1  # observations seen together, one for each decision
    frame_differences: bool = False  # show older frames as their difference from the newest
    shaping_weight: float = 0.0  # reward for each unit of progress, at first
    final_shaping_weight: float = 0.0
    shaping_anneal: float = 1.0  # the share of the run over which one becomes the other
    randomize: str = ""  # params drawn for each episode, as "lidar_noise=0..0.05,action_delay=0..3"
    log_info: str = ""  # keys of `info` to sum over each episode and log, with commas between them
    reciprocal: str = ""  # an entry of the observation that the network reads as 1 / max(x, 0.1)
    penalties: str = ""  # weights for the env's costs, as "collision=300,time=0.05"
    penalty_anneal: float = 0.0  # the share of the run over which they grow from nothing
    mix: str = ""  # options of the env that some episodes have, as "layouts=buildings"
    mix_share: float = 0.5  # of the episodes
    features: bool = False  # whether the network also reads the env's `observation_features`

    def __post_init__(self) -> None:
        check_count("action_repeat", self.action_repeat)
        check_count("frame_stack", self.frame_stack)
        check_number("shaping_anneal", self.shaping_anneal, 0, 1)
        check_number("penalty_anneal", self.penalty_anneal, 0, 1)
        _ranges(self.randomize)
        check_number("mix_share", self.mix_share, 0, 1)
        _weights(self.penalties)
        _pairs("mix", "VALUE", self.mix)

    @property
    def mixed_options(self) -> dict[str, Any]:
        """Those in `mix`. A value is read as Python would, or else is text."""
        return {name: literal(text) for name, text in _pairs("mix", "VALUE", self.mix).items()}

    @property
    def ranges(self) -> dict[str, Any]:
        """The low and the high end of each param in `randomize`."""
        return dict(_ranges(self.randomize))

    @property
    def randomized(self) -> list[str]:
        """The names in `randomize`, as often as each is there."""
        return [name for name, _ in _ranges(self.randomize)]

    def wrap(self, env: Any, config: LearnerConfig, mixed: Any = None) -> Any:
        """`env` as the trainer sees it. `mixed` is the same with the `mixed_options`."""
        if steps_on_host(env) and (
            used := [k for k, x in vars(Aids()).items() if x != vars(self)[k]]
        ):
            raise InputError(
                f"aids.{used[0]} is for envs written in JAX, and {env.name} steps on the host; "
                "register it with Gymnasium's wrappers instead"
            )
        agents = config.num_envs * math.prod(agent_shape(env))
        if mixed is not None:
            env = Mixture(env, mixed, self.mix_share)
        if names := [name.strip() for name in self.log_info.split(",") if name.strip()]:
            env = SumInfo(env, tuple(names))
        if self.randomize:
            env = RandomParams(env, self.ranges)
        if weights := _weights(self.penalties):
            steps = round(self.penalty_anneal * config.total_steps / agents)
            env = Penalties(env, weights, min(steps, INT32_MAX))
        if self.action_repeat > 1:
            env = ActionRepeat(env, self.action_repeat)
        if self.shaping_weight or self.final_shaping_weight:
            decisions = config.total_steps / (agents * self.action_repeat)
            anneal_steps = min(max(round(self.shaping_anneal * decisions), 1), INT32_MAX)
            env = ProgressShaping(env, self.shaping_weight, self.final_shaping_weight, anneal_steps)
        if mixed is not None:
            env = SplitByMixture(env)
        if self.features:
            env = WithFeatures(env)
        if has_entry(env, self.reciprocal):
            env = Reciprocal(env, self.reciprocal)
        if self.frame_stack > 1:
            env = FrameStack(env, self.frame_stack, self.frame_differences)
        return env


def _ranges(text: str) -> list[tuple[str, Any]]:
    ranges = []
    for part in filter(str.strip, text.split(",")):
        name, _, limits = part.partition("=")
        try:
            low, high = map(float, limits.split(".."))
        except ValueError:
            raise InputError(f"aids.randomize takes NAME=LOW..HIGH, not {part!r}") from None
        ranges.append((name.strip(), [int(x) if x.is_integer() else x for x in (low, high)]))
    return ranges


def _weights(text: str) -> dict[str, float]:
    pairs = _pairs("penalties", "WEIGHT", text)
    try:
        return {name: float(weight) for name, weight in pairs.items()}
    except ValueError:
        raise InputError(f"aids.penalties takes NAME=WEIGHT, not {text!r}") from None


def _pairs(aid: str, form: str, text: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for part in filter(str.strip, text.strip("[]").split(",")):  # as `--over` groups them
        name, _, value = (word.strip() for word in part.partition("="))
        if not value:
            raise InputError(f"aids.{aid} takes NAME={form}, not {part!r}")
        if name in pairs:
            raise InputError(f"aids.{aid} gives {name} twice; keep one")
        pairs[name] = value
    return pairs
