"""Read a robot's footprint and limits from a Nav2 parameter file."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxwh.core.errors import InputError
from jaxwh.core.yaml_text import SWITCHES
from jaxwh.envs.warehouse.robot_file.ros_parameters import Entry, Parameters, by_namespace
from jaxwh.envs.warehouse.robots import Robot, escaped
from jaxwh.envs.warehouse.world.footprints import as_points

NOT_GIVEN = "wheel_track", "lidar"  # the fields of a robot that no Nav2 file describes
_COSTMAPS = "local_costmap", "global_costmap"
_SERVER, _SMOOTHER = "controller_server", "velocity_smoother"

# For each kind of controller and each field of `Robot`, the keys that limit the field, with the
# controller's defaults. A key whose default is None applies only if the file gives it.
_CONTROLLERS: dict[str, dict[str, dict[str, float | None]]] = {
    "mppi": {
        "top_speed": {"vx_max": 0.5},
        "reverse_speed": {"vx_min": -0.35},
        "top_turn_rate": {"wz_max": 1.9},
        "acceleration": {"ax_max": 3.0, "ax_min": -3.0},
        "turn_acceleration": {"az_max": 3.5},
    },
    "dwb": {
        "top_speed": {"max_vel_x": 0.0, "max_speed_xy": None},
        "reverse_speed": {"min_vel_x": 0.0},
        "top_turn_rate": {"max_vel_theta": 0.0},
        "acceleration": {"acc_lim_x": 0.0, "decel_lim_x": 0.0},
        "turn_acceleration": {"acc_lim_theta": 0.0, "decel_lim_theta": 0.0},
    },
    "purepursuit": {
        "top_speed": {"desired_linear_vel": 0.5, "max_linear_vel": None},
        "reverse_speed": {"min_linear_vel": None},
        "top_turn_rate": {
            "rotate_to_heading_angular_vel": 1.8,
            "max_angular_vel": None,
            "min_angular_vel": None,
        },
        "acceleration": {"max_linear_accel": None, "max_linear_decel": None},
        "turn_acceleration": {"max_angular_accel": 3.2, "max_angular_decel": None},
    },
    "graceful": {"top_speed": {"v_linear_max": 0.5}, "top_turn_rate": {"v_angular_max": 1.0}},
    "teblocal": {
        "top_speed": {"max_vel_x": 0.4},
        "reverse_speed": {"max_vel_x_backwards": 0.2},
        "top_turn_rate": {"max_vel_theta": 0.3},
        "acceleration": {"acc_lim_x": 0.5},
        "turn_acceleration": {"acc_lim_theta": 0.5},
    },
}
_RENAMED = {"desired_linear_vel": "max_linear_vel"}
# These controllers reverse, at their top speed, only if every listed switch is changed from the
# default given here.
_REVERSING = {
    "purepursuit": {"allow_reversing": False},
    "graceful": {"allow_backward": False, "initial_rotation": True},
}
_NOT_SIMULATED = "only a robot that can turn on the spot is simulated"
# For each of the smoother's lists, the fields of `Robot` that its first and last entries limit,
# with Nav2's defaults for those entries.
_SMOOTHER_LISTS = {
    "max_velocity": {"top_speed": 0.5, "top_turn_rate": 2.5},
    "min_velocity": {"reverse_speed": 0.5, "top_turn_rate": 2.5},
    "max_accel": {"acceleration": 2.5, "turn_acceleration": 3.2},
    "max_decel": {"acceleration": 2.5, "turn_acceleration": 3.2},
}
# The values for fields that no key limits: the tighter of MPPI's and the smoother's defaults.
_DEFAULTS = {
    "reverse_speed": 0.35,
    "top_turn_rate": 1.9,
    "acceleration": 2.5,
    "turn_acceleration": 3.2,
}


class _Figure(NamedTuple):
    name: str  # an argument of `Robot`
    value: Any
    source: str


def nav2_robot(found: list[Entry], name: str) -> Robot:
    """Make the robot that a Nav2 parameter file describes.

    Args:
        found: the file's parameters.
        name: the robot's name.

    Returns:
        A robot that takes `cmd_vel` and has the default lidar. Its `sources` name the key that each
        value came from. If several keys limit the same value, the tightest limit is used.
    """
    spaces = by_namespace(found, (*_COSTMAPS, _SERVER, _SMOOTHER))
    robots = {space: _robot(nodes, name) for space, nodes in spaces.items()}
    if len(set(robots.values())) > 1:
        raise InputError(
            f"it describes different robots in the namespaces {escaped(', '.join(robots)):.200}; "
            "copy one of them into a file of its own"
        )
    return next(iter(robots.values()))


def _robot(nodes: dict[str, Parameters], name: str) -> Robot:
    figures = [_footprint(nodes)]
    limits = [*_controller_limits(nodes[_SERVER]), *_smoother_limits(nodes[_SMOOTHER])]
    for figure in ("top_speed", *_DEFAULTS):
        if given := [limit for limit in limits if limit.name == figure]:
            figures.append(tightest := min(given, key=lambda limit: limit.value))
            if not tightest.value and figure != "reverse_speed":
                raise InputError(f"{tightest.source} is 0, but {figure} must be positive")
        elif figure in _DEFAULTS:
            figures.append(_Figure(figure, _DEFAULTS[figure], "not in the file; Nav2's default"))
        else:
            raise InputError(
                f"it has no top speed; give max_velocity for the {_SMOOTHER}, or the limits of "
                f"MPPI, DWB, Regulated Pure Pursuit, Graceful or TEB for the {_SERVER}"
            )
    robot = Robot(name=name, **{figure.name: figure.value for figure in figures})
    unknown = dict.fromkeys(NOT_GIVEN, "not in a Nav2 file; jaxwh's default")
    return robot.with_sources({figure.name: figure.source for figure in figures} | unknown)


def _footprint(nodes: dict[str, Parameters]) -> _Figure:
    for node in _COSTMAPS:
        given, padding, padded = nodes[node], 0.0, ""
        if "footprint_padding" in given:
            padding = _number(given["footprint_padding"], f"{node}.footprint_padding")
            padded = f", with a footprint_padding of {padding:g}"
        if padding < 0:
            raise InputError(f"{node}.footprint_padding must be at least 0, not {padding:g}")
        polygon = given.get("footprint")
        if polygon and not (isinstance(polygon, str) and re.fullmatch(r"[\[\]\s]*", polygon)):
            try:
                points = np.array(as_points(polygon))
            except InputError as error:
                raise InputError(f"{node}: {error}") from None
            points = np.round(points + padding * np.sign(points), 9)  # as Nav2 pads it
            return _Figure("footprint", points, f"{node}.footprint{padded}")
        if "robot_radius" in given:
            radius = _number(given["robot_radius"], source := f"{node}.robot_radius")
            return _Figure("radius", round(radius + padding, 9), source + padded)
    raise InputError(
        "it is a ROS parameter file with no footprint; give footprint or robot_radius for the "
        "local_costmap or the global_costmap"
    )


def _controller_limits(server: Parameters) -> list[_Figure]:
    """The limits of the controller `FollowPath`, or else of the first that is listed."""
    listed = server.get("controller_plugins") or ["FollowPath"]
    if not isinstance(listed, list) or not all(isinstance(each, str) for each in listed):
        raise InputError(f"{_SERVER}.controller_plugins must be a list of names")
    prefix = "FollowPath" if "FollowPath" in listed else listed[0]
    # A rotation shim names the controller that it wraps. Since ROS 2 Lyrical, that controller's
    # keys are nested under `primary_controller`.
    if f"{prefix}.primary_controller.plugin" in server:
        prefix += ".primary_controller"
    own = {k[len(prefix) + 1 :]: x for k, x in server.items() if k.startswith(f"{prefix}.")}
    plugin = _word(own.get("primary_controller", own.get("plugin")))
    prefix, model = f"{_SERVER}.{escaped(prefix)}", _word(own.get("motion_model"))
    if "ackermann" in (_word(own.get(f"{model}.plugin")) or model).lower():
        raise InputError(f"{prefix}.motion_model is Ackermann steering, and {_NOT_SIMULATED}")
    # The keys of another controller may be left over in the file, where they have no effect.
    kind = next((kind for kind in _CONTROLLERS if kind in plugin.lower()), None)
    if kind in ("teblocal", None):
        source = f"{prefix}.min_turning_radius"
        if _number(own.get("min_turning_radius", "0"), source) > 0:
            raise InputError(f"{source} is above 0, and {_NOT_SIMULATED}")
    if kind is None:
        return [x for each in _CONTROLLERS for x in _given_limits(each, own, prefix)]
    limits = [*_given_limits(kind, own, prefix), *_default_limits(kind, own, prefix)]
    if kind in _REVERSING:
        for key, default in _REVERSING[kind].items():
            if SWITCHES.get(_word(own.get(key)).lower(), default) == default:
                source = f"{prefix}.{key} is {'on' if default else 'off'}"
                return [*limits, _Figure("reverse_speed", 0.0, source)]
        limits += [x._replace(name="reverse_speed") for x in limits if x.name == "top_speed"]
    return limits


def _given_limits(kind: str, own: Parameters, prefix: str) -> Iterator[_Figure]:
    for figure, keys in _CONTROLLERS[kind].items():
        for key in filter(own.__contains__, keys):
            value = _number(own[key], source := f"{prefix}.{key}")
            if key == "max_vel_x_backwards":  # this is a speed; other keys give a minimum velocity
                value = -value
            if key != "max_speed_xy" or value > 0:
                yield _limit(figure, value, source)


def _default_limits(kind: str, own: Parameters, prefix: str) -> Iterator[_Figure]:
    for figure, keys in _CONTROLLERS[kind].items():
        for key, default in keys.items():
            if default is not None and not own.keys() & {key, _RENAMED.get(key)}:
                yield _Figure(figure, abs(default), f"the default for {prefix}.{key}")


def _smoother_limits(smoother: Parameters) -> Iterator[_Figure]:
    if not smoother.keys() & _SMOOTHER_LISTS.keys():
        return
    for key, defaults in _SMOOTHER_LISTS.items():
        source = f"{_SMOOTHER}.{key}"
        if (values := smoother.get(key)) is None:
            yield from (_Figure(*x, f"Nav2's default for {source}") for x in defaults.items())
            continue
        if not isinstance(values, list) or len(values) not in (3, 6):
            raise InputError(f"{source} must be a list of three numbers, for x, y and yaw")
        for figure, index in zip(defaults, (0, len(values) - 1), strict=True):
            entry = f"{source}[{index}]"
            yield _limit(figure, _number(values[index], entry), entry)


def _limit(figure: str, value: float, source: str) -> _Figure:
    """Use a limit's magnitude, except that a positive minimum velocity forbids reversing."""
    return _Figure(figure, abs(min(value, 0) if figure == "reverse_speed" else value), source)


def _number(value: Any, source: str) -> float:
    try:
        number = float(_word(value))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        given = f", not {value!r:.40}" if _word(value) else ""
        raise InputError(f"{source} must be a finite number{given}")
    return number


def _word(value: Any) -> str:
    return value if isinstance(value, str) else ""
