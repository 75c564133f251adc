"""The HTML report on a warehouse run."""

import dataclasses
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxwh.batch.episodes import ending_rates
from jaxwh.core import naming
from jaxwh.core.errors import InputError
from jaxwh.core.files import write_whole
from jaxwh.core.registry import as_plain, default_settings
from jaxwh.core.setting_rules import rules_of
from jaxwh.envs.warehouse import baselines
from jaxwh.envs.warehouse.floors import scenarios
from jaxwh.envs.warehouse.options import MAP_OPTIONS
from jaxwh.envs.warehouse.single import WarehouseLidar
from jaxwh.envs.warehouse.types import DT, Hit
from jaxwh.render.clips import write_gif
from jaxwh.render.curves import save_learning_curve
from jaxwh.render.episode import MAX_STEPS, record
from jaxwh.render.painters import new_painter
from jaxwh.reports.markup import Html, cell, estimates_table, figure, gallery, page, table, tag
from jaxwh.reports.outputs import PAGE, check_saved_as
from jaxwh.reports.warehouse import maps
from jaxwh.reports.warehouse.assessment import Assessment
from jaxwh.reports.warehouse.measures import assess
from jaxwh.runs import checkpoint
from jaxwh.runs.baselines import baseline
from jaxwh.runs.run import Baseline, Run, adapted, open_run
from jaxwh.wrappers import WithState

_SCENARIO_EPISODES = 100
_FLOORS, _CLIPS, _CLIP_SECONDS = 3, 4, 6


def check(run: Run, path: Path) -> None:
    """Raise `InputError` if `save_report` would refuse this `run` or `path`, without running it."""
    bare = getattr(run.env, "unwrapped", None)
    if not isinstance(bare, WarehouseLidar) or run.env.steps_per_action > 1:
        raise InputError(f"a report needs a warehouse run with one robot, and this is {run.env_id}")
    check_saved_as(path, *PAGE)
    if run.params.max_steps_in_episode > MAX_STEPS:
        raise InputError(f"for a report, set max_steps_in_episode to at most {MAX_STEPS:,}")


def save_report(
    run: Run, seed: int, played: Assessment, path: Path, tell: Callable[[str], None]
) -> None:
    """Write a self-contained HTML page on a single robot's warehouse policy.

    Args:
        run: the run or baseline.
        seed: the seed of the episodes.
        played: the run's assessment on the episodes of that seed.
        path: the file to write.
        tell: called with the name of each section as work on it begins.
    """
    check(run, path)
    key = jax.random.key(seed)
    count, only = len(played.episodes["return"]), run.params.only_layout
    layouts = [only] if only >= 0 else list(range(min(_FLOORS, len(run.env.unwrapped.floors))))
    sections = {
        "Results": lambda: _results(run, key, played),
        "Scenarios": lambda: _scenarios(run, key),
        "Learning": lambda: _learning(run),
        "Collisions": lambda: _collisions(run, key, layouts),
        "Ground covered": lambda: _coverage(run, key, layouts),
        "Worst failures": lambda: _failures(run, key, played),
    }
    usual = "with the default settings" if isinstance(run, Baseline) else "as trained"
    if isinstance(run, Baseline):
        del sections["Learning"], sections["Ground covered"]
    settings = _settings(run)
    changes = [f"{name}={here}" for name, trained, here in settings if here not in ("", trained)]
    about = f"{run.env_id}, {_history(run)}. Scored on {count:,} episodes from seed {seed}, "
    about += f"with {', '.join(changes)}." if changes else f"{usual}."
    body = [tag("p", about)]
    for heading, build in sections.items():
        tell(heading.lower())
        body.append(tag("section", tag("h2", heading), *build()))
    listed = [
        table(["", "By default" if isinstance(run, Baseline) else "In training", "Here"], settings)
    ]
    listed += [tag("p", f"Weights: {run.weights_sha256}")] if run.weights_sha256 else []
    body.append(tag("details", tag("summary", "Settings"), *listed))
    write_whole(path, page(f"Report on {run.path.resolve().name}", *body))


def _history(run: Run) -> str:
    if isinstance(run, Baseline):
        return "scripted"
    text = f"trained for {run.total_trained_steps:,} steps"
    if run.total_trained_steps != run.trained_steps:
        text += f", of which the last {run.trained_steps:,} were fine-tuning"
    return text if run.finished else f"{text} (training is unfinished)"


def _drivers(env: Any, params: Any, policy: Any) -> dict[str, tuple[Any, Any]]:
    """Return `(env, policy)` for this policy and each baseline, by name.

    The same key gives them all the same episodes.
    """
    world = env.env if isinstance(env, WithState) else env
    names = {
        "Random": "random",
        "Route follower": "follower",
        "Reactive planner": "reactive",
        "Full-state planner": "full-state",
    }
    others = {k: baseline(x, baselines.by_lidar(world), params) for k, x in names.items()}
    return {"This policy": (env, policy)} | others


def _results(run: Run, key: Array, played: Assessment) -> list[Html]:
    drivers, count = _drivers(run.env, run.params, run.policy), len(played.episodes["return"])
    others = [assess(env, run.params, p, key, count) for env, p in list(drivers.values())[1:]]
    columns = [each.figures for each in (played, *others)]
    note = (
        "Every policy starts the same episodes. The ranges in small type are 95% confidence "
        "intervals."
    )
    return [tag("p", f"{note} {played.footnote}"), estimates_table(drivers, columns, played.labels)]


def _scenarios(run: Run, key: Array) -> list[Html]:
    cast = {"num_pedestrians": scenarios.MIN_PEDESTRIANS, "num_forklifts": scenarios.MIN_FORKLIFTS}
    cast["num_roamers"] = 0
    own_floors = dict.fromkeys((*MAP_OPTIONS, "generator"))
    try:
        env = dataclasses.replace(run.env.unwrapped, layouts="scenarios", **cast, **own_floors)
        len(env.floors)
    except InputError:
        return [tag("p", "This robot is too large for the scenarios' hall.")]
    env = WithState(env) if isinstance(run.env, WithState) else env
    numbers = np.arange(len(scenarios.SCENARIOS), dtype=np.int32).repeat(_SCENARIO_EPISODES)
    params, drivers = (
        run.params.replace(only_layout=numbers, layout_weights=None),
        _drivers(env, run.params, run.policy),
    )
    columns = [assess(e, params, policy, key, len(numbers)) for e, policy in drivers.values()]

    def outcome(played: Assessment) -> Html:
        figures = played.figures
        collided = tag("small", f"{figures['collision_rate'].value:.0%} collided")
        return tag("span", cell(figures["delivery_rate"], ".0%"), collided)

    rows = [
        (name.capitalize(), *(outcome(each.where(numbers == number)) for each in columns))
        for number, name in enumerate(scenarios.SCENARIOS)
    ]
    note = f"Deliveries in {_SCENARIO_EPISODES} episodes of each scenario."
    return [tag("p", note), table(["", *drivers], rows)]


def _learning(run: Run) -> list[Html]:
    save_learning_curve(run.metrics, ending_rates(run.env), run.config.env_id, file := io.BytesIO())
    kind = "Fine-tuning" if run.config.init_from else "Training"
    return [figure(file.getvalue(), f"{kind} episodes, in which actions are sampled.")]


def _collisions(run: Run, key: Array, layouts: list[int]) -> list[Html]:
    pictures = maps.collisions(run.env, run.params, run.policy, key, layouts)
    keys = (
        tag(
            "span",
            tag("span", "\N{BLACK CIRCLE} ", style=f"color: {colour}"),
            kind.noun,
            class_="key",
        )
        for kind, colour in maps.HIT_COLOURS.items()
        if kind != Hit.KEEPOUT or run.env.unwrapped.floors.has_keepout
    )
    figures = (
        figure(picture, f"Layout {layout}: {count} in {maps.EPISODES} episodes")
        for layout, (picture, count) in zip(layouts, pictures, strict=True)
    )
    return [
        tag("p", "Where the robot collided, coloured by what it hit: ", *keys),
        gallery(figures),
    ]


def _coverage(run: Run, key: Array, layouts: list[int]) -> list[Html]:
    saved = [x for x in checkpoint.saved_updates(run.path) if x <= run.trained_updates]
    note = (
        f"{maps.EPISODES} episodes on each floor, with sampled actions. The robot spent more time "
        "in darker cells."
    )
    parts = [tag("p", note, "" if len(saved) > 1 else " This run has one checkpoint.")]
    for update in sorted({saved[0], saved[-1]}):
        then = open_run(run.path, deterministic=False, checkpoint=update)
        policy = adapted(then.policy, run.config, run.env, run.params)
        pictures = maps.coverage(run.env, run.params, policy, key, layouts)
        captions = (
            f"Layout {layout}, after {then.total_trained_steps:,} steps" for layout in layouts
        )
        parts.append(gallery(map(figure, pictures, captions)))
    return parts


def _failures(run: Run, key: Array, played: Assessment) -> list[Html]:
    each = played.episodes
    drove = each["drove_into_person"]
    kinds = [drove, each["hit"] == Hit.PEDESTRIAN, each["hit"] == Hit.FORKLIFT]
    gravity = np.select(kinds, [4, 3, 2], 1)
    order = np.lexsort((-each["final_speed"], -gravity * (each["hit"] > 0)))
    failed, clips = order[~each["delivered"][order]], []
    for number in failed[:_CLIPS].tolist():
        episode = record(run.env, run.params, run.policy, key, number)
        first = max(episode.length - round(_CLIP_SECONDS / DT), 0)
        write_gif(new_painter(run.env, episode), episode.length, file := io.BytesIO(), first)
        hit, speed = Hit(episode.info["hit"]), each["final_speed"][number]
        what = f"hit a {hit.noun} at {speed:.1f} m/s" if hit else "did not deliver"
        if hit == Hit.PEDESTRIAN:
            what += f", {'' if drove[number] else 'not '}driving towards them"
        caption = f"Episode {number}, on layout {each['layout'][number]}: {what}"
        clips.append(figure(file.getvalue(), caption, "gif"))
    note = (
        f"Each clip shows the last {_CLIP_SECONDS} seconds of an episode. Driving into a person "
        "ranks worst, then any other contact with a person, then a collision with a forklift, then "
        "anything else. Within each kind, a higher speed ranks worse."
    )
    if not len(failed):
        return [tag("p", "Every episode ended in a delivery.")]
    return [tag("p", note), tag("div", gallery(clips), class_="clips")]


def _settings(run: Run) -> list[tuple[str, Any, Any]]:
    """Return each setting's name, its value in training, and (for an env setting) its value now."""
    now: dict[str, Any] = vars(env := run.env.unwrapped) | vars(run.params)
    now |= {
        name: naming.as_text(now[name], base, name)
        for name, base in rules_of(env).parts.items()
        if name in run.config.settings
    }
    trained = default_settings(run.config.env_id) | run.config.flat() | {"seed": run.config.seed}
    # The env normalises these options, so read them from the env to compare like with like.
    trained |= {name: getattr(run.config.env(), name) for name in (*MAP_OPTIONS, "robot")}
    if isinstance(run, Baseline):
        trained = {name: x for name, x in trained.items() if name in now}
    return [(name, x, as_plain(now.get(name, ""))) for name, x in trained.items()]
