"""The subcommands that take an env, a map or a robot: `list`, `bench`, `check`, `map`, `robot`."""

import re
import sys
from pathlib import Path
from typing import Any

import jax

import jaxwh
from jaxwh.cli.output import print_result, print_table, summarise
from jaxwh.cli.training import Devices
from jaxwh.config import schema
from jaxwh.config.parse import as_text, parse_values, split_assignments
from jaxwh.config.resolve import resolve
from jaxwh.config.run_config import CHOICES
from jaxwh.core.errors import GUIDE, InputError
from jaxwh.core.files import check_output
from jaxwh.core.host_env import steps_on_host
from jaxwh.core.registry import constructor, is_gymnasium, option_defaults
from jaxwh.core.setting_rules import rules_of
from jaxwh.runs import timing
from jaxwh.runs.devices import for_run
from jaxwh.runs.planning import check_effects, configure, read_request, with_choices

# Matplotlib, Pillow and SciPy take seconds to import, so each command imports what it needs.


def list_envs(env_id: str | None, algo: str | None) -> None:
    if env_id is not None:
        config = resolve(env_id, with_choices(env_id, {}, algo=algo))
        helps = {name: text and f"# {text}" for name, text in schema.help_texts(config).items()}
        # Not a table, because one long value would widen its whole column.
        for name, value in config.flat().items():
            print(f"{name:<26} {as_text(value):<10} {helps[name]}".rstrip())
        return
    heading = "id", "time limit", "step reward", "solved at", "action", "observation"
    print_table([heading, *((each, *summarise(*jaxwh.make(each))) for each in jaxwh.registered())])


def bench(
    env_id: str,
    num_envs: int | None,
    train: bool,
    assignments: list[str],
    as_json: bool,
    devices: Devices,
) -> None:
    if train:
        request, _ = read_request(env_id, (), assignments, num_envs=num_envs)
        config = configure(env_id, request)
        check_effects([config], [request.values])
        devices = for_run(config, devices)
        learner, params = config.trainer(devices)
        job, num_envs = timing.training(learner, params), learner.given_config.num_envs
        held = learner.steps_per_update // learner.decisions_per_update
    else:
        env, params = make_env(env_id, assignments)
        num_envs = 4096 if num_envs is None else num_envs
        job, held = timing.stepping(env, params, num_envs, devices=devices), 1
    rate, compile_seconds, _ = timing.measure({env_id: job})[env_id]
    result = {
        "env": env_id,
        "device": jax.devices()[0].device_kind,
        "device_count": len(devices) if devices else 1,
        "num_envs": num_envs,
        "steps_per_second": rate,
        "decisions_per_second": rate / held,
        "compile_seconds": compile_seconds,
    }
    print_result(result, as_json)


def check(env_id: str, assignments: list[str]) -> None:
    if is_gymnasium(env_id):
        options = parse_values(split_assignments(assignments), option_defaults(env_id))
        jaxwh.check_env(constructor(env_id)(**options))
        print(f"{env_id} passes Gymnasium's checker. To train on it, port it as {GUIDE} shows.")
        return
    env, params = make_env(env_id, assignments)
    if steps_on_host(env):
        jaxwh.check_env(env.single_env().unwrapped)
        print(f"{env_id} passes Gymnasium's checker.")
    else:
        jaxwh.check_env(env, params)
        print(f"{env_id} passes every check.")


def show_map(
    file: Path, work: str | None, out: Path | None, assignments: list[str], as_json: bool
) -> None:
    from jaxwh.envs.warehouse.floors.maps.summary import summarise_map
    from jaxwh.render.painters.warehouse import preview

    if out:
        preview.check_path(out)
    sets_work = "work" in dict(split_assignments(assignments))
    if work is not None and sets_work:
        raise InputError("give the work file with --work or with --set, not both")
    has_work = work is not None or sets_work
    env_id = "WarehouseOrders-v0" if has_work else "WarehouseLidar-v0"
    if "map" in (settings := env_changes(env_id, assignments)):
        raise InputError(f"the map is {file}, so --set cannot name another")
    if has_work:  # use one robot, since a small site may have no room for the default fleet
        settings = {"num_robots": 1, "work": work} | settings
    env, _ = jaxwh.make(env_id, map=file, **settings)
    if len(env.floors) > 1:
        raise InputError(f"{file} holds {len(env.floors):,} maps; name one of them")
    if out:
        check_output(out, rules_of(env).input_files())
    print_result(summarise_map(env), as_json)
    if out:
        preview.save_preview(env, out)
        print(f"Wrote {out}", file=sys.stderr)


def show_robot(source: str) -> None:
    from jaxwh.envs.warehouse.robot_file import as_robot

    robot: Any = as_robot(source)
    print(robot.text, end="")


def env_changes(env_id: str, assignments: list[str]) -> dict[str, Any]:
    """Parse the arguments of `--set` into the env's options and params."""
    known, texts = schema.env_defaults(env_id), split_assignments(assignments)
    for name, _ in texts:
        if name not in known and (name in CHOICES or re.fullmatch(r"\w+\.\w+", name)):
            raise InputError(f"{name} applies only to training")
    return parse_values(texts, known)


def make_env(env_id: str, assignments: list[str]) -> tuple[Any, Any]:
    return jaxwh.make(env_id, **env_changes(env_id, assignments))
