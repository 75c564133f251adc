"""The `jaxwh` command. It imports JAX only after the arguments have parsed."""

import dataclasses
import pkgutil
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from jaxwh.cli.arguments import parse
from jaxwh.core.errors import EnvCheckFailed, ExportFailed, InputError, TrainingFailed
from jaxwh.runs import record

_COMMANDS = {
    "list": "commands:list_envs",
    "bench": "commands:bench",
    "train": "training:train",
    "reproduce": "training:reproduce",
    "sweep": "training:sweep",
    "eval": "policies:evaluate",
    "compare": "policies:compare",
    "fleet": "policies:fleet",
    "render": "policies:render",
    "export": "policies:export",
    "check": "commands:check",
    "map": "commands:show_map",
    "robot": "commands:show_robot",
}
_LESS_MEMORY = (
    "lower the learner's num_envs, num_steps or buffer_size, or raise its num_minibatches; if the "
    "command takes --stack-size, --num-envs or --episodes, you can also lower those"
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status.

    The status is 2 for bad input, 1 for any other failure, and 130 after Ctrl-C.
    """
    # Let `my_module:MyEnv` be imported from the current directory. That directory goes last, so
    # that none of its files can shadow a library.
    if "" not in sys.path:
        sys.path.append("")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _OneLineWarnings()
            return _run(vars(parse(sys.argv[1:] if argv is None else argv))) or 0
    except (OSError, TrainingFailed, EnvCheckFailed, ExportFailed) as error:
        return _fail(error, 1)
    except InputError as error:
        return _fail(error, 2)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except (MemoryError, RuntimeError, ValueError) as error:  # XLA raises either of the last two
        cause = re.search(r"(out of memory|RESOURCE_EXHAUSTED).*", str(error), re.IGNORECASE)
        if not (cause or isinstance(error, MemoryError)):
            raise
        return _fail(f"out of memory ({cause[0] if cause else error}); {_LESS_MEMORY}", 1)


def _run(arguments: dict[str, Any]) -> int | None:
    from jaxwh.cli.startup import Machine, use_compilation_cache

    use_compilation_cache()
    command = arguments.pop("command")
    if "devices" in arguments:
        names = (field.name for field in dataclasses.fields(Machine))
        machine = Machine(**{name: arguments.pop(name) for name in names if name in arguments})
        if command == "reproduce":
            machine = machine.like_run(arguments["folder"], latest=False)
        elif (arguments.get("resume") or arguments.get("extend_to")) and (out := arguments["out"]):
            first = record.member_folder(out, 0) if command == "sweep" else out
            machine = machine.like_run(first, latest=True) if record.has_run(first) else machine
        arguments["devices"] = machine.start()
    # Importing this starts JAX, so it must come after the devices are set up.
    from jaxwh.runs.trust import trusting

    with trusting(arguments.pop("trust_code", False)):
        return pkgutil.resolve_name(f"jaxwh.cli.{_COMMANDS[command]}")(**arguments)


class _OneLineWarnings(set[str]):
    """Prints each warning once, without the line of code that raised it."""

    def __call__(self, message: Any, *_: Any, **__: Any) -> None:
        if str(message) not in self:
            self.add(str(message))
            print(f"jaxwh: warning: {message}", file=sys.stderr)


def _fail(cause: object, status: int) -> int:
    print(f"jaxwh: {cause}", file=sys.stderr)
    return status
