"""The subcommands and flags of the `jaxwh` command, with their help texts."""

import argparse
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import jaxwh
from jaxwh.config.parse import whole_number
from jaxwh.core.errors import InputError, unknown_name

_RUN = "a run folder, pretrained:navigator or baseline:NAME"
_ENV = "an id from `jaxwh list`, module:Class, or another suite's id such as gymnax:ID"


class _Single(argparse.Action):
    """Stores a flag's value, and warns if the flag was already given with a different one."""

    _given = False

    def __call__(self, _: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        if self._given and getattr(namespace, self.dest) != value:
            warnings.warn(f"{flag} is given twice; the last, {value}, is used", stacklevel=2)
        self._given = True
        setattr(namespace, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _Single)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Parse `argv` into the subcommand's name, `command`, and its function's arguments."""
    parser = _Parser(prog="jaxwh", description="Fast reinforcement learning in JAX.")
    parser.add_argument("--version", action="version", version=f"jaxwh {jaxwh.__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        # No abbreviations, since a script that used one would break when a similar flag was added.
        return subparsers.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)

    listing = command("list", "List the environments, or the settings of one.")
    listing.add_argument(
        "env_id",
        metavar="ENV",
        nargs="?",
        help="list this environment's settings, which --set can change",
    )
    listing.add_argument(
        "--algo",
        metavar="NAME",
        help="the algorithm whose hyperparameters to list with ENV (default: ppo)",
    )

    bench = command("bench", "Measure an environment's steps per second.")
    bench.add_argument("env_id", metavar="ENV", help=_ENV)
    _count(
        bench,
        "--num-envs",
        None,
        "the number of parallel environments (default: 4096, or with --train the preset's number)",
    )
    bench.add_argument(
        "--train",
        action="store_true",
        help="time whole training updates, not just the environment's steps",
    )

    train = command("train", "Train a policy and save it in a run folder.")
    sweep = command(
        "sweep", "Train many runs at once, over seeds, settings, algorithms and environments."
    )
    train.add_argument("env_id", metavar="ENV", help=_ENV)
    purpose = (
        "the environments to train on; several of them, or --over algo=A,B, make a study, which "
        "trains every algorithm on every environment"
    )
    sweep.add_argument("env_ids", metavar="ENV", nargs="+", help=purpose)
    for each, out in (
        (train, "runs/ENV-N"),
        (sweep, "runs/ENV-sweep-N, or runs/study-N for a study"),
    ):
        _training_flags(each, out)
        _count(each, "--seed", None, "the random seed (default: 0)")
    _count(sweep, "--seeds", None, "the number of seeds, counting up from --seed (default: 8)")
    _several(
        sweep,
        "--over",
        "over",
        "NAME=A,B",
        "sweep over these values of a setting; with several settings, every combination is trained",
    )
    _count(
        sweep,
        "--episodes",
        None,
        "the number of episodes to score each run on (default: 256, or 32 in a non-JAX "
        "environment)",
    )
    _count(
        sweep,
        "--stack-size",
        None,
        "the number of runs to train in parallel (default: as many as fit in memory, up to 128)",
    )

    reproduce = command("reproduce", "Train a run again, and compare the weights bit for bit.")
    reproduce.add_argument("folder", type=Path, metavar="DIR", help="the run folder")

    evaluate = command("eval", "Score a run on fresh episodes.")
    compare = command(
        "compare",
        "Compare runs on the same episodes, or compare the algorithms and settings in sweeps.",
    )
    compare.add_argument(
        "sources",
        nargs="+",
        metavar="RUN|SWEEP",
        help=f"the policies to compare, each of which is {_RUN} (append +stop to add the "
        "protective stop); or the folders of sweeps or studies",
    )
    compare.add_argument(
        "--report",
        "--out",
        type=Path,
        metavar="PATH",
        help="with runs, also write an HTML report to this file; with sweeps, the folder for the "
        "figures and tables (default: SWEEP/comparison)",
    )
    compare.add_argument(
        "--reference",
        type=Path,
        metavar="FILE",
        help="with sweeps, a CSV file whose columns env, low and high give the returns that are "
        "normalised to 0 and 1 (default: a random policy's return, and the solved score)",
    )
    compare.add_argument(
        "--held-out",
        action="store_true",
        help="with sweeps, compare the returns on the held-out settings that --eval-set gave",
    )
    export = command(
        "export", "Export a run's policy, including its preprocessing, as an ONNX file."
    )
    export.add_argument(
        "--out", type=Path, metavar="FILE", required=True, help="the .onnx file to write"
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
            "the number of episodes to score (default: 1000; for a fleet, 1000 divided by the "
            "number of robots; in a non-JAX environment, 100)",
        )
    evaluate.add_argument(
        "--by-floor",
        action="store_true",
        help="also score each warehouse floor separately (always done if there are several maps)",
    )
    for flag, name, purpose in (
        (
            "--report",
            "report.html",
            "write an HTML report that compares a warehouse run with the baselines",
        ),
        ("--trajectories", "trajectories.npz", "save the scored episodes as NumPy arrays"),
    ):
        where = f"{purpose} (default FILE: RUN/{name})"
        evaluate.add_argument(flag, type=Path, nargs="?", const=True, metavar="FILE", help=where)

    fleet = command("fleet", "Find how many robots a site needs to meet its order rate.")
    fleet.add_argument(
        "floor",
        metavar="MAP",
        help="a map file, or the name of a set of layouts such as test, whose first floor is used",
    )
    fleet.add_argument("sources", nargs="+", metavar="RUN", help=_RUN)
    fleet.add_argument(
        "--work",
        metavar="FILE",
        help="a work file, which gives the stations and the order rate (default: the map's docks "
        "are the stations, with a handling time of 30 s and no order rate)",
    )
    fleet.add_argument(
        "--out", type=Path, metavar="FILE", help="save a plot of the results in this .png file"
    )
    fleet.add_argument(
        "--report",
        type=Path,
        nargs="?",
        const=Path("fleet.html"),
        metavar="FILE",
        help="write an HTML report with an animation of the fleet (default FILE: fleet.html)",
    )
    fleet.add_argument(
        "--robots",
        metavar="N,N",
        help="the fleet sizes to try (default: search for the smallest fleet that meets the order "
        "rate, or try 1,2,4,8,16,32 if there is no rate)",
    )
    fleet.add_argument(
        "--minutes",
        type=float,
        metavar="N",
        help="the simulated minutes to measure in each shift, after its warm-up (default: 15 for "
        "capacity and 30 for lead times, or more if orders are slow to complete)",
    )
    _count(
        fleet,
        "--episodes",
        None,
        "the number of shifts to simulate for each fleet size (default: 8, or as few as 4 for "
        "large fleets)",
    )
    fleet.add_argument(
        "--no-baselines",
        action="store_true",
        help="leave out the reactive and ORCA baselines, which are otherwise included unless you "
        "give a work file or an order rate",
    )
    fleet.add_argument(
        "--no-protective-stop",
        action="store_true",
        help="run the policies without the protective stop",
    )

    render = command(
        "render",
        "Render an episode of a run, or of an environment under a scripted or random policy.",
    )
    render.add_argument("source", metavar="RUN|ENV", help=f"{_RUN}; or an environment")
    _count(
        render,
        "--episode",
        0,
        "which episode to render, numbered from 0 as in jaxwh eval with the same seed (default: 0)",
    )
    render.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        required=True,
        help="the .gif, .mp4 or .png file to write",
    )

    check = command(
        "check", "Check an environment, such as my_module:MyEnv, for implementation errors."
    )
    check.add_argument("env_id", metavar="ENV", help=_ENV)

    plan = command("map", "Show how a floor plan is interpreted.")
    plan.add_argument(
        "file", type=Path, metavar="FILE", help="a ROS map (.yaml), a .map file or a .txt file"
    )
    plan.add_argument(
        "--work", metavar="FILE", help="a work file, whose stations and aisles are shown too"
    )
    plan.add_argument(
        "--out", type=Path, metavar="FILE", help="save a preview image in this .png file"
    )

    robot = command(
        "robot", "Print a robot's specification as a robot file, with the source of each value."
    )
    robot.add_argument(
        "source",
        metavar="NAME|FILE",
        help="the name of a built-in robot, a robot file or a Nav2 parameter file",
    )

    for each in (evaluate, compare, fleet, render):
        _count(each, "--seed", None if each is compare else 0, "the random seed (default: 0)")
    purpose = (
        "add the protective stop, which lets the robot move only into space that its lidar scan "
        "shows to be free"
    )
    for each in (evaluate, compare, render):
        each.add_argument("--protective-stop", action="store_true", help=purpose)
    either, purpose = argparse.BooleanOptionalAction, f"{purpose} (default: on with --ros)"
    export.add_argument("--protective-stop", action=either, help=purpose)
    for each in (train, sweep, reproduce, evaluate, compare, fleet, render, export):
        purpose = (
            "allow a run from someone else to import the Python modules that it names, which "
            "executes their code"
        )
        each.add_argument("--trust-code", action="store_true", help=purpose)
    for each in (evaluate, render, export):
        _count(
            each,
            "--checkpoint",
            None,
            "the update number of the checkpoint to open (default: the newest)",
        )
    for each in (bench, train, sweep, evaluate, compare, fleet, render, export, check, plan):
        purpose = "change one or more settings; `jaxwh list ENV` lists them"
        _several(each, "--set", "assignments", "NAME=VALUE", purpose)
    for each in (bench, train, sweep, reproduce):
        purpose = (
            "the number of devices to use (default: one GPU, or as many CPU cores as make "
            "training faster)"
        )
        _count(each, "--devices", None, purpose)
    for each in (train, sweep, reproduce):
        purpose = (
            "on a GPU, use only kernels that give bit-identical results on every run (default: on)"
        )
        each.add_argument("--deterministic", action=either, default=True, help=purpose)
    for each in (train, reproduce):
        each.add_argument(
            "--coordinator",
            metavar="HOST:PORT",
            help="the address of process 0, in a multi-process run",
        )
        _count(each, "--num-processes", None, "the number of processes in a multi-process run")
        _count(
            each,
            "--process-id",
            None,
            "the index of this process in a multi-process run, counting from 0",
        )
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
        "--out", type=Path, metavar="DIR", help=f"the output folder (default: {out})"
    )
    _count(
        parser,
        "--total-steps",
        None,
        "the number of simulator steps to train for (default: the preset's)",
    )
    parser.add_argument(
        "--config",
        dest="configs",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="read settings from a YAML or JSON file, or from a run's run.json; if the flag is "
        "repeated, later files override earlier ones",
    )
    _count(
        parser,
        "--extend-to",
        None,
        "continue training the finished run in --out, up to a total of N steps",
    )
    for flag, form, purpose in (
        (
            "--algo",
            "NAME",
            "the algorithm: ppo (the default), ppo-lagrangian, sac, dqn, pqn, or module:Name for "
            "your own",
        ),
        (
            "--preset",
            "ID",
            "use the preset (the tuned settings) of this environment id, or none for no preset "
            "(default: the environment's own, or its base class's)",
        ),
        ("--encoder", "module:Name", "a flax module that maps an observation to features"),
        ("--hook", "module:Name", "a jaxwh.Hook to run between training updates"),
        ("--init-from", "RUN", "fine-tune from this run's weights, normalisers and settings"),
        ("--wandb", "PROJECT", "also log the metrics to this Weights & Biases project"),
    ):
        parser.add_argument(flag, metavar=form, help=purpose)
    parser.add_argument(
        "--checkpoint-every",
        type=float,
        default=60.0,
        metavar="SECONDS",
        help="the time between checkpoints (default: 60)",
    )
    purpose = (
        "for ppo-lagrangian, limit the mean per-episode sum of the cost NAME (sets ppo.cost_limits)"
    )
    _several(parser, "--cost-limit", "cost_limits", "NAME=VALUE", purpose)
    _count(parser, "--eval-every", 0, "evaluate the greedy policy every N updates (default: never)")
    purpose = (
        "evaluate the greedy policy every N simulator steps, which is comparable across algorithms"
    )
    _count(parser, "--eval-every-steps", None, purpose)
    purpose = "also evaluate with these held-out environment settings, such as layouts=test"
    _several(parser, "--eval-set", "eval_set", "NAME=VALUE", purpose)
    for flag, purpose in (
        ("--resume", "resume from the newest checkpoint in --out, if there is one"),
        ("--dry-run", "print the value and the source of every setting, without training"),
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
