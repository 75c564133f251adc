"""The command line's grammar."""

import argparse
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import jaxwh
from jaxwh.config.parse import whole_number
from jaxwh.core.errors import InputError, unknown_name

_RUN = "a run folder, pretrained:navigator or baseline:NAME"


class _Single(argparse.Action):
    """Stores a value, with a warning if that replaces one given earlier."""

    _given = False

    def __call__(self, _: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        if self._given and getattr(namespace, self.dest) != value:
            warnings.warn(f"{flag} is given twice; the last, {value}, holds", stacklevel=2)
        self._given = True
        setattr(namespace, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _Single)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Parse `argv` into the subcommand, as `command`, and the arguments of its function."""
    parser = _Parser(prog="jaxwh", description="Fast reinforcement learning in JAX.")
    parser.add_argument("--version", action="version", version=f"jaxwh {jaxwh.__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        # No abbreviations, since a script that used one would break when a similar flag was added.
        return subparsers.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)

    listing = command("list", "List the environments, or the settings of one.")
    listing.add_argument(
        "env_id", metavar="ENV", nargs="?", help="show the settings that --set can change"
    )
    listing.add_argument(
        "--algo", metavar="NAME", help="show this learner's settings (default: ppo)"
    )

    bench = command("bench", "Measure an environment's steps per second.")
    bench.add_argument("env_id", metavar="ENV")
    _count(
        bench,
        "--num-envs",
        None,
        "parallel environments (default: 4096, or the preset's with --train)",
    )
    bench.add_argument("--train", action="store_true", help="time whole training updates")

    train = command("train", "Train a policy and save it in a run folder.")
    sweep = command("sweep", "Train many seeds, settings, algorithms and envs at once.")
    train.add_argument("env_id", metavar="ENV")
    purpose = "with several, or with --over algo=A,B, each algorithm trains on each of them"
    sweep.add_argument("env_ids", metavar="ENV", nargs="+", help=purpose)
    for each, out in ((train, "runs/ENV-N"), (sweep, "runs/ENV-sweep-N, or runs/study-N")):
        _training_flags(each, out)
        _count(each, "--seed", None, "the random seed (default: 0)")
    _count(sweep, "--seeds", None, "the number of seeds, counting up from --seed (default: 8)")
    _several(sweep, "--over", "over", "NAME=A,B", "try each of these values of a setting")
    _count(
        sweep,
        "--episodes",
        None,
        "episodes to score each run on (default: 256, or 32 in a Python environment)",
    )
    _count(
        sweep, "--stack-size", None, "runs to train in parallel (default: as many as fit in memory)"
    )

    reproduce = command("reproduce", "Train a run again, and compare the weights bit for bit.")
    reproduce.add_argument("folder", type=Path, metavar="DIR")

    evaluate = command("eval", "Score a run on fresh episodes.")
    compare = command(
        "compare", "Score runs on the same episodes, or compare the methods of sweeps."
    )
    compare.add_argument(
        "sources",
        nargs="+",
        metavar="RUN|SWEEP",
        help=f"{_RUN}, where +stop after it adds the protective stop; or the folders of sweeps",
    )
    compare.add_argument(
        "--report",
        "--out",
        type=Path,
        metavar="PATH",
        help="for runs, also write an HTML report; for sweeps, the folder for the figures and "
        "tables (default: SWEEP/comparison)",
    )
    compare.add_argument(
        "--reference",
        type=Path,
        metavar="FILE",
        help="for sweeps, a CSV file with the columns env, low and high: the returns to normalise "
        "to 0 and 1 (default: a random policy's, and the solved score)",
    )
    compare.add_argument(
        "--held-out",
        action="store_true",
        help="for sweeps, compare the returns on their --eval-set",
    )
    export = command("export", "Write a run's whole policy as an ONNX file.")
    export.add_argument(
        "--out", type=Path, metavar="FILE", required=True, help="the .onnx to write"
    )
    export.add_argument(
        "--ros", action="store_true", help="export a model that maps a ROS LaserScan to a cmd_vel"
    )
    for each in (evaluate, export):
        each.add_argument("folder", type=Path, metavar="RUN", help=_RUN)
    for each in (evaluate, compare):
        _count(
            each,
            "--episodes",
            None,
            "episodes to score (default: 1000; for a fleet, enough for 1000 robots in total; "
            "in a Python environment, 100)",
        )
    evaluate.add_argument(
        "--by-floor",
        action="store_true",
        help="also score each floor separately, which is the default with several maps",
    )
    for flag, name, purpose in (
        ("--report", "report.html", "write an HTML report on a warehouse run and the baselines"),
        ("--trajectories", "trajectories.npz", "save the episodes"),
    ):
        where = f"{purpose} (default: DIR/{name})"
        evaluate.add_argument(flag, type=Path, nargs="?", const=True, metavar="FILE", help=where)

    fleet = command("fleet", "Find how many robots a site needs for its orders.")
    fleet.add_argument(
        "floor", metavar="MAP", help="a map file, or a set of layouts, whose first floor is used"
    )
    fleet.add_argument("sources", nargs="+", metavar="RUN", help=_RUN)
    fleet.add_argument(
        "--work",
        metavar="FILE",
        help="a work file with the stations and the order rate (default: the map's docks, with "
        "30 s of handling and no rate)",
    )
    fleet.add_argument("--out", type=Path, metavar="FILE", help="a .png file for the plot")
    fleet.add_argument(
        "--report",
        type=Path,
        nargs="?",
        const=Path("fleet.html"),
        metavar="FILE",
        help="write an HTML report with a clip (default: fleet.html)",
    )
    fleet.add_argument(
        "--robots",
        metavar="N,N",
        help="the fleet sizes to try (default: a search, or with no order rate 1,2,4,8,16,32)",
    )
    fleet.add_argument(
        "--minutes",
        type=float,
        metavar="N",
        help="the minutes measured in each shift, after its warm-up (default: 15 for the capacity "
        "and 30 for lead times, or more if orders take long)",
    )
    _count(fleet, "--episodes", None, "shifts for each fleet size (default: from 8 down to 4)")
    fleet.add_argument(
        "--no-baselines",
        action="store_true",
        help="leave out the reactive and ORCA baselines, which are added if there is no order rate "
        "or work file",
    )
    fleet.add_argument(
        "--no-protective-stop", action="store_true", help="run the policies without the stop"
    )

    render = command("render", "Draw an episode of a run, or of an env under a simple policy.")
    render.add_argument("source", metavar="RUN|ENV")
    _count(render, "--episode", 0, "the episode's number in eval with the same seed (default: 0)")
    render.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        required=True,
        help="the .gif, .mp4 or .png file to write",
    )

    check = command(
        "check", "Check an environment for faults, given a name such as my_module:MyEnv."
    )
    check.add_argument("env_id", metavar="ENV")

    plan = command("map", "Show how a floor plan is interpreted.")
    plan.add_argument("file", type=Path, metavar="FILE", help="a ROS .yaml, a .map or a .txt")
    plan.add_argument(
        "--work", metavar="FILE", help="a work file, whose stations and aisles are shown too"
    )
    plan.add_argument("--out", type=Path, metavar="FILE", help="a .png file for a preview")

    robot = command("robot", "Print a robot's figures as a robot file, with their sources.")
    robot.add_argument(
        "source", metavar="NAME|FILE", help="a named robot, a robot file or a Nav2 parameter file"
    )

    for each in (evaluate, compare, fleet, render):
        _count(each, "--seed", None if each is compare else 0, "the random seed (default: 0)")
    purpose = "let the robot move only onto ground that its lidar scan shows to be free"
    for each in (evaluate, compare, render):
        each.add_argument("--protective-stop", action="store_true", help=purpose)
    either, purpose = argparse.BooleanOptionalAction, f"{purpose} (default: on with --ros)"
    export.add_argument("--protective-stop", action=either, help=purpose)
    for each in (train, sweep, reproduce, evaluate, compare, fleet, render, export):
        purpose = "let a run from elsewhere import, and so run, the Python modules that it names"
        each.add_argument("--trust-code", action="store_true", help=purpose)
    for each in (evaluate, render, export):
        _count(
            each,
            "--checkpoint",
            None,
            "the update number of the checkpoint to open (default: the newest)",
        )
    for each in (bench, train, sweep, evaluate, compare, fleet, render, export, check, plan):
        purpose = "change a setting; `jaxwh list ENV` shows them"
        _several(each, "--set", "assignments", "NAME=VALUE", purpose)
    for each in (bench, train, sweep, reproduce):
        purpose = "devices to use (default: one GPU, or as many CPU cores as speed up training)"
        _count(each, "--devices", None, purpose)
    for each in (train, sweep, reproduce):
        purpose = "on a GPU, use only kernels that give bit-identical results (the default)"
        each.add_argument("--deterministic", action=either, default=True, help=purpose)
    for each in (train, reproduce):
        each.add_argument(
            "--coordinator",
            metavar="HOST:PORT",
            help="the address of process 0, in a multi-process run",
        )
        _count(each, "--num-processes", None, "the number of processes in a multi-process run")
        _count(each, "--process-id", None, "the index of this process, from 0")
    for each in (bench, sweep, reproduce, evaluate, compare, fleet, export, plan):
        each.add_argument(
            "--json",
            dest="as_json",
            action="store_true",
            help="print the result as one JSON object",
        )

    if argv and not argv[0].startswith("-") and argv[0] not in subparsers.choices:
        raise unknown_name("command", argv[0], subparsers.choices)
    if argv and argv[0] in subparsers.choices:
        # Check before parsing, since argparse would report a mistyped required flag as missing.
        flags = subparsers.choices[argv[0]]._option_string_actions
        for flag in (word.partition("=")[0] for word in argv if word.startswith("--")):
            if flag not in (*flags, "--"):
                raise unknown_name("option", flag, flags)
    args = parser.parse_args(argv or ["--help"])
    if limits := vars(args).pop("cost_limits", None):
        args.assignments = [*args.assignments, f"ppo.cost_limits={','.join(limits)}"]
    return args


def _training_flags(parser: argparse.ArgumentParser, out: str) -> None:
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help=f"the output folder, by default {out}"
    )
    _count(parser, "--total-steps", None, "simulator steps to train for (default: the preset's)")
    parser.add_argument(
        "--config",
        dest="configs",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a YAML or JSON settings file, or a run.json; a later file overrides an earlier one",
    )
    _count(parser, "--extend-to", None, "train the finished run in --out further, to N total steps")
    for flag, form, purpose in (
        (
            "--algo",
            "NAME",
            "ppo (the default), ppo-lagrangian, sac, dqn, pqn, or module:Name for your own",
        ),
        (
            "--preset",
            "ID",
            "the id whose preset to use, or none (default: the env's, or its base class's)",
        ),
        ("--encoder", "module:Name", "a flax module that maps an observation to features"),
        ("--hook", "module:Name", "a jaxwh.Hook, to run between updates"),
        ("--init-from", "RUN", "fine-tune from this run's weights, normalisers and settings"),
        ("--wandb", "PROJECT", "also send the metrics to Weights & Biases"),
    ):
        parser.add_argument(flag, metavar=form, help=purpose)
    parser.add_argument(
        "--checkpoint-every",
        type=float,
        default=60.0,
        metavar="SECONDS",
        help="the time between checkpoints (default: 60)",
    )
    purpose = "for ppo-lagrangian, a limit on an episode's mean cost; it sets ppo.cost_limits"
    _several(parser, "--cost-limit", "cost_limits", "NAME=VALUE", purpose)
    _count(parser, "--eval-every", 0, "evaluate the greedy policy every N updates (default: never)")
    purpose = "evaluate the greedy policy every N simulator steps, whatever the algorithm"
    _count(parser, "--eval-every-steps", None, purpose)
    purpose = "also evaluate on held-out options or params of the env, such as layouts=test"
    _several(parser, "--eval-set", "eval_set", "NAME=VALUE", purpose)
    for flag, purpose in (
        ("--resume", "resume from the newest checkpoint in --out, if there is one"),
        ("--dry-run", "print every setting with its source, and train nothing"),
        ("--tensorboard", "also write the metrics for TensorBoard"),
        ("--csv", "also write the metrics as metrics.csv"),
    ):
        parser.add_argument(flag, action="store_true", help=purpose)


def _several(
    parser: argparse.ArgumentParser, flag: str, name: str, form: str, purpose: str
) -> None:
    parser.add_argument(
        flag, dest=name, action="extend", nargs="+", default=[], metavar=form, help=purpose
    )


def _count(parser: argparse.ArgumentParser, flag: str, default: int | None, purpose: str) -> None:
    def read(text: str) -> int:
        try:
            return whole_number(text)
        except ValueError:
            raise argparse.ArgumentTypeError(f"needs a whole number, not {text!r}") from None

    parser.add_argument(flag, type=read, default=default, metavar="N", help=purpose)
