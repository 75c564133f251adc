"""Divide a study into a sweep for each environment and algorithm, with the settings that fit it."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxwh.config import schema
from jaxwh.config.parse import parse_value
from jaxwh.config.run_config import RunConfig
from jaxwh.core.errors import InputError, check_count, unknown_setting
from jaxwh.learners import algo_name
from jaxwh.runs import record, study_folder, trust, user_code
from jaxwh.runs.evaluation import held_out_defaults, unknown_held_out
from jaxwh.runs.options import RunOptions
from jaxwh.runs.planning import Request, configure, with_choices
from jaxwh.runs.study_folder import STUDY_FILE, Study, has_study
from jaxwh.runs.sweep_plan import DEFAULT_SEEDS, MAX_MEMBERS, Member, SweepPlan, as_values


@dataclasses.dataclass(frozen=True)
class StudyRequest:
    """What the user asked for. A setting need not fit every env and algo.

    Args:
        env_ids: the envs.
        request: the settings that are not swept.
        over: the values to try for each swept setting, which may include `algo`.
        seeds: the seeds. None means those of the study that is resumed, or the default ones.
        total_steps: the steps for every learner, in place of its preset's.
        episodes: the number of episodes to score each run on.
        extend_to: a larger total of steps for the finished runs.
        is_text: whether the values, and those of `eval_set`, are still command-line text. Their
            types depend on the env and the algo.
    """

    env_ids: Sequence[str]
    request: Request
    over: Mapping[str, Iterable[Any]]
    seeds: Iterable[int] | None = None
    total_steps: int | None = None
    episodes: int | None = None
    extend_to: int | None = None
    is_text: bool = False

    def typed(self, name: str, value: Any, defaults: Mapping[str, Any]) -> Any:
        """Convert `value` to the type that the setting `name` has in `defaults`."""
        return parse_value(name, value, defaults) if self.is_text else value

    def fitting(self, values: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
        """Return the `values` whose names are in `defaults`, converted to their types."""
        return {k: self.typed(k, x, defaults) for k, x in values.items() if k in defaults}


@dataclasses.dataclass(frozen=True)
class Part:
    """The sweep of one algorithm on one environment."""

    env_id: str
    algo: str
    path: Path
    plan: SweepPlan
    members: Sequence[Member]


def is_study(env_ids: Sequence[str], algos: Sequence[Any], resumed: Path | None) -> bool:
    """Whether these envs and swept `algos`, or the folder that is `resumed`, make a study."""
    if len(env_ids) > 1 or (resumed and has_study(resumed)):
        return True
    return len(algos) > 1 and "algo" in schema.choice_names(env_ids[0])


def plan_study(asked: StudyRequest, out: Path, how: RunOptions) -> tuple[Study, list[Part]]:
    """Resolve every run of a study, and check it against the folder `out`. This writes nothing.

    Raises:
        InputError: if a setting fits no run, an algo cannot train on an env, or `out` is in use.
    """
    over = {name: as_values(name, values) for name, values in asked.over.items()}
    study = _study(asked, over.pop("algo", None), out if how.resume else None)
    study_folder.check_usable(out, how.resume)
    sweeps, chosen = study.sweeps(out), {}
    for env_id, algo, path in sweeps:
        with naming_part(env_id, algo):
            chosen[path] = _chosen(asked, env_id, algo, path if how.resume else None)
    known = {path: schema.run_defaults(x.env_id, x.choices()) for path, x in chosen.items()}
    _check_names(asked, sweeps, known, how.eval_set or {})

    parts = []
    for env_id, algo, path in sweeps:
        with naming_part(env_id, algo):
            values = asked.fitting(asked.request.values, known[path]) | {"algo": algo}
            values |= _total_steps(values, chosen[path], asked.total_steps)
            sources = {k: x for k, x in asked.request.sources.items() if k in values}
            swept = {
                name: [asked.typed(name, x, known[path]) for x in over[name]]
                for name in over
                if name in known[path]
            }
            held_out = how.eval_set or {}
            held_out = asked.fitting(held_out, held_out_defaults(env_id, held_out))
            request = Request(values, sources, asked.request.repeated)
            plan = SweepPlan.read(path if how.resume else None, env_id, swept)
            plan = plan.updated(study.seeds, swept, request, asked.episodes).with_names(env_id)
            # New held-out settings replace the old ones, even where none of them fits this env.
            fitted = dataclasses.replace(how, eval_set=how.eval_set and held_out)
            plan = plan.evaluated(env_id, path, fitted)
            plan = plan.extended(env_id, path, asked.extend_to)
            parts.append(Part(env_id, algo, path, plan, plan.members(env_id, path, how.resume)))
        count = sum(len(part.members) for part in parts)
        check_count("the number of runs in a study", count, high=MAX_MEMBERS)
    return study, parts


def with_total_steps(
    env_id: str, request: Request, resumed: Path | None, total_steps: int | None
) -> Request:
    """Return a single sweep's `request`, with `total_steps` set for that sweep's learner."""
    if total_steps is None:
        return request
    chosen = _chosen(StudyRequest([env_id], request, {}), env_id, None, resumed)
    return request | Request(_total_steps(request.values, chosen, total_steps))


@contextlib.contextmanager
def naming_part(env_id: str, algo: str) -> Iterator[None]:
    """Prefix the message of any `InputError` with the algorithm and the env that it concerns."""
    try:
        yield
    except InputError as error:
        kind = trust.Untrusted if isinstance(error, trust.Untrusted) else InputError
        raise kind(f"{algo} on {env_id}: {error}") from error


def _study(asked: StudyRequest, swept: Sequence[Any] | None, resumed: Path | None) -> Study:
    """The envs, algos and seeds. A resumed study keeps its envs and algos."""
    for env_id in asked.env_ids:
        with_choices(env_id, {}, algo="")  # raises if the env has its own setting called `algo`
    single = asked.fitting(asked.request.values, {"algo": None}).get("algo")
    if swept is not None and single is not None:
        raise InputError("algo is both set and swept")
    if swept is not None and not swept:
        raise InputError("algo needs at least one value to sweep")
    algos = [algo_name(x) for x in swept or [single] if x is not None]
    seeds = None if asked.seeds is None else as_values("seeds", asked.seeds)
    if not (resumed and has_study(resumed)):
        algos = algos or [_chosen(asked, asked.env_ids[0], None, None).algo]
        return Study(asked.env_ids, algos, range(DEFAULT_SEEDS) if seeds is None else seeds)
    saved = Study.read(resumed)
    for then, now in ((saved.envs, asked.env_ids), (saved.algos, algos or saved.algos)):
        if sorted(then) != sorted(now):
            raise InputError(
                f"cannot resume {resumed} with {', '.join(now)}: its study has {', '.join(then)}; "
                "train any others into a second folder, and give both to jaxwh compare"
            )
    with trust.guarding_imports(resumed / STUDY_FILE):
        for algo in saved.algos:
            user_code.import_named(saved.envs[0], {"algo": algo})
    return saved if seeds is None else saved._replace(seeds=seeds)


def _chosen(asked: StudyRequest, env_id: str, algo: str | None, resumed: Path | None) -> RunConfig:
    """Resolve a config for its learner, encoder and hook, which decide what else can be set."""
    values = asked.fitting(asked.request.values, dict.fromkeys(schema.choice_names(env_id)))
    request = Request(values | ({"algo": algo} if algo else {}), {}, asked.request.repeated)
    return configure(env_id, request, None, resumed and record.member_folder(resumed, 0))


def _total_steps(values: Mapping[str, Any], config: RunConfig, total: int | None) -> dict[str, int]:
    name = f"{config.learner_name}.total_steps"
    if total is not None and values.get(name, total) != total:
        raise InputError(f"--total-steps and --set {name} disagree")
    return {} if total is None else {name: total}


def _check_names(
    asked: StudyRequest,
    sweeps: Sequence[tuple[str, str, Path]],
    known: Mapping[Path, Mapping[str, Any]],
    held_out: Mapping[str, Any],
) -> None:
    """Raise if a setting applies to no run, or if only some of the envs have a swept setting."""
    everything = {name for each in known.values() for name in each}
    if unknown := [x for x in (*asked.request.values, *asked.over) if x not in everything]:
        raise unknown_setting(unknown[0], sorted(everything))
    for name in asked.over:
        having = {algo for _, algo, path in sweeps if name in known[path]}
        if lacking := [x for x, algo, path in sweeps if algo in having and name not in known[path]]:
            raise InputError(
                f"{lacking[0]} has no {name}, and each value that is swept must be tried on every "
                "env; sweep that env on its own"
            )
    everything = {name for x in asked.env_ids for name in held_out_defaults(x, held_out)}
    if unknown := [name for name in held_out if name not in everything]:
        raise unknown_held_out(unknown[0], sorted(everything))
