"""The outer training loop, in Python: metrics for each update, checkpoints, and stopping."""

import contextlib
import dataclasses
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import jax

from jaxwh.config.run_config import RunConfig
from jaxwh.core.errors import InputError, TrainingFailed
from jaxwh.core.host_env import steps_on_host
from jaxwh.learners.base import Learner
from jaxwh.learners.types import Metrics, Status, TrainState
from jaxwh.runs import checkpoint, hosts, metrics, stopping
from jaxwh.runs.checkpoint import Arrays, Progress
from jaxwh.runs.evaluation import Evaluator, evaluators
from jaxwh.runs.group import Single
from jaxwh.runs.metrics import Row
from jaxwh.runs.options import RunOptions
from jaxwh.runs.writer import RunWriter

_EARLY = 20  # keep the checkpoint at 1/20 of the run, to compare with the final one


def train_group(
    group: Single,
    paths: Sequence[Path],
    how: RunOptions,
    callback: Callable[[Row], None],
    on_end: Callable[[Path, RunConfig], None],
) -> list[Progress]:
    """Run the updates that are left, for the first `len(paths)` members of a group.

    Args:
        group: the runs that one compiled program trains.
        paths: the folder of each run.
        how: when to save and evaluate, and which loggers to use.
        callback: a function that is called with each row of metrics.
        on_end: a function that is called at the end with each member's folder and config. The
            folder is still locked.

    Returns:
        How far each member has trained.

    Raises:
        TrainingFailed: if a member produced a non-finite number. The other members finish first.
    """
    processes = {device.process_index for device in group.devices or jax.devices()[:1]}
    if len(processes) < jax.process_count():
        raise InputError(
            "with several processes, train on the devices of all of them: jax.devices()"
        )
    if how.eval_every > (total := group.learner.num_updates):
        warnings.warn(
            f"eval_every is {how.eval_every:,} updates and the run has {total:,}, "
            "so no score will be taken",
            stacklevel=3,
        )
    paths = [path.absolute() for path in paths]  # in case a callback changes directory
    with contextlib.ExitStack() as stack:
        signals = stack.enter_context(stopping.deferred_signals())
        members = _open(stack, group, paths, how)
        saver = _Saver(group, members)
        if steps_on_host(group.learner.env):
            stack.enter_context(stopping.watchdog(signals, saver.salvage))
        _run(saver, how, signals, callback)
        with hosts.failing_together():
            for member in members:
                # `on_end` can be slow, so after a signal it is skipped if there are several runs.
                if member.writer and (len(members) == 1 or not signals):
                    on_end(member.writer.path, member.config)
        (signal,) = hosts.highest(max(signals, default=0))
    if signal:
        stopping.stop(signal)
    if failures := [member.failure for member in members if member.failure]:
        raise TrainingFailed(failures[0])
    return [member.done for member in members]


@dataclasses.dataclass
class _Member:
    """One run of a group. Only the first process has its `writer`."""

    place: int
    config: RunConfig
    writer: RunWriter | None
    evaluator: Evaluator
    saved: Arrays = dataclasses.field(default_factory=dict)  # the arrays that it starts from
    done: Progress = dataclasses.field(default_factory=Progress)
    earlier_seconds: float = 0.0
    failure: str = ""
    unwritten: tuple[Row, Progress] | None = None  # an update that is being evaluated

    def advance(
        self, learner: Learner, state: TrainState, scores: Metrics, seconds: float
    ) -> Row | None:
        """Record one update and write its row of metrics, or record why it failed."""
        row, done = {name: value.item() for name, value in scores.items()}, self.done
        status = Status(*map(row.pop, Status._fields))
        if status.failed_update:
            rewards = status.non_finite_rewards
            cause = f"{rewards:,} rewards were" if rewards else "the loss, gradient or weights were"
            self.failure = (
                f"training stopped in update {done.updates + 1:,}, after {done.steps:,} steps: "
                f"{cause} not finite; the checkpoint holds the weights from before it"
            )
            return None
        steps, decisions = status.rollout_steps, learner.decisions_per_update
        done = Progress(status.update, done.steps + steps, done.decisions + decisions)
        counts = {"update": done.updates, "steps": done.steps, "decisions": done.decisions}
        row = counts | {"seconds": round(self.earlier_seconds + seconds, 3)} | row
        row["weights_crc"] = checkpoint.weights_crc(state.agent)
        self.unwritten = row, done
        if self.writer:
            row |= self.evaluator.scores(done.updates, state)
        self.write_row()
        return row

    def write_row(self) -> None:
        """Write the newest update's row if it is still pending, even without its evaluation."""
        if self.unwritten:
            (row, done), self.unwritten = self.unwritten, None
            if self.writer:
                self.writer.add(row)
            self.done = done


@dataclasses.dataclass
class _Saver:
    """Writes a group's checkpoints."""

    group: Single
    members: list[_Member]
    newest: TrainState | None = None  # the result of the last whole update

    def save(self, state: TrainState, which: list[_Member]) -> None:
        """Save a checkpoint for each member in `which` whose metrics have reached `state`."""
        if which:
            arrays = self.group.arrays(state)
            with hosts.failing_together():
                for member in which:
                    own = arrays[member.place]
                    if member.writer and own["num_updates"] == member.done.updates:
                        member.writer.save(own, member.done)

    def salvage(self) -> None:
        """Save the last whole update when training is cut short."""
        state = self.newest and self.group.salvage(self.newest)
        if state and jax.process_count() == 1:  # saving would need the other processes too
            for member in self.members:
                member.write_row()
            self.save(state, [member for member in self.members if not member.failure])


def _open(
    stack: contextlib.ExitStack, group: Single, paths: Sequence[Path], how: RunOptions
) -> list[_Member]:
    with hosts.failing_together():
        scoring = evaluators(group.configs, paths, how)

    def writer(place: int) -> RunWriter:
        config = group.configs[place]
        opened = stack.enter_context(RunWriter(paths[place], config, _milestones(config)))
        opened.open(group.setup(place), group.like, how, scoring[place].evaluation)
        return opened

    writers, members = hosts.on_first(lambda: list(map(writer, range(len(paths))))), []
    for place, path in enumerate(paths):
        own = writers[place] if writers else None
        member = _Member(place, group.configs[place], own, scoring[place])
        if updates := checkpoint.saved_updates(path):
            member.saved, member.done = checkpoint.read(path, updates[-1], group.like)
        elif member.config.init_from:
            member.saved = checkpoint.read_initial(path)
        if rows := metrics.read_metrics(path):
            member.earlier_seconds = rows[-1]["seconds"]
        members.append(member)
    return members


def _run(
    saver: _Saver, how: RunOptions, signals: list[int], callback: Callable[[Row], None]
) -> None:
    """Train until all members are done, or a signal comes."""
    group, members = saver.group, saver.members
    total, started = group.learner.num_updates, time.perf_counter()
    if not (going := [member for member in members if member.done.updates < total]):
        return

    # A stack may be padded with copies of its first member. The saved arrays are cleared after use,
    # so that no copy of a replay buffer stays in host memory.
    saved = [member.saved for member in members]
    padded = saved + saved[:1] * (len(group.configs) - len(members))
    updates = group.updates(group.start(padded), total - min(x.done.updates for x in going))
    for arrays in saved:
        arrays.clear()
    milestones = [_milestones(member.config) for member in members]
    last_saved = started
    try:
        for state, scores in updates:
            results, now = group.results(state, scores), time.perf_counter()
            saver.newest = state
            with hosts.failing_together():
                rows = [x.advance(group.learner, *results[x.place], now - started) for x in going]
                for row in filter(None, rows):
                    callback(row)
            overdue = now - last_saved >= how.checkpoint_every
            due, signal = hosts.highest(overdue, max(signals, default=0))
            marked = [x for x in going if x.failure or x.done.updates in milestones[x.place]]
            saver.save(state, going if due or signal else marked)
            last_saved = time.perf_counter() if due else last_saved
            going = [x for x in going if not x.failure and x.done.updates < total]
            if signal or not going:
                break
    except BaseException:
        with contextlib.suppress(OSError):
            saver.salvage()
            # The signal may have caused this error, by killing the env's worker processes.
            if signals and steps_on_host(group.learner.env):
                stopping.stop(max(signals))
        raise
    finally:
        updates.close()
    saver.newest = None


def _milestones(config: RunConfig) -> set[int]:
    """Return the updates whose checkpoints are always kept: an early one, and each stage's last."""
    ends = [stage.trainer()[0].num_updates for stage in config.stages()]
    return {ends[0] // _EARLY, *ends}
