"""Options for compiling, logging and saving a run. They affect learning only through rounding."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jaxwh.core.errors import InputError, check_count, check_number
from jaxwh.runs.loggers import import_logger


@dataclasses.dataclass(frozen=True)
class RunOptions:
    """The options of `jaxwh.train` and `jaxwh.sweep` that are not settings of the run."""

    resume: bool = False
    checkpoint_every: float = 60.0  # seconds
    eval_every: int = 0  # updates; 0 is never
    tensorboard: bool = False
    csv: bool = False
    wandb: str | None = None  # the project, or ENTITY/PROJECT
    deterministic: bool = True  # whether a GPU must give the same bits on every run
    # If either of the next two is None, a resumed run keeps its earlier value.
    eval_every_steps: int | None = None  # simulator steps; 0 is never
    eval_set: Mapping[str, Any] | None = None  # the env's held-out options and params

    def __post_init__(self) -> None:
        check_number("checkpoint_every", self.checkpoint_every, 0)
        check_count("eval_every", self.eval_every, 0)
        if self.eval_every_steps is not None:
            check_count("eval_every_steps", self.eval_every_steps, 0, 2**62)
        if not isinstance(self.eval_set, Mapping | None):
            raise InputError(f"eval_set is a mapping of settings to values, not {self.eval_set!r}")
        if self.tensorboard:
            import_logger("tensorboardX", "tensorboard")
        if self.wandb is not None:
            if not isinstance(self.wandb, str) or not self.wandb.strip():
                raise InputError(f"wandb is the name of a project, not {self.wandb!r}")
            import_logger("wandb", "wandb")
