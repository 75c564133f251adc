"""Many runs at once: every combination of some settings, each on several seeds."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxwh.batch.sharding import as_devices
from jaxwh.config.run_config import RunConfig
from jaxwh.core.errors import InputError, TrainingFailed, check_count
from jaxwh.core.files import MEMBERS
from jaxwh.core.host_env import steps_on_host
from jaxwh.runs import folder
from jaxwh.runs.devices import for_sweep
from jaxwh.runs.group import Single, Stack, one_run
from jaxwh.runs.loop import train_group
from jaxwh.runs.options import RunOptions
from jaxwh.runs.sweep_plan import Member, SweepPlan

_CPU_BYTES = 2**30  # the memory budget of each CPU device; a larger stack is no faster
_MAX_STACK = 128  # the default limit, since each member keeps a few files open


def stacks(
    members: Sequence[Member], given: Any, most: int | None, how: RunOptions
) -> Iterator[tuple[Single, Sequence[Member]]]:
    """Group the members that can share a compiled program into stacks that fit in memory.

    Stacks of one kind are padded to the same size, so that their program is compiled only once.
    """
    if steps_on_host(members[0].config.env()):  # `vmap` cannot step a Python env
        yield from ((one_run(x.config, given, how.deterministic), [x]) for x in members)
        return
    kinds: dict[Any, list[Member]] = {}
    for member in members:
        learner, params = member.config.trainer()
        leaves, structure = jax.tree.flatten((learner.config, params))
        static = learner.blueprint, structure, tuple(map(np.shape, leaves))
        kinds.setdefault(static, []).append(member)
    for same in kinds.values():
        resumed = same[0].path if how.resume else None
        devices = for_sweep(same[0].config, math.gcd(len(same), most or 0), given, resumed)
        count = len(devices or (None,))
        fits = most or min(count * max(_budget(devices) // _bytes(same[0].config), 1), _MAX_STACK)
        size = math.ceil(len(same) / math.ceil(len(same) / fits) / count) * count
        for first in range(0, len(same), size):
            some = same[first : first + size]
            configs = [member.config for member in some]
            configs += configs[:1] * (size - len(some))
            yield Stack(configs, devices, how.deterministic), some


def run_sweep(
    plan: SweepPlan,
    members: Sequence[Member],
    out: Path,
    how: RunOptions,
    devices: Any,
    stack_size: int | None,
    watch: Callable[[int, Any], Any],
    on_end: Callable[[Path, RunConfig], None],
) -> None:
    """Check a sweep and its folder, and then train all its members.

    `watch` takes the total number of updates and the first stack's devices, and returns a context
    manager that yields a callback for the rows of metrics. `on_end` is as for `train_group`.
    """
    groups = checked_stacks(plan, members, out, how, devices, stack_size)
    begin(plan, members, out)
    train_stacks(plan, groups, how, watch, on_end)


def checked_stacks(
    plan: SweepPlan,
    members: Sequence[Member],
    out: Path,
    how: RunOptions,
    devices: Any,
    stack_size: int | None,
) -> list[tuple[Single, Sequence[Member]]]:
    """Check a sweep's folder, and trace each of its `stacks` to find faults. It writes nothing."""
    if jax.process_count() > 1:
        raise InputError("a sweep runs in one process; give each host a sweep of its own")
    if stack_size is not None:
        check_count("stack_size", stack_size)
    plan.check_usable(members, out, how.resume)
    groups = list(stacks(members, as_devices(devices), stack_size, how))
    for group, _ in groups:
        group.check()
    return groups


def begin(plan: SweepPlan, members: Sequence[Member], out: Path) -> None:
    """Write the plan of a sweep that has passed its checks."""
    for path in set(out.glob(f"{MEMBERS}/*/")) - {member.path for member in members}:
        if folder.is_untrained(path):  # left by a larger sweep that never started training
            folder.discard(path)
    plan.write(out)


def train_stacks(
    plan: SweepPlan,
    groups: Sequence[tuple[Single, Sequence[Member]]],
    how: RunOptions,
    watch: Callable[[int, Any], Any],
    on_end: Callable[[Path, RunConfig], None],
) -> None:
    """Train the result of `checked_stacks`. The other arguments are those of `run_sweep`."""
    how = plan.options(how)
    updates = sum(group.learner.num_updates * len(some) for group, some in groups)
    with watch(updates, groups[0][0].devices) as callback:
        for group, some in groups:
            with contextlib.suppress(TrainingFailed):  # the sweep's results report the failure
                train_group(group, [member.path for member in some], how, callback, on_end)


def _budget(devices: Any) -> int:
    stats = (devices or jax.local_devices())[0].memory_stats()
    return stats["bytes_limit"] // 2 if stats else _CPU_BYTES


def _bytes(config: RunConfig) -> int:
    group = Stack([config])
    return group.learner.memory_bytes(group.like)
