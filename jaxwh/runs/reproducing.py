"""Train a run again, and compare the weights."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxwh.config.run_config import RunConfig
from jaxwh.runs import checkpoint, folder, record, trust
from jaxwh.runs.devices import first_devices, for_run
from jaxwh.runs.group import Single, Stack, one_run
from jaxwh.runs.metrics import Row
from jaxwh.runs.run import open_run


@dataclasses.dataclass(frozen=True)
class Reproduction:
    """The result of `reproduce`."""

    identical: bool  # whether the weights are bit-identical
    updates: int  # the number of updates up to the run's newest checkpoint
    first_difference: int | None  # the update after which the weights first differ, if any
    # how the software and hardware differ from the run's, whether or not that changed the weights
    setup_differences: list[str]


def reproduce(
    path: str | os.PathLike[str],
    *,
    devices: Any = None,
    deterministic: bool = True,
    callback: Callable[[Row], None] | None = None,
    trust_code: bool = False,
) -> Reproduction:
    """Train a run again, and check that it gives bit-identical weights.

    It trains up to the run's newest checkpoint, or to the first update that differs. Nothing is
    written.

    Args:
        path: the run folder.
        devices: the devices to train on. The default is as many as the run began on, if this
            machine has them.
        deterministic: whether a GPU must give the same weights on every run.
        callback: a function that is called with the run's row of metrics for each update that
            matches.
        trust_code: whether a run from someone else may import the code that it names.

    Returns:
        A `Reproduction`, with the fields `identical`, `updates`, `first_difference` (an update's
        number, or None) and `setup_differences` (a list of phrases).
    """
    with trust.trusting(trust_code):
        run = open_run(Path(path))
    setups = record.setups(record.read_record(run.path))
    rows = {x["update"]: x for x in run.metrics}
    if devices is None:
        devices = first_devices(record.device_count(run.path, latest=False))
    else:
        devices = for_run(run.config, devices)
    # Members of a sweep do not affect each other, but their number and place affect the rounding.
    stack = setups[0].get("stack", {"size": 0, "place": 0})
    place, total = stack["place"], run.trained_updates

    def group_for(config: RunConfig) -> Single:
        if stack["size"]:
            return Stack([config] * stack["size"], devices, deterministic)
        return one_run(config, devices, deterministic)

    stages = run.config.stages()
    group, first, done = group_for(stages[0]), None, 0
    initial = checkpoint.read_initial(run.path) if run.config.init_from else {}
    state = group.start([initial] * len(group.configs))
    agent = group.results(state, {})[place][0].agent
    for stage in stages:
        group = group_for(stage)
        count = min(group.learner.num_updates, total) - done
        for state, metrics in group.updates(state, count) if count > 0 and not first else ():  # noqa: B020
            (acting, scores), done = group.results(state, metrics)[place], done + 1
            agent, row = acting.agent, rows.get(done, {})
            now = {"weights_crc": checkpoint.weights_crc(agent)}
            if "weights_crc" not in row and "loss" in scores:  # old formats have only the loss
                now["loss"] = scores["loss"].item()
            if any(row.get(name, x) != x for name, x in now.items()):
                first = done
                break
            if callback and row:
                callback(row)
    if first is None and checkpoint.weights_sha256(agent) != run.weights_sha256:
        first = total

    here, found = group.setup(place), folder.changed_copies(run.path, run.config)
    for then in setups:
        when = f"after update {after:,}, " if (after := then.pop("after")) else ""
        then["versions"].pop("orbax-checkpoint", None)  # Orbax did not affect training
        found += [when + phrase for phrase in record.differences(then, here)]
    return Reproduction(first is None, total, first, found)
