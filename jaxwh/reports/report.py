"""One HTML page on a warehouse run."""

import dataclasses
import io
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxwh.batch.episodes import ending_rates
from jaxwh.core.errors import InputError
from jaxwh.core.files import check_output, write_whole
from jaxwh.core.policy import random_policy
from jaxwh.core.registry import default_settings, part_text
from jaxwh.envs.warehouse import baselines
from jaxwh.envs.warehouse.floors import scenarios
from jaxwh.envs.warehouse.options import MAP_OPTIONS
from jaxwh.envs.warehouse.single import Warehouse
from jaxwh.envs.warehouse.types import DT, Hit
from jaxwh.render.clips import write_gif
from jaxwh.render.curves import save_learning_curve
from jaxwh.render.episode import MAX_STEPS, record
from jaxwh.render.painters import new_painter
from jaxwh.reports import maps, measures
from jaxwh.reports.intervals import Estimate
from jaxwh.reports.markup import Html, figure, gallery, page, table, tag
from jaxwh.reports.measures import Assessment, assess
from jaxwh.runs import checkpoint
from jaxwh.runs.run import Run, open_run
from jaxwh.wrappers import WithState

_SCENARIO_EPISODES = 100
_FLOORS, _CLIPS, _CLIP_SECONDS = 3, 4, 6
_ROWS = {  # a figure's label and format
    "delivery_rate": ("Delivered", ".1%"),
    "collision_rate": ("Collided", ".1%"),
    **{
        f"{kind.name.lower()}_collision_rate": (f"\N{EM SPACE}with a {kind.noun}", ".1%")
        for kind in maps.HIT_COLOURS
    },
    "timeout_rate": ("Timed out", ".1%"),
    "seconds_to_deliver": ("Seconds to deliver", ".1f"),
    "spl": ("Success weighted by path length", ".3f"),
    "near_misses": ("Near misses an episode", ".2f"),
    "mean_return": ("Return", ".1f"),
}


def check(run: Run, path: Path) -> None:
    """Raise what `save_report` would for its arguments, before any episode is played."""
    if not measures.is_warehouse(run.env) or run.env.steps_per_action > 1:
        raise InputError(f"a report needs a warehouse run, and this is {run.config.env_id}")
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"a report is saved as .html, and {path} is named otherwise")
    check_output(path)
    if run.params.max_steps_in_episode > MAX_STEPS:
        raise InputError(f"for a report, set max_steps_in_episode to at most {MAX_STEPS:,}")


def save_report(
    run: Run, seed: int, played: Assessment, path: Path, tell: Callable[[str], None]
) -> None:
    """`played` is the run's assessment with the key of `seed`. `tell` hears of each slow stage."""
    check(run, path)
    key = jax.random.key(seed)
    count, only = len(played.episodes["return"]), run.params.only_layout
    layouts = [only] if only >= 0 else list(range(min(_FLOORS, len(run.env.floors))))
    sections = {
        "Results": lambda: _results(run, key, played),
        "Scenarios": lambda: _scenarios(run, key),
        "Learning": lambda: _learning(run),
        "Collisions": lambda: _collisions(run, key, layouts),
        "Ground covered": lambda: _coverage(run, key, layouts),
        "Worst failures": lambda: _failures(run, key, played),
    }
    settings = _settings(run)
    changes = [f"{name}={here}" for name, trained, here in settings if here not in ("", trained)]
    about = (
        f"{run.config.env_id}, trained for {run.trained_steps:,} steps"
        f"{'' if run.finished else ', and not to the end'}. Scored on {count:,} "
        f"episodes from seed {seed}, "
        + (f"with {', '.join(changes)}." if changes else "as trained.")
    )
    body = [tag("p", about)]
    for heading, build in sections.items():
        tell(heading.lower())
        body.append(tag("section", tag("h2", heading), *build()))
    listed = (
        table(["", "In training", "Here"], settings),
        tag("p", f"Weights: {run.weights_sha256}"),
    )
    body.append(tag("details", tag("summary", "Settings"), *listed))
    text = page(f"Report on {run.path.resolve().name}", *body)
    write_whole(path, text.encode(errors="replace"))


def _drivers(env: Any, params: Any, policy: Any) -> dict[str, tuple[Any, Any]]:
    """Each with the env that it runs in. The same key gives them all the same episodes."""
    by_lidar = env
    if isinstance(env, Warehouse):
        by_lidar = dataclasses.replace(env, camera=False, depth=False, lidar=True)
    knowing = WithState(by_lidar)
    return {
        "This policy": (env, policy),
        "Random": (by_lidar, random_policy(env, params)),
        "Route follower": (knowing, baselines.route_follower(env)),
        "Reactive planner": (by_lidar, baselines.reactive_planner(env, params)),
        "Full-state planner": (knowing, baselines.full_state_planner(env, params)),
    }


def _results(run: Run, key: Array, played: Assessment) -> list[Html]:
    drivers, count = _drivers(run.env, run.params, run.policy), len(played.episodes["return"])
    others = [assess(env, run.params, p, key, count) for env, p in list(drivers.values())[1:]]
    columns = [each.figures for each in (played, *others)]
    shown = {name: x for name, x in _ROWS.items() if name in columns[0]}
    rows = [(label, *(_cell(c[k], form) for c in columns)) for k, (label, form) in shown.items()]
    note = (
        "Every driver starts the same episodes. Small figures are 95% intervals. A near miss is "
        f"passing within {measures.NEAR_MISS_GAP} m of a person at over "
        f"{measures.NEAR_MISS_SPEED} m/s."
    )
    return [tag("p", note), table(["", *drivers], rows)]


def _scenarios(run: Run, key: Array) -> list[Html]:
    cast = {"num_pedestrians": scenarios.MIN_PEDESTRIANS, "num_forklifts": scenarios.MIN_FORKLIFTS}
    own_floors = dict.fromkeys((*MAP_OPTIONS, "generator"))
    env = dataclasses.replace(run.env, layouts="scenarios", **cast, **own_floors)
    numbers = np.arange(len(scenarios.SCENARIOS), dtype=np.int32).repeat(_SCENARIO_EPISODES)
    params, drivers = run.params.replace(only_layout=numbers), _drivers(env, run.params, run.policy)
    columns = [assess(e, params, policy, key, len(numbers)) for e, policy in drivers.values()]

    def cell(played: Assessment) -> Html:
        figures = played.figures
        collided = tag("small", f"{figures['collision_rate'].value:.0%} collided")
        return tag("span", _cell(figures["delivery_rate"], ".0%"), collided)

    rows = [
        (name.capitalize(), *(cell(each.where(numbers == number)) for each in columns))
        for number, name in enumerate(scenarios.SCENARIOS)
    ]
    note = f"Deliveries in {_SCENARIO_EPISODES} episodes of each set piece."
    return [tag("p", note), table(["", *drivers], rows)]


def _learning(run: Run) -> list[Html]:
    save_learning_curve(run.metrics, ending_rates(run.env), run.config.env_id, file := io.BytesIO())
    return [figure(file.getvalue(), "Training episodes, in which actions are sampled.")]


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
        if kind != Hit.KEEPOUT or run.env.keepout is not None
    )
    figures = (
        figure(picture, f"Layout {layout}: {count} in {maps.EPISODES} episodes")
        for layout, (picture, count) in zip(layouts, pictures, strict=True)
    )
    return [tag("p", "Where the robot was, by what it hit: ", *keys), gallery(figures)]


def _coverage(run: Run, key: Array, layouts: list[int]) -> list[Html]:
    saved = [x for x in checkpoint.saved_updates(run.path) if x <= run.trained_updates]
    note = f"{maps.EPISODES} episodes on each floor, with sampled actions. Darker is more time."
    parts = [tag("p", note, "" if len(saved) > 1 else " This run has one checkpoint.")]
    for update in sorted({saved[0], saved[-1]}):
        then = open_run(run.path, deterministic=False, checkpoint=update)
        pictures = maps.coverage(run.env, run.params, then.policy, key, layouts)
        captions = (f"Layout {layout}, after {then.trained_steps:,} steps" for layout in layouts)
        parts.append(gallery(map(figure, pictures, captions)))
    return parts


def _failures(run: Run, key: Array, played: Assessment) -> list[Html]:
    each = played.episodes
    gravity = np.select([each["hit"] == Hit.PEDESTRIAN, each["hit"] == Hit.FORKLIFT], [3, 2], 1)
    order = np.lexsort((-each["final_speed"], -gravity * (each["hit"] > 0)))
    failed, clips = order[~each["delivered"][order]], []
    skipped = []
    for number in failed[: 2 * _CLIPS].tolist():
        episode = record(run.env, run.params, run.policy, key, number)
        # Played alone it rounds differently, which can be enough to end it another way.
        if episode.info["hit"] != each["hit"][number] or episode.info["delivered"]:
            skipped.append(str(number))
            continue
        first = max(episode.length - round(_CLIP_SECONDS / DT), 0)
        write_gif(new_painter(run.env, episode), episode.length, file := io.BytesIO(), first)
        hit, speed = Hit(episode.info["hit"]), each["final_speed"][number]
        what = f"hit a {hit.noun} at {speed:.1f} m/s" if hit else "did not deliver"
        caption = f"Episode {number}, on layout {each['layout'][number]}: {what}"
        clips.append(figure(file.getvalue(), caption, "gif"))
        if len(clips) == _CLIPS:
            break
    note = (
        f"The last {_CLIP_SECONDS} seconds of each. Hitting a person ranks worst, then a forklift, "
        "then anything else, and the faster the worse."
    )
    if skipped:
        note += f" Left out, as rounding changed how they end when replayed: {', '.join(skipped)}."
    if not len(failed):
        return [tag("p", "Every episode was delivered.")]
    return [tag("p", note), tag("div", gallery(clips), class_="clips")]


def _settings(run: Run) -> list[tuple[str, Any, Any]]:
    """Each one's name, its value in training, and its value here if it is the env's."""
    now: dict[str, Any] = vars(run.env) | vars(run.params)
    now |= {
        name: part_text(run.env, name, now[name])
        for name in run.env.part_options
        if name in run.config.settings
    }
    trained = default_settings(run.config.env_id) | run.config.flat() | {"seed": run.config.seed}
    trained |= {name: getattr(run.config.env(), name) for name in MAP_OPTIONS}  # as tidied
    return [(name, x, now.get(name, "")) for name, x in trained.items()]


def _cell(estimate: Estimate, form: str) -> Html:
    if math.isnan(estimate.value):
        return tag("span", "\N{EN DASH}")
    interval = f"{estimate.low:{form}} to {estimate.high:{form}}"
    return tag(
        "span",
        f"{estimate.value:{form}}",
        "" if math.isnan(estimate.low) else tag("small", interval),
    )
