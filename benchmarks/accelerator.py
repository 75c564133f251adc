"""Check and time jaxwh on a GPU in eight minutes, with no network. Linux only.

make bench-gpu                                      writes docs/benchmarks.md and gpu.json beside it
python benchmarks/accelerator.py --rehearse         the accelerator's code on a CPU, at small sizes
python benchmarks/accelerator.py --only training score

The cold training runs first, and alone. Compiling is most of the rest, so the other tasks compile
side by side, each in its own process and the most important first. While one is being timed, all
the others are stopped. Every result is saved as it comes, and a task that fails stops no other.
"""

import argparse
import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import accelerator_table
import tables
from accelerator_tasks import NEED_THE_RUN, TASKS, Setup

ROOT = Path(__file__).resolve().parents[1]
MOST_AT_ONCE = 14  # processes, each of which takes about a gigabyte of the GPU's memory
LONGEST_TURN = 45  # seconds for which one may be timed; most take about five
READY, RESULT = "ready to be timed", "result: "  # the lines that a child says to its parent


def child(name, setup):
    import jax

    from jaxwh.core.platforms import accelerator_code

    def wait_for_turn():
        print(READY, flush=True)
        input()

    if name == "machine" and not setup.rehearsal and jax.default_backend() != "gpu":
        sys.exit("JAX finds no GPU; install '.[cuda]', or run this with --rehearse")
    # Without its own fusion hints, a CPU takes many minutes over the unrolled loops.
    forced = setup.rehearsal and not name.endswith("unrolled")
    with accelerator_code() if forced else contextlib.nullcontext():
        print(RESULT + json.dumps(TASKS[name](setup, wait_for_turn)), flush=True)


class Children:
    """The running tasks. A thread for each puts its lines on a queue, and None when it exits."""

    def __init__(self, arguments, scratch, logs):
        self.running, self._lines, self._logs = {}, queue.Queue(), logs
        self._command = [sys.executable, __file__, "--scratch", scratch]
        self._command += ["--rehearse"] * arguments.rehearse
        self._command += ["--whole-training"] * arguments.whole_training
        self._env = os.environ | {
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "JAX_ENABLE_COMPILATION_CACHE": "false",  # so that a repeated run is compiled afresh
            "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")])),
        }

    def start(self, name):
        command = [*self._command, "--child", name, "--started", str(time.time())]
        with self.log(name).open("w") as errors:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
            process = subprocess.Popen(command, env=self._env, text=True, bufsize=1, **pipes)
        self.running[name] = process

        def read():
            for line in process.stdout:
                self._lines.put((name, line.strip()))
            self._lines.put((name, None))

        threading.Thread(target=read, daemon=True).start()

    def log(self, name):
        return self._logs / f"{name}.log"

    def next_line(self, deadline):
        """`(task, line)`. Raises `queue.Empty` at the deadline."""
        return self._lines.get(timeout=max(deadline - time.monotonic(), 0))

    def signal_all(self, number, but=None):
        for name, process in self.running.items():
            if name != but:
                process.send_signal(number)


def run_tasks(names, children, at_once, deadline, save):
    """Calls `save(name, result)` as each of them ends."""
    waiting, ready, timed, answered = list(names), [], None, set()
    while waiting or children.running:
        if timed is None and ready:
            ready.remove(timed := min(ready, key=names.index))
            children.signal_all(signal.SIGSTOP, but=timed)
            turn_ends = time.monotonic() + LONGEST_TURN
            with contextlib.suppress(BrokenPipeError):  # its exit is already on the queue
                print(file=children.running[timed].stdin)
        while timed is None and waiting and len(children.running) < at_once:
            children.start(waiting.pop(0))
        try:
            name, line = children.next_line(min(deadline, turn_ends) if timed else deadline)
        except queue.Empty:
            if time.monotonic() >= deadline:
                raise
            children.running[timed].kill()  # or one that hangs would keep all the others stopped
            turn_ends = deadline
            continue
        if line == READY:
            ready.append(name)
        elif line is None:
            status = children.running.pop(name).wait()
            ready = [each for each in ready if each != name]
            if name not in answered:
                last = children.log(name).read_text(errors="replace").strip().splitlines()[-1:]
                save(name, {"error": f"exit status {status}: {''.join(last)[:200]}"})
            if name == timed:
                timed = None
                children.signal_all(signal.SIGCONT)
        elif line.startswith(RESULT):
            answered.add(name)
            save(name, json.loads(line.removeprefix(RESULT)))


def parse():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=Path("runs", "bench-gpu"), metavar="DIR")
    parser.add_argument("--only", nargs="+", choices=TASKS, metavar="TASK", help=", ".join(TASKS))
    parser.add_argument("--minutes", type=float, help="to stop after (default: 8 on a GPU)")
    parser.add_argument("--rehearse", action="store_true", help="on a CPU, at small sizes")
    parser.add_argument(
        "--whole-training", action="store_true", help="in a rehearsal, train the whole preset"
    )
    for hidden, kind in (("--child", str), ("--scratch", Path), ("--started", float)):
        parser.add_argument(hidden, type=kind, help=argparse.SUPPRESS)
    return parser.parse_args()


def main():
    arguments = parse()
    if arguments.child:
        flags = arguments.rehearse, arguments.whole_training
        return child(arguments.child, Setup(arguments.scratch / "run", arguments.started, *flags))

    minutes = arguments.minutes or (120 if arguments.rehearse else 8)
    deadline = time.monotonic() + 60 * minutes - 5
    wanted = {"machine", *(arguments.only or TASKS)}
    wanted |= {"training"} if wanted & NEED_THE_RUN else set()
    names, results = [name for name in TASKS if name in wanted], {}
    (logs := Path("runs", "bench-gpu", "logs")).mkdir(parents=True, exist_ok=True)
    arguments.out.mkdir(parents=True, exist_ok=True)

    def save(name, result):
        print(json.dumps({name: result}), flush=True)
        if name == "machine" and "error" in result:  # before any earlier result is overwritten
            sys.exit(1)
        results[name] = result
        (arguments.out / "gpu.json").write_text(json.dumps(results, indent=1) + "\n")
        tables.fill(arguments.out / "benchmarks.md", "bench-gpu", accelerator_table.text(results))

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that no stopped child is left
    with tempfile.TemporaryDirectory() as scratch:
        children = Children(arguments, scratch, logs)
        alone = [name for name in names if name in ("machine", "training")]
        at_once = min(len(os.sched_getaffinity(0)), MOST_AT_ONCE)
        try:
            run_tasks(alone, children, 1, deadline, save)
            run_tasks([x for x in names if x not in alone], children, at_once, deadline, save)
        except queue.Empty:
            for name in (name for name in names if name not in results):
                save(name, {"error": f"not finished in {minutes:g} minutes"})
        finally:
            children.signal_all(signal.SIGKILL)
    print(accelerator_table.text(results))
    return int(any("error" in x or x.get("passed") is False for x in results.values()))


if __name__ == "__main__":
    sys.exit(main())
