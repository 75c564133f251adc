"""Many runs at once: every combination of some settings, each on several seeds."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxwh.batch.evaluate import evaluate
from jaxwh.batch.sharding import as_devices
from jaxwh.core.errors import InputError, TrainingFailed, check_count
from jaxwh.core.files import MEMBERS
from jaxwh.runs import folder
from jaxwh.runs.config import RunConfig
from jaxwh.runs.group import Stack
from jaxwh.runs.loop import Keeping, train_group
from jaxwh.runs.metrics import Row
from jaxwh.runs.run import open_run
from jaxwh.runs.sweep_plan import Member, SweepPlan

_CPU_BYTES = 2**30  # for each device; a larger stack is no faster there
_MAX_STACK = 128  # unless asked for: each member keeps a few files open


def stacks(
    members: Sequence[Member], devices: Any, most: int | None
) -> Iterator[tuple[Stack, Sequence[Member]]]:
    """Members that can share a program, in stacks that fit in memory.

    Those of one kind are padded to one size, so that it is compiled once.
    """
    kinds: dict[Any, list[Member]] = {}
    for member in members:
        ppo, params = member.config.trainer()
        leaves, structure = jax.tree.flatten((ppo.config, params))
        static = ppo.env, structure, tuple(map(np.shape, leaves))
        kinds.setdefault(static, []).append(member)
    count = len(devices or (None,))
    for same in kinds.values():
        fits = most or min(count * max(_budget(devices) // _bytes(same[0].config), 1), _MAX_STACK)
        size = math.ceil(len(same) / math.ceil(len(same) / fits) / count) * count
        for first in range(0, len(same), size):
            some = same[first : first + size]
            configs = [member.config for member in some]
            yield Stack(configs + configs[:1] * (size - len(some)), devices), some


def run_sweep(
    plan: SweepPlan,
    members: Sequence[Member],
    out: Path,
    how: Keeping,
    devices: Any = None,
    stack_size: int | None = None,
    watch: Callable[[int], Any] = lambda updates: contextlib.nullcontext(),
) -> None:
    """`watch` is told the updates of all members, and yields a callback for their rows."""
    if jax.process_count() > 1:
        raise InputError("a sweep runs in one process; give each host a sweep of its own")
    if stack_size is not None:
        check_count("stack_size", stack_size)
    plan.check_usable(members, out, how.resume)
    groups = list(stacks(members, as_devices(devices), stack_size))
    for group, _ in groups:
        group.check()
    for path in set(out.glob(f"{MEMBERS}/*/")) - {member.path for member in members}:
        if folder.is_untrained(path):  # left by a larger sweep that never got going
            folder.discard(path)
    plan.write(out)
    with watch(sum(group.ppo.num_updates * len(some) for group, some in groups)) as callback:
        for group, some in groups:
            with contextlib.suppress(TrainingFailed):  # `score` reports it
                train_group(group, [member.path for member in some], how, callback)


def score(member: Member, episodes: int) -> Row:
    """Its greedy policy, as `jaxwh eval` scores it, and whether it was trained to the end."""
    run = open_run(member.path)
    scores = evaluate(run.env, run.params, run.policy, jax.random.key(0), episodes)
    named = {k: float(x) for k, x in scores.items() if k == "mean_return" or k.endswith("_rate")}
    return {"finished": run.finished, **named}


def _budget(devices: Any) -> int:
    stats = (devices or jax.local_devices())[0].memory_stats()
    return stats["bytes_limit"] // 2 if stats else _CPU_BYTES


def _bytes(config: RunConfig) -> int:
    """More than one member needs: copies of its state and its rollout, and a minibatch's layers."""
    like, ppo = Stack([config]).like, config.ppo

    def size(tree: Any) -> int:
        return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(tree))

    inputs = like.instances.inputs
    pixels = sum(x.size for x in inputs.images) // ppo.num_envs
    floats = 2 * sum(ppo.hidden_sizes) + 8 * ppo.memory_size + inputs.vector.shape[-1]
    floats += pixels * max(ppo.conv_channels, default=1)
    rollout = ppo.num_steps * (4 * size(inputs) + 64 * ppo.num_envs)
    return 6 * size(like) + rollout + 16 * floats * ppo.batch_size // ppo.num_minibatches
