"""How many robots a building needs: each policy's work against the size of its fleet."""

import dataclasses
import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax

from jaxwh.batch.episodes import MAX_EPISODES
from jaxwh.config.run_config import MAX_SEED
from jaxwh.core.errors import InputError, check_count, check_number
from jaxwh.core.files import check_output, writing
from jaxwh.core.setting_rules import rules_of
from jaxwh.envs.warehouse.types import DT
from jaxwh.reports.conditions import Conditions
from jaxwh.reports.outputs import check_saved_as
from jaxwh.reports.sources import MAX_POLICIES, open_sources
from jaxwh.reports.warehouse.assessment import Assessment
from jaxwh.reports.warehouse.measures import assess
from jaxwh.runs.run import Run

SIZES = 1, 2, 4, 8, 16, 32
BASELINES = "baseline:reactive", "baseline:orca"
MINUTES, MAX_MINUTES = 5.0, 24 * 60.0

_ROBOTS_IN_ALL, _FEWEST_SHIFTS, _MOST_SHIFTS = 256, 8, 128
# What a policy may keep for itself: the form of its observations, and the rewards, which are not
# plotted. Every other setting is part of the world.
_OWN_SETTINGS = {"num_beams", "keepout_in_scan", "waypoint", "extra_sensors", "extra_rewards"}
_OWN_SETTINGS |= {"delivery_reward", "collision_reward", "step_reward"}


@dataclasses.dataclass(frozen=True, repr=False)
class Sizing:
    """The result of `jaxwh.size_fleet`.

    Attributes:
        names: the policies' names.
        sizes: the numbers of robots, in increasing order.
        minutes: the length of a shift.
        assessments: a `FleetAssessment` for each policy and size, as [policies][sizes].
        env: the env of the first policy's largest fleet.
        params: that env's params.
        conditions: the world that all the policies share, and how their observations and rewards
            differ.
    """

    names: list[str]
    sizes: list[int]
    minutes: float
    assessments: list[list[Assessment]]
    env: Any
    params: Any
    conditions: Conditions

    def __repr__(self) -> str:
        return f"<{', '.join(self.names)} with {self.sizes} robots>"

    def save_plot(self, path: str | os.PathLike[str]) -> None:
        """Save the curves and a map of where the first policy's robots wait as a PNG at `path`."""
        from jaxwh.reports.warehouse.sizing_plot import draw  # Matplotlib is slow to import

        check_saved_as(Path(path), ".png")
        check_output(Path(path), rules_of(self.env).input_files())
        with writing(Path(path)) as file:
            draw(self).savefig(file, format="png", dpi=90)


def size_fleet(
    sources: Sequence[str | os.PathLike[str] | Run],
    /,
    *,
    sizes: Sequence[int] = SIZES,
    minutes: float = MINUTES,
    episodes: int | None = None,
    seed: int = 0,
    progress: Callable[[str], None] = lambda words: None,
    **settings: Any,
) -> Sizing:
    """Simulate shifts with fleets of several sizes under each policy, as `jaxwh fleet` does.

    Args:
        sources: run folders, baselines, or results of `Run.from_policy`. A single-robot policy is
            used for every robot of the fleet.
        sizes: the numbers of robots to try.
        minutes: the length of a shift, in simulated minutes.
        episodes: the number of shifts for each size. The default is enough for 256 robots in total,
            but at least 8 and at most 128.
        seed: the seed of the shifts.
        progress: a function that is called with a line of text as each size and policy begins.
        **settings: options and params that apply to every policy's env, such as `map`.

    Returns:
        The assessment of each policy at each size.

    Raises:
        InputError: if the runs' own settings give them different robots, floors or traffic.
    """
    if isinstance(sources, str | os.PathLike | Run) or not 1 <= len(sources) <= MAX_POLICIES:
        raise InputError(f"give a list of from 1 to {MAX_POLICIES} runs or baselines")
    for name, instead in (("num_robots", "the sizes"), ("max_steps_in_episode", "the minutes")):
        if name in settings:
            raise InputError(f"{name} cannot be set here; give {instead}")
    check_count("seed", seed, 0, MAX_SEED)
    check_number("minutes", minutes, DT / 60, MAX_MINUTES)
    check_count("episodes", 1 if episodes is None else episodes, high=MAX_EPISODES)
    check_count("the number of sizes", len(sizes))
    for size in sizes:
        check_count("each size", size)
    sizes = sorted(set(sizes))
    settings["max_steps_in_episode"] = round(60 * minutes / DT)
    # All are opened first, the largest before the rest, so that a refusal comes at once.
    opened = [open_sources(sources, settings | {"num_robots": n}) for n in reversed(sizes)][::-1]
    names = [x.path.name if isinstance(x, Run) else os.fspath(x) for x in sources]
    conditions = _one_world(names, opened[-1])
    assessments: list[list[Assessment]] = [[] for _ in sources]
    for size, runs in zip(sizes, opened, strict=True):
        count = episodes or min(max(_ROBOTS_IN_ALL // size, _FEWEST_SHIFTS), _MOST_SHIFTS)
        for name, run, row in zip(names, runs, assessments, strict=True):
            progress(f"{count} shifts of {size} robot{'s' * (size > 1)} under {name}")
            row.append(assess(run.env, run.params, run.policy, jax.random.key(seed), count))
    env, params = opened[-1][0].env.unwrapped, opened[-1][0].params
    return Sizing(names, sizes, minutes, assessments, env, params, conditions)


def _one_world(names: Sequence[str], runs: Sequence[Run]) -> Conditions:
    """Refuse runs whose robots, floors or traffic differ, since their ranking would mislead."""
    conditions = Conditions.of(runs)
    clashes = [
        f"{name} is {', '.join(f'{x} for {who}' for x, who in zip(values, names, strict=True))}"
        for name, *values in conditions.differing_rows()
        if name not in _OWN_SETTINGS
    ]
    if clashes:
        raise InputError(
            f"the policies would work in different worlds: {'; '.join(clashes)}; set one value "
            "for all, or size each fleet separately"
        )
    if listed := ", ".join(conditions.differing):
        warnings.warn(f"the policies work in the same world, but differ in {listed}", stacklevel=3)
    env = runs[0].env.unwrapped
    shared = ({} if env.map else {"layouts": env.layouts}) | conditions.shared
    varied = "num_robots", "max_steps_in_episode"
    return conditions._replace(shared={k: x for k, x in shared.items() if k not in varied})
