"""Refuse a robot that is unlike any that the navigator was trained on."""

import math
import os
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.perception.model import RobotModel
from jaxwh.envs.warehouse.sensors.scans import off_axis
from jaxwh.navigation import sampling
from jaxwh.navigation.any_robot import Fitting

_WIDEST_SECTOR, _VIEW_SLACK = math.radians(16), math.radians(8)
_ROUNDING = 1e-3
_PROPORTIONS = 0.7, 2.6  # length / width; wider than training's 0.9 to 1.9, to admit common robots
_ROBOT_SETTINGS = "robot", "num_beams", "lidar_", "wheel_", "top_", "acceleration", "turn_"


def check_trained_range(
    name: str, trained: tuple[Any, Any], now: tuple[Any, Any], settings: Mapping[str, Any]
) -> None:
    """Raise `InputError` if a robot is outside the trained range, unless it is the run's own.

    Args:
        name: the run's name, as given on the command line.
        trained: the run's own env and params.
        now: the env and params that it is to drive in.
        settings: the settings that the user changed, for the command that the error suggests.
    """
    if faults := [x for x in _faults(*now) if x not in _faults(*trained)]:
        words = ["jaxwh", "train", "WarehouseLidar-v0", "--init-from", name, "--set"]
        for key, value in settings.items():
            if key.startswith(_ROBOT_SETTINGS):
                is_text = isinstance(value, str | int | float | os.PathLike)
                words.append(f"{key}={value if is_text else 'robot.yaml'}")
        words += [] if name.startswith("pretrained:") else ["aids.random_robots=false"]
        raise InputError(
            f"this robot is outside the range that {name} was trained on: {'; '.join(faults)}. To "
            f"fine-tune for it, run: {shlex.join(words)}"
        )


def _faults(env: Any, params: Any) -> Iterator[str]:
    chassis, lidar = (fitting := Fitting.of(env)).chassis, fitting.lidar
    model = RobotModel.of(chassis, lidar, params)
    length = model.front + model.back
    offset = abs(model.front - model.back) / 2
    for label, value, (low, high), unit in (
        ("length", length, sampling.LENGTHS, "m"),
        ("width", 2 * model.half_width, sampling.WIDTHS, "m"),
        ("length", length / (2 * model.half_width), _PROPORTIONS, "times its width"),
        ("axle's distance from its middle", offset, (0, sampling.MOST_OFFSET * length), "m"),
        ("top speed", model.top_speed, (sampling.LEAST_SPEED, math.inf), "m/s"),
        ("top turn rate", model.top_turn_rate, (sampling.LEAST_TURN_RATE, math.inf), "rad/s"),
        ("acceleration", model.acceleration, (sampling.LEAST_ACCELERATION, math.inf), "m/s^2"),
        (
            "turn acceleration",
            model.turn_acceleration,
            (sampling.LEAST_TURN_ACCELERATION, math.inf),
            "rad/s^2",
        ),
        ("lidar's range", model.lidar_range, (sampling.LEAST_RANGE, math.inf), "m"),
    ):
        if not low - _ROUNDING <= value <= high + _ROUNDING:
            bound = f"at least {low:.3g}" if value < low else f"at most {high:.3g}"
            yield f"its {label} is {value:.3g} {unit}, and must be {bound}"

    half = sampling.LEAST_VIEW / 2 - _VIEW_SLACK
    ahead = np.linspace(-half, half, 64)
    in_view = (2 * off_axis(ahead - lidar.yaw) <= lidar.fov) & lidar.covers(ahead, 1.0)
    if not in_view.all() or params.lidar_visible_angle < 2 * half or lidar.sector > _WIDEST_SECTOR:
        yield (
            f"its scan must cover the {math.degrees(sampling.LEAST_VIEW):.0f} degrees ahead, with "
            f"beams at most {math.degrees(_WIDEST_SECTOR):.0f} degrees apart"
        )
