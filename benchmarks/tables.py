"""The suite's results as Markdown and as a picture."""

import re
import statistics

from matplotlib.figure import Figure


def rate(steps):
    for size, unit in ((1e9, " G"), (1e6, " M"), (1e3, " k"), (1, "")):
        if steps >= 0.9995 * size or size == 1:
            return f"{steps / size:.3g}{unit}".replace(" ", "\N{NO-BREAK SPACE}")


def table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def times(ours, theirs):
    return f"{ours / theirs:.{2 if ours < 2 * theirs else 1 if ours < 100 * theirs else 0}f}"


def _ratio(row):
    """Return jaxwh's rate over that of the fastest other library, with one device on each side."""
    return times(row["steps_per_second"], row["peer"]["steps_per_second"])


def _against_peers(rows):
    def cells(row):
        peer, spread, their_spread = map(row.get, ("peer", "all_devices", "peer_on_all_devices"))
        return [
            f"`{row['work']}`",
            f"{row['num_envs']:,}",
            rate(row["steps_per_second"]),
            f"{peer['name']}: {rate(peer['steps_per_second'])}" if peer else "",
            f"**{_ratio(row)}**" if peer else "",
            rate(spread) if spread else "",
            times(spread, their_spread["steps_per_second"]) if their_spread else "",
        ]

    heading = "environment", "batch size", "jaxwh", "fastest other library", "ratio"
    return table([*heading, "jaxwh on all devices", "ratio on all devices"], map(cells, rows))


def _with_machine(results, part, text):
    """Name the machine before `text` if `--only` measured this part on a different one."""
    machine = results[f"{part} on"]
    return text if machine == results["machine"] else f"This was measured on {machine}.\n\n{text}"


def _beside_one_peer(results, part):
    def cells(row):
        (_, ours), *peer = row["rates"].items()
        theirs = [(f"{name}: {rate(x)}", f"**{times(ours, x)}**") for name, x in peer]
        return [row["work"], rate(ours), *(theirs[0] if theirs else ("", ""))]

    text = table(["task", "jaxwh", "other library", "ratio"], map(cells, results[part]))
    return _with_machine(results, part, text)


def _first_batch_size(rows):
    """Keep the first row of each environment."""
    first = {}
    for row in rows:
        first.setdefault(row["work"], row)
    return list(first.values())


def _slower_peers(rows):
    cells = [
        [f"`{row['work']}`", f"{name}: {rate(x)}", f"**{times(row['steps_per_second'], x)}**"]
        for row in _first_batch_size(rows)
        for name, x in row["peers"].items()
        if name != row["peer"]["name"] and row["work"] != "Warehouse-v0"
    ]
    text = table(["environment", "other library", "ratio"], cells)
    return f"These libraries are slower, on one device:\n\n{text}" if cells else ""


def _costs(rows, limits):
    def cells(row):
        def share(name):
            return f"{row[name]:,.0f} ({row[name] * row['steps_per_second'] / limits[name]:.0%})"

        final = row.get("final", {}).get("steps_per_second")
        return [
            row["label"],
            share("operations"),
            share("bytes"),
            f"{row['compile_seconds']:.1f}",
            f"{row['memory_bytes'] / 1e6:,.1f}",
            f"{final / row['steps_per_second']:.2f}" if final else "",
        ]

    heading = "task", "operations per step", "bytes per step", "seconds to compile", "memory in MB"
    return table([*heading, "relative rate with `final_observation`"], map(cells, rows))


def _relative_rates(rows):
    """Return `{series: {batch size: rate}}`, where jaxwh's rate with 4,096 environments is 1.

    The main table has the absolute rates. These come from a later run, in which the machine's speed
    may differ.
    """
    ours = [x for x in rows if (x["library"], x["num_envs"]) == ("jaxwh", 4096)]
    unit, series = {x["work"]: x["steps_per_second"] for x in ours}, {}
    for row in rows:
        by_size = series.setdefault(f"{row['work']} in {row['library']}", {})
        by_size[row["num_envs"]] = row["steps_per_second"] / unit[row["work"]]
    return series


def _scaling(rows):
    sizes = sorted({row["num_envs"] for row in rows})

    def cells(name, by_size):
        return [name, *(f"{by_size[n]:#.2g}" if n in by_size else "" for n in sizes)]

    heading = "batch size", *(f"{n:,}" for n in sizes)
    return table(heading, (cells(*pair) for pair in _relative_rates(rows).items()))


def _by_library(rows):
    return {x["library"]: [row for row in rows if row["library"] == x["library"]] for x in rows}


def _cold(rows):
    def cells(library, runs):
        each = [f"{run['seconds']:.1f}" for run in runs], [f"{run['return']:.0f}" for run in runs]
        peak = max(run["peak_bytes"] for run in runs) / 1e9
        return [library, *map(", ".join, each), f"{peak:.2f}"]

    heading = "library", "seconds for each seed", "return (475 is solved)", "peak memory in GB"
    return table(heading, (cells(*pair) for pair in _by_library(rows).items()))


def fill(page, command, text):
    """Put `text` between the markers for `make command` in `page`, which is created if needed."""
    start, end = f"<!-- make {command} writes from here -->\n", "<!-- to here -->\n"
    old = page.read_text("utf-8") if page.exists() else start + end
    new = re.sub(f"{start}.*?{end}", lambda _: f"{start}\n{text}\n{end}", old, flags=re.S)
    page.write_text(new, "utf-8")


def markdown(results):
    envs, ppo = results["small_envs"] + results["warehouses"], results["ppo"]
    labelled = [x | {"label": f"`{x['work']}`"} for x in _first_batch_size(envs)]
    labelled += [x | {"label": f"PPO on `{x['work']}`"} for x in ppo]
    absent, limits = ", ".join(results["absent"]), results["limits"]
    returns = ", and ".join(
        f"{statistics.mean(scores):.0f} for {name}"
        for name, scores in ppo[0].get("returns", {}).items()
    )
    parts = [
        "## Hardware",
        f"The figures were measured on {results['machine']}.",
        absent and f"These were skipped because they are not installed: {absent}.",
        "## Environments",
        "Rates are in steps per second, on one device unless the heading says otherwise.",
        _against_peers(envs),
        _slower_peers(envs),
        "Fleets are measured in robot-steps per second.",
        _beside_one_peer(results, "fleets"),
        "## Training",
        "These are PPO's rates, in steps per second.",
        _against_peers(ppo),
        returns
        and "With these shared, untuned hyperparameters, CartPole's mean return over five seeds "
        f"after 524,288 steps is {returns}.",
        _beside_one_peer(results, "other_learners"),
        "## From a cold start to a solved CartPole",
        _with_machine(results, "cold_start", _cold(results["cold_start"])),
        "## Batch size",
        "Each rate is relative to jaxwh's rate with 4,096 environments, on one device.",
        _scaling(results["scaling"]),
        "## Costs",
        f"On this machine, a matrix product reaches {rate(limits['operations'])} operations per "
        f"second, and a copy moves {rate(limits['bytes'])}B per second. "
        "The percentages are shares of those limits.",
        _costs(labelled, limits),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def plot(results, path):
    figure = Figure(figsize=(13, 4.2), layout="constrained")
    ratios, sizes, cold = figure.subplots(1, 3, width_ratios=(4, 4, 2.6))
    rows = _first_batch_size(results["small_envs"] + results["warehouses"])
    rows = [x for x in rows if "peer" in x]
    rows = [x for x in rows if "'s " not in x["peer"]["name"] and x["work"] != "Taxi-v4"]
    rows += [x | {"work": "PPO"} for x in results["ppo"] if "peer" in x]
    names = [f"{x['work']} / {x['peer']['name']}" for x in rows]
    bars = ratios.barh(names, [float(_ratio(x)) for x in rows], color="#1f6feb", log=True)
    ratios.bar_label(bars, fmt="%.3g", padding=3)
    ratios.set(
        title="Speed-up over the fastest other library", xlim=(0.5, 2.5 * max(bars.datavalues))
    )
    ratios.invert_yaxis()
    for name, by_size in _relative_rates(results["scaling"]).items():
        sizes.loglog(list(by_size), list(by_size.values()), "o-", label=name)
    sizes.set(title="Relative speed by batch size", xlabel="environments")
    sizes.legend(frameon=False)
    runs = _by_library(results["cold_start"])
    seconds = [statistics.median(run["seconds"] for run in each) for each in runs.values()]
    colours = ["#1f6feb", "#8a939e", "#8a939e"]
    bars = cold.bar([x.replace("-", "-\n") for x in runs], seconds, color=colours)
    cold.bar_label(bars, fmt="%.1f")
    cold.set_title("Cold start, in seconds")
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=90)
