"""The plan of a sweep's runs, which is saved so that a resumed sweep has the same ones."""

import dataclasses
import itertools
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxwh.batch.episodes import MAX_EPISODES
from jaxwh.config.resolve import as_recorded
from jaxwh.config.run_config import RunConfig
from jaxwh.core.errors import InputError, check_count, unknown_setting
from jaxwh.core.files import MEMBERS, PARTIAL, write_whole
from jaxwh.core.host_env import steps_on_host
from jaxwh.core.registry import as_plain, build
from jaxwh.runs import evaluation, fine_tuning, folder, record, trust
from jaxwh.runs.evaluation import Evaluation
from jaxwh.runs.options import RunOptions
from jaxwh.runs.planning import Request, check_effects, check_finished, configure

PLAN_FILE = "plan.json"
MAX_MEMBERS = 4096
DEFAULT_SEEDS, DEFAULT_EPISODES, EPISODES_ON_HOST = 8, 256, 32


@dataclasses.dataclass(frozen=True)
class Member:
    path: Path
    changes: Mapping[str, Any]  # this run's values of the swept settings
    config: RunConfig


@dataclasses.dataclass(frozen=True)
class SweepPlan:
    """The runs of a sweep: every combination of the values in `over`, on each seed."""

    seeds: Sequence[int] = range(DEFAULT_SEEDS)
    over: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)
    request: Request = dataclasses.field(default_factory=Request)  # what all its runs share
    episodes: int = DEFAULT_EPISODES  # the number of episodes to score each member on
    extend_to: int | None = None  # the latest total of steps, which resuming also trains up to
    repeats: bool = False  # whether it began from the settings in a `run.json`
    scored: Evaluation = dataclasses.field(default_factory=Evaluation)

    @classmethod
    def read(cls, out: Path | None, env_id: str, swept: Iterable[str] = ()) -> "SweepPlan":
        """The plan of the sweep in `out`, or the defaults for the env if there is none.

        Args:
            swept: the settings whose swept values the user gives again. Their saved values are
                replaced, so they are not checked for trust.
        """
        if not (out and record.has_sweep(out) and (out / PLAN_FILE).exists()):
            return cls(episodes=EPISODES_ON_HOST) if steps_on_host(build(env_id, {})[0]) else cls()
        # The first member has the values of the settings, and its own copy of any map.
        first = folder.read_config(record.member_folder(out, 0)).stages()[0]
        try:
            saved = json.loads((out / PLAN_FILE).read_bytes())
            if not trust.is_trusted(saved["over"]):
                kept = ((k, x) for k, each in saved["over"].items() if k not in swept for x in each)
                evaluation.check_received(kept, env_id, out / PLAN_FILE, "--over")
            request = Request({name: first.flat()[name] for name in saved["set"]}, first.sources)
            plan = cls(
                extend_to=saved.get("extend_to"),
                repeats=bool(saved.get("repeats")),
                scored=Evaluation.from_dict(saved.get(evaluation.KEY)),
            )
            return plan.updated(saved["seeds"], saved["over"], request, saved["episodes"])
        except trust.Untrusted:
            raise
        except (KeyError, ValueError, TypeError, AttributeError) as error:
            raise InputError(
                f"cannot read {out / PLAN_FILE} ({error}); delete it, and give the sweep's first "
                "command again with --resume"
            ) from error

    def write(self, out: Path) -> None:
        """Save the plan in the sweep's folder."""
        saved = {"seeds": list(self.seeds), "over": self.over, "set": list(self.request.values)}
        more = {name: getattr(self, name) for name in ("episodes", "extend_to", "repeats")}
        text = json.dumps(saved | more | {evaluation.KEY: self.scored.as_dict()}, default=str)
        self.scored.remember()
        trust.remember(json.loads(text)["over"])
        write_whole(out / PLAN_FILE, f"{text}\n".encode())

    def updated(
        self,
        seeds: Iterable[int] | None,
        over: Mapping[str, Iterable[Any]],
        request: Request,
        episodes: int | None,
    ) -> "SweepPlan":
        """Return a copy with any given seeds, swept values, settings and number of episodes."""
        swept = {name: as_values(name, values) for name, values in over.items()}
        return SweepPlan(
            self.seeds if seeds is None else as_values("seeds", seeds),
            {**self.over, **swept},
            self.request | request,
            self.episodes if episodes is None else as_plain(episodes),
            self.extend_to,
            self.repeats or request.repeated is not None,
            self.scored,
        )

    def evaluated(self, env_id: str, out: Path, how: RunOptions) -> "SweepPlan":
        """Return a copy with any evaluation interval and held-out settings that `how` gives."""
        return dataclasses.replace(self, scored=self.scored.updated(how, env_id, out / PLAN_FILE))

    def options(self, how: RunOptions) -> RunOptions:
        """The options that the runs train with.

        Without an evaluation interval, the runs need no held-out settings, since the sweep scores
        those itself at the end.
        """
        every_steps, held_out = self.scored.every_steps, self.scored.settings
        wanted = held_out if held_out and (every_steps or how.eval_every) else None
        return dataclasses.replace(how, eval_every_steps=every_steps, eval_set=wanted)

    def extended(self, env_id: str, out: Path, extend_to: int | None) -> "SweepPlan":
        """Return a copy extended to `extend_to` steps, if given. Every run must have finished."""
        if extend_to in (None, self.extend_to):
            return self
        if record.has_sweep(out):  # otherwise `members` raises later, as there is no run to extend
            for member in self.members(env_id, out, resume=True):
                check_finished(member.path, member.config.trainer()[0].num_updates)
        return dataclasses.replace(self, extend_to=as_plain(extend_to))

    def with_names(self, env_id: str) -> "SweepPlan":
        """Return a copy in which swept user objects are replaced by the text that a run records."""
        over = {k: [as_recorded(env_id, k, x) for x in values] for k, values in self.over.items()}
        return dataclasses.replace(self, over=over)

    def members(self, env_id: str, out: Path, resume: bool = False) -> list[Member]:
        """Return the sweep's runs, ordered by combination and then by seed."""
        self._check()
        if record.is_pretrained(out):
            raise InputError(f"{record.full_name(out)} is part of jaxwh; choose another folder")
        members: list[Member] = []
        for values in itertools.product(*self.over.values()):
            changes = dict(zip(self.over, values, strict=True))
            first = record.member_folder(out, len(members))
            request = self._request(changes, out, resume and not record.has_run(first))
            config = configure(env_id, request, None, first if resume else None, self.extend_to)
            for seed in self.seeds:
                path = record.member_folder(out, len(members))
                members.append(Member(path, changes, config.replace(seed=seed)))
        if len({member.config.algo for member in members}) > 1:
            raise InputError(
                "a sweep has one algo, since the names of its settings depend on the algo"
            )
        firsts = members[:: len(self.seeds)]
        check_effects(
            [x.config for x in firsts], [{**self.request.values, **x.changes} for x in firsts]
        )
        return members

    def check_usable(self, members: Sequence[Member], out: Path, resume: bool) -> None:
        """Raise unless the folder `out` is unused, or holds this sweep and `resume` is set.

        It also raises if the weights to fine-tune do not fit, or the held-out settings are invalid.
        """
        folder.check_no_links(out, (PLAN_FILE, "sweep.json", "sweep.png"))
        firsts = members[:: len(self.seeds)]
        how = RunOptions(
            resume, eval_every_steps=self.scored.every_steps, eval_set=self.scored.settings
        )
        evaluation.evaluators([x.config for x in firsts], [x.path for x in firsts], how)
        for member in firsts:
            if folder.is_untrained(member.path):
                fine_tuning.check(member.config)
        trained = [path for path in out.glob(f"{MEMBERS}/*/") if not folder.is_untrained(path)]
        names = {path.name for path in out.iterdir()} if out.is_dir() else set()
        if not (resume and trained):
            if trained or out.is_file() or names - {MEMBERS, PLAN_FILE, PLAN_FILE + PARTIAL}:
                raise folder.taken(out, "add --resume to continue it" if trained else "")
            return
        if dropped := {x for x in trained if x.name.isdecimal()} - {x.path for x in members}:
            raise InputError(
                f"cannot resume {out} with {len(members):,} runs: that leaves out {min(dropped)}; "
                "give the seeds and the values that it began with"
            )
        for member in members:
            folder.check_usable(member.path, member.config, resume)
        started = [member for member in members if record.has_run(member.path)]
        if 0 < len(started) < len(members):
            self._check_alike(started[0], out)

    def _request(self, changes: Mapping[str, Any], out: Path, joins_later: bool) -> Request:
        """Return the request for one combination of swept values.

        If the sweep repeats a `run.json`, a run that starts only after a resume reads the first
        member's `run.json` in its place.
        """
        first = record.member_folder(out, 0) / record.RUN_FILE
        stand_in = first if self.repeats and joins_later and first.exists() else None
        return Request(repeated=stand_in) | self.request | Request(changes)

    def _check_alike(self, started: Member, out: Path) -> None:
        """Check that the unstarted runs would get the same preset values as the started ones."""
        then = started.config
        now = configure(then.env_id, self._request(started.changes, out, True), then.seed)
        if found := folder.changes_between(then, now):
            raise InputError(
                f"cannot resume {out}: its other runs would differ from those that have begun, as "
                f"{'; '.join(found)}; give the earlier values with --set"
            )

    def _check(self) -> None:
        check_count("episodes", self.episodes, high=MAX_EPISODES)
        count = len(self.seeds) * math.prod(map(len, self.over.values()))
        check_count("the number of runs in a sweep", count, high=MAX_MEMBERS)
        if "seed" in {**self.over, **self.request.values}:
            raise unknown_setting("seed", ())
        for name, values in {"seed": self.seeds, **self.over}.items():
            if name in self.request.values:
                raise InputError(f"{name} is both set and swept")
            if len(set(map(repr, values))) < len(values):
                raise InputError(f"the sweep has a value of {name} twice")


def as_values(name: str, values: Any) -> tuple[Any, ...]:
    """The values to sweep for the setting `name`, as a tuple of plain values."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"{name} needs a list of values to sweep, not {values!r}")
    return tuple(map(as_plain, itertools.islice(values, MAX_MEMBERS + 1)))
