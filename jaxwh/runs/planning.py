"""Turn what the user asked for into the config of a run: new, repeated, fine-tuned or resumed.

This module reads the runs and files that a request names. `jaxwh.config.resolve` then merges their
settings by precedence.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxwh.config import parse, schema
from jaxwh.config.resolve import SourceRun, choices, resolve
from jaxwh.config.run_config import Origin, RunConfig
from jaxwh.config.sources import FILE, FLAG, RUN, Value
from jaxwh.core.errors import InputError, check_count, check_float32
from jaxwh.core.registry import default_settings, warn_unused
from jaxwh.learners import find_learner
from jaxwh.runs import checkpoint, fine_tuning, folder, record, user_code


@dataclasses.dataclass(frozen=True)
class Request:
    """What the user asked for.

    Args:
        values: typed settings, by the names that `--set` takes.
        sources: the source of each value. A value with no entry comes from a flag or an argument.
        repeated: a `run.json` to repeat. It supplies every setting that is not in `values`.
    """

    values: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    sources: Mapping[str, str] = dataclasses.field(default_factory=dict)
    repeated: Path | None = None

    def __or__(self, later: "Request") -> "Request":
        sources = {name: x for name, x in self.sources.items() if name not in later.values}
        values = {**self.values, **later.values}
        return Request(values, {**sources, **later.sources}, later.repeated or self.repeated)


def with_choices(env_id: str, values: Mapping[str, Any], **chosen: Any) -> dict[str, Any]:
    """Return `values` plus the `chosen` settings, such as `algo`, that have their own flags."""
    given = {name: x for name, x in chosen.items() if x is not None}
    for name, value in given.items():
        if name not in schema.choice_names(env_id):
            raise InputError(
                f"{env_id} has a setting of its own called {name}; rename that setting"
            )
        if values.get(name, value) != value:
            raise InputError(f"{name} is given twice, as {value} and as {values[name]}")
    return {**values, **given}


def read_layers(
    files: Sequence[Path], assignments: Sequence[str], over: Sequence[str]
) -> tuple[list[tuple[str, parse.Texts, parse.Sweeps]], Path | None]:
    """Read the `files` of `--config`, and the arguments of `--set` and `--over`, as text.

    Returns:
        A tuple `(source, settings, swept settings)` for each file and then for the flags; and
        the last `run.json` among the files, which replaces those before it.
    """
    start = max((at + 1 for at, path in enumerate(files) if record.is_record(path)), default=0)
    layers = [(f"{FILE} {path.name}", *parse.read_file(path)) for path in files[start:]]
    layers.append((FLAG, parse.split_assignments(assignments), parse.split_sweeps(over)))
    return layers, files[start - 1].absolute() if start else None


def read_request(
    env_id: str,
    files: Sequence[Path] = (),
    assignments: Sequence[str] = (),
    over: Sequence[str] = (),
    chosen: Mapping[str, str | None] = {},
    resumed: Path | None = None,
    **learner_flags: int | None,
) -> tuple[Request, dict[str, list[Any]]]:
    """Read a command's files and flags.

    Args:
        files: the files of `--config`. Each overrides the earlier ones, and a `run.json` replaces
            them entirely.
        assignments: the arguments of `--set`.
        over: the arguments of `--over`.
        chosen: the flags `--algo`, `--preset`, `--encoder`, `--hook` and `--init-from`.
        resumed: the folder of the run that the command resumes, if any.
        **learner_flags: settings of the learner that have flags, such as `total_steps`.

    Returns:
        The request, and the values to try of each setting that is swept.
    """
    layers, repeated = read_layers(files, assignments, over)

    # What can be set depends on the learner, the encoder and the hook, so those are read first.
    names = dict.fromkeys(schema.choice_names(env_id))
    first: dict[str, Any] = {}
    for source, texts, _ in layers:
        own = parse.parse_values([each for each in texts if each[0] in names], names)
        first |= (flags := with_choices(env_id, own, **chosen if source == FLAG else {}))
    runs = _source_runs(env_id, Request(first, {}, repeated), resumed)[0]
    decided = choices(env_id, first, runs)
    known = schema.run_defaults(env_id, decided)

    request, swept = Request(repeated=repeated), dict[str, list[Any]]()
    for source, texts, sweeps in layers:
        values, lists = parse.parse_values(texts, known), dict[str, list[Any]]()
        for name, items in sweeps:
            lists.setdefault(name, []).extend(parse.parse_value(name, x, known) for x in items)
        for name, value in learner_flags.items() if source == FLAG else ():
            setting = f"{find_learner(decided['algo']).name}.{name}"
            if value is not None and values.setdefault(setting, value) != value:
                raise InputError(f"--{name.replace('_', '-')} and --set {setting} disagree")
        values |= flags if source == FLAG else {}
        earlier = {name: x for name, x in request.values.items() if name not in lists}
        request = dataclasses.replace(request, values=earlier)
        request |= Request(values, dict.fromkeys(values, source))
        swept = {name: x for name, x in swept.items() if name not in values} | lists
    sources = {name: x for name, x in request.sources.items() if name in request.values}
    return dataclasses.replace(request, sources=sources), swept


def configure(
    env_id: str,
    request: Request,
    seed: int | None = None,
    resumed: Path | None = None,
    extend_to: int | None = None,
) -> RunConfig:
    """Return the config of a run that is about to train.

    Args:
        seed: the random seed. The default is that of the resumed or repeated run, or else 0.
        resumed: the folder to resume in. If it holds a run, that run keeps every setting that is
            not given again.
        extend_to: a larger total of steps for that run, which must have finished.
    """
    runs, origin = _source_runs(env_id, request, resumed)
    then = runs[0].config if resumed and record.has_run(resumed) else None
    if extend_to is not None and not then:
        raise InputError(f"cannot extend {resumed}: it holds no run")
    given = {k: Value(x, request.sources.get(k, FLAG)) for k, x in request.values.items()}
    start = given.pop("init_from", None) if "init_from" in schema.choice_names(env_id) else None
    if then:
        if (algo := choices(env_id, request.values, runs)["algo"]) != then.algo:
            raise InputError(f"this run's algo is {then.algo}, and cannot become {algo}")
        # After an extension, the original command must still resume the run, although its
        # `total_steps` is out of date.
        total = f"{then.learner_name}.total_steps"
        if request.values.get(total, runs[-1].config.learner.total_steps) in then.extended_from:
            given[total] = Value(then.learner.total_steps, FLAG)
    config = resolve(env_id, given, runs)
    if seed is None:
        seed = runs[-1].config.seed if runs and runs[-1].fine_tuning is None else 0
    if then and resumed:
        kept = {name: getattr(then, name) for name in ("init_from", "extended_from", "sources")}
        config = config.replace(seed=seed, **kept)
        return config if extend_to is None else _extended(config, resumed, extend_to)
    if origin:
        initial = find_learner(config.algo).initial_settings.items()
        set_now = [x for name, x in initial if f"{config.learner_name}.{name}" in given]
        origin = origin._replace(reinitialized=tuple(sorted({*origin.reinitialized, *set_now})))
        source = start.source if start else RUN
        config = config.replace(sources={**config.sources, "init_from": source})
    return config.replace(seed=seed, init_from=origin)


def check_effects(configs: Sequence[RunConfig], given: Sequence[Mapping[str, Any]]) -> None:
    """Warn of each setting that differs from the preset's, but has no effect in any of `configs`.

    A param that float32 cannot represent raises an error.

    Args:
        configs: the config of one run, or one config for each combination in a sweep.
        given: for each config, the values that the user gave.
    """
    chosen = {k: x for k, x in configs[0].choices().items() if k in ("algo", "preset")}
    preset, unused = (
        resolve(configs[0].env_id, chosen).flat(),
        list(map(schema.unused_settings, configs)),
    )
    # A name with a space is a param that the hook sets, but that `aids.randomize` overrides.
    found = {name: why for each in unused for name, why in each.items() if " " in name}
    for config, values in zip(configs, given, strict=True):
        for name, value in values.items():
            if hasattr(config.made[1], name):
                check_float32(name, value)
            if all(name in each for each in unused) and config.flat()[name] != preset.get(name):
                found[name] = unused[0][name]
    for name, reason in found.items():
        warn_unused(name, reason)


def check_finished(path: Path, num_updates: int) -> None:
    """Refuse to extend the run in `path` unless it has made `num_updates` updates."""
    if max(checkpoint.saved_updates(path), default=0) < num_updates:
        raise InputError(
            f"cannot extend {path}: it is unfinished; first finish it with --resume, unless it "
            "stopped at a non-finite number"
        )


def _source_runs(
    env_id: str, request: Request, resumed: Path | None
) -> tuple[list[SourceRun], Origin | None]:
    """Return the runs to inherit from, in order, and the checkpoint that a new run starts from."""
    has_start = "init_from" in schema.choice_names(env_id)
    # Import the modules that the user names first, so that a run may name them too.
    user_code.import_named(env_id, request.values)
    start, repeated, began = request.values.get("init_from") if has_start else None, [], None
    if path := request.repeated:
        config = folder.config_in(record.parse_record(path), path)
        if lacking := sorted(config.settings.keys() - default_settings(env_id).keys()):
            raise InputError(
                f"{path} is from a run on {config.env_id}, and {env_id} has no {lacking[0]}"
            )
        repeated = [SourceRun(config)]
        if has_start and "init_from" not in request.values and (began := config.init_from):
            start = fine_tuning.checkpoint_path(Path(began.path), began.updates)
    if resumed and record.has_run(resumed):
        return [SourceRun(_resumed(env_id, resumed, start)), *repeated], None
    if start is None:
        return repeated, None
    run, origin = fine_tuning.open_source(Path(start))
    if began and origin.weights_sha256 != began.weights_sha256:
        raise InputError(
            f"{request.repeated} began from other weights than those now in {start}; give "
            "--init-from, or --set init_from=None"
        )
    return [run, *repeated], origin._replace(reinitialized=began.reinitialized if began else ())


def _resumed(env_id: str, path: Path, start: Any) -> RunConfig:
    config = folder.resumable_config(path)
    if config.env_id != env_id:
        raise InputError(f"cannot resume {path} with {env_id}: its env is {config.env_id}")
    began = config.init_from
    if start is not None and not (began and fine_tuning.is_source(began, Path(start))):
        actual = f"{began.path} at update {began.updates:,}" if began else "scratch"
        raise InputError(f"cannot resume {path} from {start}: it began from {actual}")
    return config


def _extended(config: RunConfig, path: Path, total_steps: int) -> RunConfig:
    check_count("extend_to", total_steps, high=2**62)
    if total_steps == config.learner.total_steps:  # the same command, given again
        return config
    learner, longer = config.trainer()[0], config.extended_to(total_steps)
    check_finished(path, learner.num_updates)
    if longer.trainer()[0].num_updates <= learner.num_updates:
        least = (learner.num_updates + 1) * learner.steps_per_update
        raise InputError(
            f"cannot extend {path} to {total_steps:,} steps: the new total must be at least "
            f"{least:,}, which allows one more update"
        )
    return longer
