"""The suite's results as Markdown and as a picture."""

import re
import statistics

from matplotlib.figure import Figure


def rate(steps):
    for size, unit in ((1e9, " G"), (1e6, " M"), (1e3, " k"), (1, "")):
        if steps >= 0.9995 * size or size == 1:
            return f"{steps / size:.3g}{unit}"


def table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def times(ours, theirs):
    return f"{ours / theirs:.{2 if ours < 2 * theirs else 1 if ours < 100 * theirs else 0}f}"


def _ratio(row):
    """Against the fastest peer, with one device on each side."""
    return times(row["steps_per_second"], row["peer"]["steps_per_second"])


def _against_peers(rows):
    def cells(row):
        peer, spread, their_spread = map(row.get, ("peer", "all_devices", "peer_on_all_devices"))
        return [
            f"`{row['work']}`",
            f"{row['instances']:,}",
            rate(row["steps_per_second"]),
            f"{peer['name']}, {rate(peer['steps_per_second'])}" if peer else "",
            f"**{_ratio(row)}**" if peer else "",
            rate(spread) if spread else "",
            f"{times(spread, their_spread['steps_per_second'])} times {their_spread['name']}"
            if their_spread
            else "",
        ]

    heading = "work", "instances", "steps a second, on one device", "fastest peer", "times that"
    return table([*heading, "on all devices", "against a peer on all"], map(cells, rows))


def _with_machine(results, part, text):
    """With the machine, if `--only` measured this part on another."""
    machine = results[f"{part} on"]
    return text if machine == results["machine"] else f"On {machine}.\n\n{text}"


def _beside_one_peer(results, part, unit):
    def cells(row):
        (_, ours), *peer = row["rates"].items()
        theirs = [(f"{name}, {rate(x)}", f"**{times(ours, x)}**") for name, x in peer]
        return [row["work"], rate(ours), *(theirs[0] if theirs else ("", ""))]

    text = table(["work", f"{unit} a second", "peer", "times that"], map(cells, results[part]))
    return _with_machine(results, part, text)


def _slower_peers(rows):
    return " ".join(
        f"`{row['work']}` with {row['instances']:,} instances is "
        f"{times(row['steps_per_second'], x)} times {name} ({rate(x)})."
        for row in rows
        for name, x in row["peers"].items()
        if name != row["peer"]["name"] and row["work"] != "Warehouse-v0"
    )


def _costs(rows, limits):
    def cells(row):
        def share(name):
            return f"{row[name]:,.0f} ({row[name] * row['steps_per_second'] / limits[name]:.0%})"

        theirs = (
            f" ({seconds:.1f})"
            if (seconds := row.get("peer", {}).get("compile_seconds", 0)) > 0.01
            else ""
        )
        return [
            row["label"],
            share("operations"),
            share("bytes"),
            f"{row['compile_seconds']:.1f}{theirs}",
            f"{row['memory_bytes'] / 1e6:,.1f}",
            f"{1 - row['final']['steps_per_second'] / row['steps_per_second']:.0%}"
            if "final" in row
            else "",
        ]

    heading = "work", "operations a step", "bytes a step", "compile, s (peer's)", "MB a device"
    return table([*heading, "rate lost to `final_observation`"], map(cells, rows))


def _series(rows):
    series = {}
    for row in rows:
        series.setdefault(f"{row['work']}, {row['library']}", {})[row["instances"]] = row
    return series


def _scaling(rows):
    sizes = sorted({row["instances"] for row in rows})

    def cells(name, by_size):
        few, many = by_size[4096], by_size[40_960]
        time = 10 * few["steps_per_second"] / many["steps_per_second"]
        rates = [rate(by_size[n]["steps_per_second"]) if n in by_size else "" for n in sizes]
        return [name, *rates, f"{time:.1f}", f"{many['memory_bytes'] / few['memory_bytes']:.2f}"]

    heading = "instances", *(f"{n:,}" for n in sizes), "time, 40,960 over 4,096", "memory, likewise"
    return table(heading, (cells(*pair) for pair in _series(rows).items()))


def _by_library(rows):
    return {x["library"]: [row for row in rows if row["library"] == x["library"]] for x in rows}


def _cold(rows):
    def cells(library, runs):
        each = [f"{run['seconds']:.1f}" for run in runs], [f"{run['return']:.0f}" for run in runs]
        peak = max(run["peak_bytes"] for run in runs) / 1e9
        return [library, *map(", ".join, each), f"{peak:.2f}"]

    heading = "library", "seconds, for each seed", "return (475 is solved)", "peak GB"
    return table(heading, (cells(*pair) for pair in _by_library(rows).items()))


def fill(page, command, text):
    """Put `text` between the marks that `page` has for `make command`. A new page has only that."""
    start, end = f"<!-- make {command} writes from here -->\n", "<!-- to here -->\n"
    old = page.read_text("utf-8") if page.exists() else start + end
    new = re.sub(f"{start}.*?{end}", lambda _: f"{start}\n{text}\n{end}", old, flags=re.S)
    page.write_text(new, "utf-8")


def markdown(results):
    envs, ppo, limits = (
        results["small_envs"] + results["warehouses"],
        results["ppo"],
        results["limits"],
    )
    labelled = [x | {"label": f"`{x['work']}`, {x['instances']:,}"} for x in envs]
    labelled += [x | {"label": f"PPO on `{x['work']}`"} for x in ppo]
    skipped = f" Skipped, as not installed: {', '.join(results['absent'])}." * bool(
        results["absent"]
    )
    returns = "; ".join(
        f"{name} {', '.join(f'{x:.0f}' for x in scores)}"
        for name, scores in ppo[0].get("returns", {}).items()
    )
    parts = [
        f"On {results['machine']}.{skipped}",
        "### Environments",
        _against_peers(envs),
        _slower_peers(envs),
        "### Fleets",
        _beside_one_peer(results, "fleets", "robot-steps"),
        "### PPO",
        _against_peers(ppo),
        f"CartPole's return after 524,288 steps, on five seeds: {returns}." * bool(returns),
        "### SAC, DQN and PQN, and an env on the host",
        _beside_one_peer(results, "off_policy_and_host", "steps"),
        "### From a cold start to a solved CartPole",
        _with_machine(results, "cold_start", _cold(results["cold_start"])),
        "### Steps a second by batch size, on one device",
        _scaling(results["scaling"]),
        "### Costs, and shares of the machine's limits",
        f"A matrix product does {rate(limits['operations'])} operations a second, and a copy "
        f"moves {rate(limits['bytes'])}B.",
        _costs(labelled, limits),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def plot(results, path):
    figure = Figure(figsize=(13, 4.2), layout="constrained")
    ratios, sizes, cold = figure.subplots(1, 3, width_ratios=(4, 4, 2.6))
    rows = [x for x in results["small_envs"] + results["warehouses"] if "peer" in x]
    rows = [x for x in rows if "'s " not in x["peer"]["name"] and x["work"] != "Taxi-v4"]
    rows += [x | {"work": "PPO"} for x in results["ppo"] if "peer" in x]
    rows = list({x["work"]: x for x in reversed(rows)}.values())[
        ::-1
    ]  # each env's first batch size
    names = [f"{x['work']} / {x['peer']['name']}" for x in rows]
    bars = ratios.barh(names, [float(_ratio(x)) for x in rows], color="#1f6feb", log=True)
    ratios.bar_label(bars, fmt="%.3g", padding=3)
    ratios.set(
        title="Times the fastest peer, on one device", xlim=(0.7, 2.5 * max(bars.datavalues))
    )
    ratios.invert_yaxis()
    for name, by_size in _series(results["scaling"]).items():
        sizes.loglog(
            list(by_size), [x["steps_per_second"] for x in by_size.values()], "o-", label=name
        )
    sizes.set(title="Steps a second, on one device", xlabel="instances")
    sizes.legend(frameon=False)
    runs = _by_library(results["cold_start"])
    seconds = [statistics.median(run["seconds"] for run in each) for each in runs.values()]
    colours = ["#1f6feb", "#8a939e", "#8a939e"]
    bars = cold.bar([x.replace("-", "-\n") for x in runs], seconds, color=colours)
    cold.bar_label(bars, fmt="%.1f")
    cold.set_title("Cold start, seconds")
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=90)
