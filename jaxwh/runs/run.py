"""A policy with its env: from a run folder, a baseline, or the user's own code."""

import dataclasses
import math
import os
import pkgutil
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from jaxwh.batch.recording import task_env
from jaxwh.config.resolve import NO_PRESET, env_settings, resolve
from jaxwh.config.run_config import RunConfig
from jaxwh.core import suites
from jaxwh.core.agents import (
    SharedPolicy,
    agent_shape,
    observation_shapes,
    one_agents_policy,
    one_agents_space,
    shared_policy,
)
from jaxwh.core.errors import InputError
from jaxwh.core.foreign import as_environment
from jaxwh.core.masks import has_action_mask, have_same_mask
from jaxwh.core.policy import Policy, PortablePolicy
from jaxwh.core.registry import build, check_settings, make, variant
from jaxwh.core.setting_rules import rules_of
from jaxwh.core.spaces.parts import choice_counts
from jaxwh.learners.types import TrainState
from jaxwh.runs import folder, metrics, own_policy, record, trust
from jaxwh.runs.baselines import DEFAULT_ENV, baseline, is_baseline
from jaxwh.runs.checkpoint import Progress, restore, weights_sha256
from jaxwh.wrappers import unwrap_policy
from jaxwh.wrappers.action_repeat import split_action_repeat, wrap_inside_action_repeat
from jaxwh.wrappers.base import ObservationMappedPolicy

# This is an import path, as in `EnvSpec`, so that the warehouse is imported only when it is needed.
_CHECK_TRAINED_RANGE = "jaxwh.navigation.trained_range:check_trained_range"


@dataclasses.dataclass(frozen=True, repr=False)
class Run:
    """A trained policy, with the env it was trained for."""

    path: Path  # the absolute path of the run folder
    config: RunConfig  # the settings that it was trained with
    env: Any  # the environment, without the training wrappers
    params: Any  # the env's params
    # the policy for `env`, which does its own normalisation, frame stacking and action repeat
    policy: Any
    trained_steps: int  # the number of simulator steps that it was trained for
    # the number of actions chosen in training, which is below `trained_steps` with action repeat
    trained_decisions: int
    weights_sha256: str  # a digest of the policy's weights
    trained_updates: int = 0  # the number of learner updates that it was trained for
    finished: bool = True  # whether these are the weights at the end of its training

    def __repr__(self) -> str:
        steps = f"{self.trained_steps:,} steps{'' if self.finished else ', unfinished'}"
        return f"<Run {self.path.name}: {self.config.algo} on {self.config.env_id}, {steps}>"

    @property
    def env_id(self) -> str:
        """The id of `env`. It is the id used in training, unless the run was loaded as a fleet."""
        return variant(self.config.env_id, vars(as_environment(self.env).unwrapped))

    @property
    def total_trained_steps(self) -> int:
        """`trained_steps` plus the recorded steps of the runs that it was fine-tuned from."""
        return self.trained_steps + (self.config.init_from.steps if self.config.init_from else 0)

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """The training metrics from the run folder, as one dict for each update."""
        record.read_record(self.path)  # raise if the folder is gone, instead of returning []
        return metrics.read_metrics(self.path)

    @staticmethod
    def from_policy(env: Any, params: Any, policy: Policy, name: str = "mine") -> "Run":
        """Make a run of a policy from your own code, for `compare`, `export_onnx` and `size_fleet`.

        As in a stored run, jaxwh's wrappers are removed from the env, and the policy does any
        action repeat, frame stacking and observation mapping itself. Unwrapping stops at
        `WithState`, or at a wrapper of your own that has no `inner_policy`. That wrapper and all
        those inside it are kept.

        Args:
            env: the environment that the policy acts in, with any wrappers.
            params: its params, or None for the defaults.
            policy: a function `(key, obs) -> action` for one environment, or a recurrent policy
                with the methods `init(key)` and `act(key, memory, obs)`.
            name: the policy's name in tables and plots.

        Returns:
            A run with no folder and no metrics. Its `config` has the env's id and settings.

        Raises:
            InputError: if the policy cannot be traced, or its actions do not fit the env.
        """
        if not isinstance(name, str) or not name.strip() or Path(name).name != name:
            raise InputError(f"a policy's name must be text with no slash in it, not {name!r}")
        if is_baseline(name):
            raise InputError(f"{name} would be taken for a built-in baseline; choose another name")
        usual = as_environment(env := suites.adapted(env)).default_params
        if not isinstance(params := usual if params is None else params, type(usual)):
            raise InputError(
                f"the params of this env are a {type(usual).__name__}, not a "
                f"{type(params).__name__}; the arguments are env, params and policy"
            )
        copy = own_policy.snapshot(policy)
        own_policy.check_policy(env, params, copy)
        env, acting = own_policy.without_training_wrappers(env, copy)
        config = own_policy.config_of(env, params, acting)
        return OwnPolicy(Path(name), config, env, params, acting, 0, 0, own_policy.digest(copy))


@dataclasses.dataclass(frozen=True, repr=False)
class OwnPolicy(Run):
    """The result of `Run.from_policy`. Its `path` is its name."""

    def __repr__(self) -> str:
        return f"<Run {self.path}: your own policy on {self.env_id}>"

    @property
    def metrics(self) -> list[dict[str, Any]]:
        return []

    @property
    def controls_all_agents(self) -> bool:
        """Whether its env has several agents, which do not share a single agent's policy."""
        return bool(agent_shape(self.env)) and not isinstance(self.policy, SharedPolicy)

    def with_settings(self, settings: Mapping[str, Any]) -> Run:
        """Return the policy in its env with other options and params, as `load` would give it."""
        if not settings:
            return self
        env, params = own_policy.rebuilt(self.config, settings, self.path.name)
        check_settings(env, params, settings)
        if self.controls_all_agents and agent_shape(env) != agent_shape(self.env):
            raise InputError(
                f"{self.path} controls all {agent_shape(self.env)[0]} agents at once, so their "
                "number cannot change; make it from jaxwh.shared_policy(env, policy)"
            )
        reads_state = task_env(env) is not env
        adapter = None if reads_state or self.controls_all_agents else _adapter(self.config, env)
        # Check without `WithState`, since the state may change its shape, as for a baseline.
        task = own_policy.config_of(task_env(self.config.env()), self.config.made[1], self.policy)
        _check_trained_range(self.path.name, task, (env, params), settings)
        check_fits(task, task_env(env), params, adapter)
        policy = _fitted(self.policy, env, params, adapter)
        if not self.controls_all_agents:
            policy = shared_policy(env, one_agents_policy(policy))
        return dataclasses.replace(self, env=env, params=params, policy=policy)


@dataclasses.dataclass(frozen=True, repr=False)
class Baseline(Run):
    """A scripted policy. Its `path` is its name, and its `env` may expose the state to it."""

    def __repr__(self) -> str:
        return f"<{self.path} on {self.env_id}>"

    @property
    def metrics(self) -> list[dict[str, Any]]:
        return []

    @classmethod
    def beside(cls, name: str | os.PathLike[str], config: RunConfig, env: Any, params: Any) -> Run:
        """Return the baseline `name` as a run that acts in `env` under `params`."""
        env, policy = baseline(name, env, params)
        return cls(Path(name), config, env, params, policy, 0, 0, "")


def load(
    path: str | os.PathLike[str],
    /,
    *,
    deterministic: bool = True,
    checkpoint: int | None = None,
    trust_code: bool = False,
    **settings: Any,
) -> Run:
    """Open a run folder, `pretrained:NAME`, or `baseline:NAME` in the lidar warehouse.

    Args:
        path: the run folder, or the name of a pretrained policy or a baseline.
        deterministic: whether the policy takes its likeliest action, or samples one.
        checkpoint: the update number of the checkpoint to load from the run's `checkpoints` folder.
            By default the newest is loaded.
        trust_code: whether the run may import modules that you have neither imported nor trained
            with. Importing runs their code.
        **settings: options and params that differ from those of training, to test the policy under
            other conditions. They must not change the shapes of observations and actions. With
            `num_robots`, a single-robot policy drives every robot of a fleet.

    Returns:
        The policy, with its env and params.
    """
    if is_baseline(path):
        if checkpoint is not None:
            raise InputError(f"{path} is scripted, so it has no checkpoints")
        config = resolve(DEFAULT_ENV, {"preset": NO_PRESET})
        return Baseline.beside(path, config, *make(variant(DEFAULT_ENV, settings), **settings))
    with trust.trusting(trust_code):
        run = open_run(Path(path), deterministic, checkpoint, settings)
        folder.warn_of_changes(Path(path), run.config)
    if checkpoint is None and not run.finished:
        warnings.warn(f"{path} is unfinished: {_how_far(run)}", stacklevel=2)
    return run


def open_run(
    path: Path,
    deterministic: bool = True,
    checkpoint: int | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Run:
    """Open a run as `load` does, but without warning of changed files or unfinished training."""
    name, path = os.fspath(path), record.locate(path)
    config = folder.read_config(path)
    learner = _acting_learner(config)
    env, params = env_with_settings(config, settings) if settings else config.made
    _check_trained_range(name, config, (env, params), settings)
    state, progress = open_checkpoint(path, config, checkpoint)
    policy = unwrap_policy(learner.env, learner.policy(state, deterministic), config.env())
    return Run(
        path=path.absolute(),
        config=config,
        env=env,
        params=params,
        policy=shared_policy(env, one_agents_policy(adapted(policy, config, env, params))),
        trained_steps=progress.steps,
        trained_decisions=progress.decisions,
        weights_sha256=weights_sha256(state.agent),
        trained_updates=progress.updates,
        finished=progress.updates >= learner.num_updates,
    )


def _check_trained_range(name: str, config: RunConfig, made: Any, settings: Any) -> None:
    if settings and config.aids.any_robot:
        pkgutil.resolve_name(_CHECK_TRAINED_RANGE)(name, config.made, made, settings)


def env_with_settings(config: RunConfig, settings: Mapping[str, Any]) -> tuple[Any, Any]:
    """Build a run's env and params with other `settings`, and check that its policy fits them."""
    env_id = variant(config.env_id, settings)
    env, params = build(env_id, env_settings(config, env_id, settings))
    check_settings(env, params, settings)
    check_fits(config, env, params, _adapter(config, env))
    is_masked = config.learner.mask_actions and has_action_mask(config.env())
    if is_masked and not have_same_mask(config.env(), env):
        raise InputError(
            "this policy obeys the action mask that it was trained with, and these settings give "
            "another; to let the mask vary, put it in the observation"
        )
    return env, params


def adapted(policy: Any, config: RunConfig, env: Any, params: Any) -> Any:
    """Adapt a policy that was trained under `config`, so that it acts in `env` under `params`."""
    return _fitted(policy, env, params, _adapter(config, env))


def _fitted(policy: Any, env: Any, params: Any, adapter: Any) -> Any:
    if isinstance(split_action_repeat(policy)[0], PortablePolicy):
        return wrap_inside_action_repeat(policy, lambda x: x.fitted_to(env, params))
    if adapter is None:
        return policy
    return wrap_inside_action_repeat(policy, lambda x: ObservationMappedPolicy(x, adapter))


def _adapter(config: RunConfig, env: Any) -> Any:
    if config.aids.any_robot:  # a `PortablePolicy` converts the scan itself
        return None
    return rules_of(env).observation_adapter(*config.made, config.aids.randomize)


def open_checkpoint(
    path: Path, config: RunConfig, checkpoint: int | None
) -> tuple[TrainState, Progress]:
    """Load only the parts of a checkpoint that acting or fine-tuning needs."""
    return restore(path, _acting_learner(config).blank_state(config.made[1]), checkpoint)


def _acting_learner(config: RunConfig) -> Any:
    return config.for_acting().trainer()[0]


def _how_far(run: Run) -> str:
    saved, planned = run.trained_updates, _acting_learner(run.config).num_updates
    if saved < (ran := metrics.count_updates(run.path)):
        return (
            f"it is still training, or was killed, and its newest checkpoint is from update "
            f"{saved:,} of the {ran:,} that it has run, out of {planned:,}"
        )
    return f"its weights are from update {saved:,} of {planned:,}"


def check_fits(config: RunConfig, env: Any, params: Any, adapter: Any = None) -> None:
    """Raise if an env's spaces do not fit a policy, and warn if its observations changed meaning.

    Args:
        config: the config of the policy's run.
        env: the env to use the policy in.
        params: that env's params.
        adapter: a function that the observations go through before the policy reads them.
    """
    trained_on = config.env()
    before = rules_of(trained_on).observation_meaning(config.made[1])
    now = rules_of(env).observation_meaning(params)
    if config.aids.any_robot:  # a `PortablePolicy` is fitted to the robot and its lidar
        before = {"waypoint": before["waypoint"]}
    else:
        _check_spaces(trained_on, env, adapter)
    for name in (before.keys() & now.keys()) - set(getattr(adapter, "reconciled_settings", ())):
        seen = config.aids.randomize.get(name)
        if not seen[0] <= now[name] <= seen[1] if seen else before[name] != now[name]:
            warnings.warn(
                f"this policy was trained with {name}={before[name]!r}, and now observes with "
                f"{now[name]!r}",
                stacklevel=4,
            )


def _check_spaces(trained_on: Any, env: Any, adapter: Any) -> None:
    def observed(env: Any, adapter: Any = None) -> Any:
        obs = observation_shapes(env)
        return jax.tree.map(lambda x: x.shape, jax.eval_shape(adapter, obs) if adapter else obs)

    def actions(env: Any) -> Any:
        space = one_agents_space(env, env.action_space(env.default_params))
        counts = choice_counts(space)
        return math.prod(space.shape) if counts is None else counts.tolist()

    if (before := observed(trained_on)) != (now := observed(env, adapter)):
        raise InputError(f"this policy observes {before}, but these settings give {now}")
    if (before := actions(trained_on)) != (now := actions(env)):
        raise InputError(f"this policy has {before} actions, but these settings give {now}")
    old, new = rules_of(trained_on), rules_of(env)
    if (before := old.action_meaning()) and (now := new.action_meaning()) not in ("", before):
        raise InputError(f"this policy gives {before}, but this robot takes {now}")
