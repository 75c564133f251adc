"""The `aids.` settings, which choose the training wrappers. Evaluation never uses these."""

import dataclasses
import math
import pkgutil
from collections.abc import Mapping
from typing import Any

from jaxwh.config.parse import as_mapping
from jaxwh.core.agents import agent_shape
from jaxwh.core.errors import INT32_MAX, InputError, check_count, check_number
from jaxwh.core.host_env import steps_on_host
from jaxwh.core.masks import has_action_mask
from jaxwh.learners.types import LearnerConfig
from jaxwh.wrappers import (
    ActionRepeat,
    FrameStack,
    Mixture,
    Penalties,
    ProgressShaping,
    RandomParams,
    SumInfo,
    WithCosts,
    WithFeatures,
)
from jaxwh.wrappers.mixture import SplitByMixture
from jaxwh.wrappers.reciprocal import Reciprocal, has_entry

# The wrappers that change the network's input. Trained weights depend on these settings.
OBSERVATION_AIDS = (
    "aids.reciprocal",
    "aids.features",
    "aids.frame_stack",
    "aids.frame_differences",
    "aids.any_robot",
)
# These are import paths, as in `EnvSpec`, so that the warehouse is imported only when it is used.
_ANY_ROBOT = "jaxwh.navigation.any_robot:AnyRobot"
_RANDOM_ROBOTS = "jaxwh.navigation.random_robots:RandomRobots"


def _empty() -> Any:
    return dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Aids:
    """The settings of the training wrappers, which are all off by default.

    A setting that is a mapping may also be given in its command-line form, `NAME=VALUE,...`.
    """

    action_repeat: int = 1  # the number of simulator steps for which each action is repeated
    # the number of recent observations, one for each action chosen, that the network reads together
    frame_stack: int = 1
    # whether to replace each older frame of the stack with the newest frame minus that frame
    frame_differences: bool = False
    # the shaping reward for each unit of progress towards the goal, at the start of training
    shaping_weight: float = 0.0
    # the shaping reward for each unit of progress, after it has been annealed
    final_shaping_weight: float = 0.0
    # the fraction of the run over which the shaping weight changes linearly to its final value
    shaping_anneal: float = 1.0
    # the ranges from which params are sampled for each episode (domain randomization), such as
    # lidar_noise=0..0.05,action_delay=0..3
    randomize: Mapping[str, tuple[float, float]] = _empty()
    log_info: str = ""  # the keys of `info` to sum over each episode and log, separated by commas
    # the name of an observation entry x that the network reads as 1 / max(x, 0.1)
    reciprocal: str = ""
    # the weights with which the env's costs are subtracted from the reward, such as
    # collision=300,time=0.05
    penalties: Mapping[str, float] = _empty()
    penalty_anneal: float = 0.0  # the fraction of the run over which the penalties grow from 0
    # different env options for a fraction of the training episodes, such as layouts=buildings; none
    # may name a file
    mix: Mapping[str, Any] = _empty()
    mix_share: float = 0.5  # the fraction of the episodes that use the options in `aids.mix`
    features: bool = False  # whether the network also reads the env's `observation_features`
    log_costs: bool = False  # whether to log each of the env's costs, as `info/cost/NAME`
    # whether the network reads the navigator's features and acts through its speed limiter, so that
    # it can drive any warehouse robot; it needs an action repeat of 4
    any_robot: bool = False
    # whether each training episode has a random robot and a random share of inattentive people; it
    # needs `aids.any_robot`
    random_robots: bool = False
    # how far each timeout sets back the growth of the penalties, as a multiple of the time limit
    penalty_backoff: float = 0.0
    # the fraction of their growth that annealed penalties have already made when the run starts
    penalty_start: float = 0.0

    def __post_init__(self) -> None:
        for name in ("randomize", "penalties", "mix"):
            object.__setattr__(self, name, as_mapping(f"aids.{name}", getattr(self, name)))
        check_count("action_repeat", self.action_repeat)
        check_count("frame_stack", self.frame_stack)
        for name in ("shaping_anneal", "penalty_anneal", "penalty_start", "mix_share"):
            check_number(name, getattr(self, name), 0, 1)
        if self.random_robots and not self.any_robot:
            raise InputError("aids.random_robots needs aids.any_robot=true")
        if self.any_robot and self.features:
            raise InputError("aids.any_robot has features of its own; set aids.features=false")

    def wrap(self, env: Any, config: LearnerConfig, mixed: Any = None) -> Any:
        """Apply the wrappers.

        Args:
            env: the env without training wrappers.
            config: the learner's config. Its `total_steps` sets the length of the annealing
                schedules.
            mixed: the same env with the options in `mix`, if there are any.

        Returns:
            The env that the learner trains on.
        """
        if steps_on_host(env) and (
            used := [k for k, x in vars(Aids()).items() if x != vars(self)[k]]
        ):
            raise InputError(
                f"aids.{used[0]} is for envs written in JAX, and {env.name} is a Python env; "
                "register it with Gymnasium's wrappers instead"
            )
        agents = config.num_envs * math.prod(agent_shape(env))
        repeat = self.action_repeat
        if self.random_robots:  # this wrapper does the action repeat itself
            randomized = pkgutil.resolve_name(_RANDOM_ROBOTS)
            env, mixed = (x if x is None else randomized(x, repeat) for x in (env, mixed))
            repeat = 1
        if mixed is not None:
            env = Mixture(env, mixed, self.mix_share)
        if names := [name.strip() for name in self.log_info.split(",") if name.strip()]:
            env = SumInfo(env, tuple(names))
        if self.log_costs:
            env = WithCosts(env)
        if self.randomize:
            env = RandomParams(env, self.randomize)
        if self.penalties:
            steps = round(self.penalty_anneal * config.total_steps / agents)
            steps = min(steps // (self.action_repeat // repeat), INT32_MAX)
            env = Penalties(env, self.penalties, steps, self.penalty_backoff, self.penalty_start)
        if repeat > 1:
            env = ActionRepeat(env, repeat, config.mask_actions and has_action_mask(env))
        if self.shaping_weight or self.final_shaping_weight:
            decisions = config.total_steps / (agents * self.action_repeat)
            anneal_steps = min(max(round(self.shaping_anneal * decisions), 1), INT32_MAX)
            env = ProgressShaping(env, self.shaping_weight, self.final_shaping_weight, anneal_steps)
        if mixed is not None:
            env = SplitByMixture(env)
        if self.any_robot:
            env = pkgutil.resolve_name(_ANY_ROBOT)(env)
        if self.features:
            env = WithFeatures(env)
        if has_entry(env, self.reciprocal):
            env = Reciprocal(env, self.reciprocal)
        if self.frame_stack > 1:
            env = FrameStack(env, self.frame_stack, self.frame_differences)
        return env
