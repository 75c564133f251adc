"""The results of `accelerator.py` as Markdown, even if some are missing."""

from accelerator_tasks import PINNED
from tables import rate, table, times

# By task: the work, its number of environments, and the task that has its peers.
_RATES = {
    "cartpole": ("`CartPole-v1`", "1,048,576", "cartpole"),
    "cartpole-small": ("`CartPole-v1`", "4,096", "cartpole-small"),
    "lidar": ("`WarehouseLidar-v0`", "65,536", "jaxnav"),
    "lidar-small": ("`WarehouseLidar-v0`", "4,096", "jaxnav"),
    "map": ("`WarehouseLidar-v0` on a map", "65,536", "jaxnav"),
    "camera": ("`Warehouse-v0`", "4,096", "jaxnav"),
    "fleet": ("`WarehouseFleet-v0`, in robot-steps", "8,192", None),
    "ppo-cartpole": ("PPO on `CartPole-v1`", "8,192", "ppo-cartpole"),
    "ppo": ("PPO on `WarehouseLidar-v0`", "8,192", None),
    "ppo-map": ("PPO on `WarehouseLidar-v0` on a map", "8,192", None),
}
# By task: how it differs from the default, and the task that has the default.
_CHOICES = {
    "ppo-no-graphs": ("lidar PPO, with loops left out of CUDA graphs", "ppo"),
    "ppo-map-no-graphs": ("the same on a map", "ppo-map"),
    "ppo-unrolled": ("lidar PPO, with the action repeat unrolled", "ppo"),
    "ppo-bfloat16": ("lidar PPO, with matrix products in bfloat16", "ppo"),
    "ppo-not-deterministic": ("lidar PPO, with `--no-deterministic`", "ppo"),
    "ppo-small": ("lidar PPO, with 2,048 environments", "ppo"),
    "ppo-large": ("lidar PPO, with 32,768 environments", "ppo"),
    "lidar-small-graphs": (
        "4,096 lidar environments, with the loop in a CUDA graph",
        "lidar-small",
    ),
    "lidar-small-unrolled": ("4,096 lidar environments, with the loop unrolled", "lidar-small"),
}


def _checks(done):
    if x := done.get("training"):
        updates = f"of which {x['seconds_in_updates']:.0f} s are updates"
        yield (
            "the lidar preset from a cold start",
            f"{x['seconds']:.0f} s for {rate(x['steps'])} steps, {updates}",
        )
    if x := done.get("score"):
        rates = f"{x['delivery_rate']:.2%} delivered and {x['collision_rate']:.2%} collided"
        yield "its score on the test layouts", f"{rates}, in {x['episodes']:,} episodes"
    if x := done.get("repeat"):
        same = (
            "bit-identical after all {:,} updates" if x["passed"] else "**differ** at update {:,}"
        )
        yield "the weights of the same seed, trained again", same.format(x["updates"])
    if x := done.get("export"):
        error = f"within {x['largest_error']:.1e} of JAX on {x['decisions_checked']:,} decisions"
        yield "its ONNX export", error
    for name in PINNED:
        if x := done.get(f"pinned-{name}"):
            verdict = "pass" if x["passed"] else "**fail**"
            yield (
                f"the pinned episodes `{name}`",
                f"{verdict}: {x['differing']:,} of {x['steps']:,} steps differ",
            )


def _rates(done):
    for task, (work, count, beside) in _RATES.items():
        if task in done:
            ours = done[task]["jaxwh"]["rate"]
            theirs = [(x["rate"], k) for k, x in done.get(beside, {}).items() if k != "jaxwh"]
            best, name = max(theirs, default=(0, ""))
            peer = (f"{name}: {rate(best)}", f"**{times(ours, best)}**") if theirs else ("", "")
            yield work, count, rate(ours), *peer


def _choices(done):
    for task, (choice, default) in _CHOICES.items():
        if task in done and default in done:
            this, usual = done[task]["jaxwh"], done[default]["jaxwh"]
            seconds = f"{this['compile_seconds']:.0f} ({usual['compile_seconds']:.0f})"
            yield choice, rate(this["rate"]), f"{this['rate'] / usual['rate']:.2f}", seconds


def text(results):
    done = {name: x for name, x in results.items() if "error" not in x}
    machine = done.get("machine", {})
    parts = [f"On {machine.get('on', 'an unknown machine')}."]
    if machine.get("rehearsal"):
        parts += [
            "**This is a rehearsal on a CPU, with smaller batches. It says nothing of a GPU.**"
        ]
    if absent := machine.get("absent"):
        parts += [f"Skipped, as not installed: {', '.join(absent)}."]
    failures = [
        (name, x["error"].replace("|", "/")) for name, x in results.items() if name not in done
    ]
    for heading, rows in (
        (["check", "result"], _checks(done)),
        (["work", "environments", "steps per second", "other library", "ratio"], _rates(done)),
        (
            ["choice", "steps per second", "ratio to the default", "seconds to compile (default)"],
            _choices(done),
        ),
        (["task that failed", "cause"], failures),
    ):
        parts += [table(heading, rows)] if (rows := list(rows)) else []
    return "\n\n".join(parts) + "\n"
