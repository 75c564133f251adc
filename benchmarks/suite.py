"""Compare jaxwh's speed with that of other libraries. `make bench` runs this with `--out docs`.

It writes benchmarks.json, benchmarks.png and the tables of benchmarks.md. It needs no network, and
skips any library that is not installed.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import cold_start
import tables

PARTS = (
    "machine",
    "small_envs",
    "warehouses",
    "fleets",
    "ppo",
    "other_learners",
    "scaling",
    "cold_start",
)


def run_part(part, quick):
    """Measure one part. It runs in a child process, so the parent holds no accelerator memory."""
    import machine

    machine.use_every_core()
    import peers
    import rates

    if part == "machine":
        limits = machine.limits(3 if quick else 7)
        return {"machine": machine.describe(), "limits": limits, "absent": peers.absent()}
    return {part: list(getattr(rates, part)(quick)), f"{part} on": machine.describe()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs", "bench"), metavar="DIR")
    parser.add_argument("--quick", action="store_true", help="fewer envs, sizes, rounds and seeds")
    parser.add_argument("--only", nargs="*", choices=PARTS, help="measure only these parts")
    parser.add_argument("--child", choices=PARTS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        print(json.dumps(run_part(arguments.child, arguments.quick)))
        return

    arguments.out.mkdir(parents=True, exist_ok=True)
    data, page, picture = (arguments.out / f"benchmarks.{kind}" for kind in ("json", "md", "png"))
    results = {} if arguments.only is None else json.loads(data.read_bytes())
    for part in PARTS if arguments.only is None else arguments.only:
        print(f"{part}...", file=sys.stderr)
        if part == "cold_start":
            libraries = [name for name in cold_start.LIBRARIES if name not in results["absent"]]
            results[part] = list(cold_start.measure(libraries, 1 if arguments.quick else 3))
            results[f"{part} on"] = results["machine"]
        else:
            command = [sys.executable, __file__, "--child", part, *["--quick"] * arguments.quick]
            results |= json.loads(subprocess.check_output(command).splitlines()[-1])
        data.write_text(json.dumps(results, indent=1) + "\n")

    tables.fill(page, "bench", text := tables.markdown(results))
    tables.plot(results, picture)
    print(text)


if __name__ == "__main__":
    main()
