"""A robot model: its footprint, its drive and its lidar."""

import copy
import dataclasses
import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from jaxwh.core.errors import InputError, check_float32, check_number, unknown_name
from jaxwh.core.registry import as_plain
from jaxwh.envs.warehouse.sensors import Lidar
from jaxwh.envs.warehouse.sensors.merged import MAX_LIDARS, MergedLidar
from jaxwh.envs.warehouse.types import DT, ROBOT_RADIUS, WarehouseParams
from jaxwh.envs.warehouse.world import footprints
from jaxwh.envs.warehouse.world.chassis import Chassis

MIN_RADIUS, MAX_RADIUS = 0.03, 2.0  # m
MIN_SPEED = 0.01  # m/s
MAX_TURN_RATE = 12.0  # rad/s
ACTIONS = "wheels", "cmd_vel"
_USUAL = WarehouseParams()
_TURNING = "top_turn_rate", "turn_acceleration"
_NOT_NUMBERS = "name", "footprint", "action", "lidar", "lidars", "sources"


def escaped(text: str) -> str:
    """Return `text` from a file with each character that is not printable as its Python escape."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Robot:
    """A model of a differential-drive robot. Units are metres, seconds and radians.

    Its speeds, accelerations, wheel track and lidar range become the defaults of the env's params.
    The footprint is a circle (`radius`), a rectangle (`length` and `width`) or a polygon
    (`footprint`). It must be at least 0.06 m across, and turn within a radius of 2 m.

    Args:
        name: the robot's name in reports.
        radius: the radius of a circular footprint, in metres, centred on the point that the robot
            turns about. If no footprint is given, it is 0.3.
        length: the front-to-back length of a rectangular footprint, in metres. The rectangle is
            centred on the point that the robot turns about.
        width: the side-to-side width of a rectangular footprint, in metres.
        footprint: a polygon `[[x, y], ...]` of up to 32 vertices in metres, or that list as text,
            as Nav2 writes it. The origin is the point that the robot turns about, x is ahead and y
            is to the left. A concave polygon is simulated as its convex hull.
        action: the kind of action: `wheels` for the two wheel speeds, or `cmd_vel` for a forward
            speed and a turn rate. The default is `cmd_vel` if `top_turn_rate` or
            `turn_acceleration` is given, and otherwise `wheels`.
        top_speed: the maximum forward speed, in m/s, from 0.01 to `max_speed`.
        reverse_speed: the maximum backward speed, in m/s, from 0 to `max_speed`. The default is a
            third of `top_speed`.
        acceleration: the maximum acceleration and deceleration, in m/s^2. It limits the robot's
            forward speed with `cmd_vel`, and each wheel's speed with `wheels`.
        top_turn_rate: the maximum turn rate, up to 12 rad/s, for `cmd_vel` only. The default is 3.
        turn_acceleration: the maximum angular acceleration, in rad/s^2, for `cmd_vel` only. The
            default is 12.
        wheel_track: the distance between the wheels, up to 4 m. The default is five sixths of the
            footprint's width.
        lidar: the lidar and its mount.
        lidars: up to 8 lidars whose returns are merged into one scan, given in place of `lidar`.
            The attribute `lidar` is then the merged scan, which is a full circle around the point
            that the robot turns about.

    Attributes:
        sources: for a robot that was read from a Nav2 parameter file, the key in that file from
            which each field's value came.
    """

    name: str = dataclasses.field(default="", compare=False)
    radius: float | None = None
    length: float | None = None
    width: float | None = None
    footprint: Any = None
    action: str | None = None
    top_speed: float = _USUAL.top_speed
    reverse_speed: float | None = None
    acceleration: float = _USUAL.acceleration
    top_turn_rate: float | None = None
    turn_acceleration: float | None = None
    wheel_track: float | None = None
    lidar: Lidar = dataclasses.field(default_factory=Lidar)
    lidars: Sequence[Lidar] | None = None
    sources: Mapping[str, str] = dataclasses.field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def __post_init__(self) -> None:
        for name, value in list(vars(self).items()):
            if name not in _NOT_NUMBERS and value is not None:
                check_float32(name, value)
                check_number(name, value, 0, above=name != "reverse_speed")
                object.__setattr__(self, name, float(value))
        self._settle_footprint()
        self._settle_drive()
        self._settle_lidars()

    def _settle_lidars(self) -> None:
        if not isinstance(self.lidar, Lidar):
            raise InputError(f"lidar must be a jaxwh.Lidar, not {self.lidar!r}")
        lidars = self.lidar.scanners if self.lidars is None else self.lidars
        if not isinstance(lidars, list | tuple) or not all(isinstance(x, Lidar) for x in lidars):
            raise InputError(f"lidars must be a list of jaxwh.Lidar, not {lidars!r:.60}")
        # `dataclasses.replace` passes the merged scan as `lidar`, which is not a conflict.
        if self.lidars and self.lidar != Lidar() and not isinstance(self.lidar, MergedLidar):
            raise InputError("give lidar or lidars, not both")
        if not 1 <= len(lidars) <= MAX_LIDARS:
            raise InputError(
                f"the number of lidars must be from 1 to {MAX_LIDARS}, not {len(lidars):,}"
            )
        for lidar in lidars:
            self._check_lidar(lidar)
        several = len(lidars) > 1
        object.__setattr__(self, "lidar", MergedLidar.of(lidars) if several else lidars[0])
        object.__setattr__(self, "lidars", tuple(lidars) if several else None)

    def _check_lidar(self, lidar: Lidar) -> None:
        for name, value in vars(lidar).items():
            check_float32(f"the lidar's {name}", value)
        chassis, mount = self.chassis, (lidar.x, lidar.y)
        if chassis.is_disc:
            inside = max(map(abs, mount)) <= chassis.radius
        else:
            inside = footprints.contains(chassis.outline, mount)
        if not inside:
            raise InputError(
                f"the lidar's mount at x={lidar.x:g}, y={lidar.y:g} is outside the footprint; "
                "both are in metres from the point that the robot turns about"
            )

    def _settle_footprint(self) -> None:
        sides = [x for x in (self.length, self.width) if x is not None]
        kinds = bool(sides) + (self.radius is not None) + (self.footprint is not None)
        if len(sides) == 1 or kinds > 1:
            raise InputError(
                "give either a radius, or a length and a width, or a polygon as "
                "footprint: [[x, y], ...]"
            )
        if not kinds:
            self._default(radius=ROBOT_RADIUS)
        if self.footprint is not None:
            object.__setattr__(self, "footprint", footprints.as_points(self.footprint))
        chassis = self.chassis
        across = footprints.least_width(chassis.vertices) if chassis.vertices else math.inf
        if chassis.radius > MAX_RADIUS or min(*chassis.halves, across / 2) < MIN_RADIUS:
            raise InputError(
                f"a footprint must be at least {2 * MIN_RADIUS:g} m across, and turn within a "
                f"radius of {MAX_RADIUS:g} m; is this one in metres?"
            )

    def _settle_drive(self) -> None:
        turning = [name for name in _TURNING if getattr(self, name) is not None]
        self._default(action=ACTIONS[1] if turning else ACTIONS[0])
        if self.action not in ACTIONS:
            raise unknown_name("action", str(self.action), ACTIONS)
        if self.action == "wheels" and turning:
            raise InputError(f"{turning[0]} applies only to the action cmd_vel")
        self._default(reverse_speed=round(self.top_speed / 3, 6))
        self._default(wheel_track=round(self.chassis.halves[-1] * 5 / 3, 6))
        if self.action == "cmd_vel":
            self._default(**{name: getattr(_USUAL, name) for name in _TURNING})
            check_number("top_turn_rate, in rad/s,", self.top_turn_rate, 0, MAX_TURN_RATE)
        check_number("top_speed, in m/s,", self.top_speed, MIN_SPEED, self.max_speed)
        check_number("reverse_speed, in m/s,", self.reverse_speed, 0, self.max_speed)
        check_number("wheel_track, in metres,", self.wheel_track, 0, 2 * MAX_RADIUS)

    def _default(self, **values: Any) -> None:
        for name, value in values.items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, value)

    def __str__(self) -> str:
        return self.name or f"custom-{self.sha256[:6]}"

    def with_sources(self, sources: Mapping[str, str]) -> "Robot":
        """Return a copy that records `sources`, the origin of each field's value, by its name."""
        robot = copy.copy(self)
        object.__setattr__(robot, "sources", dict(sources))
        return robot

    @property
    def chassis(self) -> Chassis:
        """The footprint and the kind of action, which are all that the motion model needs."""
        if self.footprint:
            return Chassis.around(self.footprint, self.action == "cmd_vel")
        sides: Any = self.length, self.width
        halves = (self.radius,) if self.radius else (sides[0] / 2, sides[1] / 2)
        return Chassis(halves, self.action == "cmd_vel")

    @property
    def max_speed(self) -> float:
        """The upper limit on `top_speed` and `reverse_speed`, in m/s.

        At this speed, one step covers half the robot's length or 0.3 m, whichever is less, so the
        robot cannot pass through an obstacle between steps.
        """
        return round(min(self.chassis.halves[0], ROBOT_RADIUS) / DT, 6)

    @property
    def params(self) -> dict[str, Any]:
        """The defaults that this robot gives to the env's params, by name.

        A robot that is slower than the default one gets a longer time limit.
        """
        steps = _USUAL.max_steps_in_episode * max(_USUAL.top_speed / self.top_speed, 1)
        params = {
            name: getattr(self, name) for name in ("top_speed", "reverse_speed", "wheel_track")
        }
        if self.action == "cmd_vel":
            params |= {name: getattr(self, name) for name in ("acceleration", *_TURNING)}
        else:
            params["wheel_acceleration"] = self.acceleration
        limit = 100 * math.ceil(round(steps / 100, 6))
        return params | {"lidar_range": float(self.lidar.max_range), "max_steps_in_episode": limit}

    @property
    def text(self) -> str:
        """The robot as the text of a YAML robot file, with each of `sources` as a comment."""
        fields = {name: x for name, x in dataclasses.asdict(self).items() if x is not None}
        sources, parts = fields.pop("sources"), []
        lidars = [{k: as_plain(x) for k, x in vars(each).items()} for each in self.lidar.scanners]
        del fields["lidar"]
        fields |= {"lidars": lidars} if self.lidars else {"lidar": lidars[0]}
        if self.footprint:
            fields["footprint"] = str([list(point) for point in self.footprint])
        for name, value in fields.items():
            part = yaml.safe_dump({name: value}, sort_keys=False, width=math.inf)
            comment = f"  # {escaped(sources[name])}" if name in sources else ""
            parts.append(part.replace("\n", f"{comment}\n", 1))
        return "".join(parts)

    @property
    def files(self) -> dict[str, bytes]:
        """The files that a run folder stores for this robot: `text`, as `robot.yaml`."""
        return {"robot.yaml": self.text.encode()}

    @property
    def sha256(self) -> str:
        """A digest of the robot's values. Run folders record it, so its formula must not change."""
        names: tuple[str, ...]
        names = "radius", "length", "width", "top_speed", "reverse_speed", "acceleration"
        own = [getattr(self, name) or 0 for name in (*names, *_TURNING, "wheel_track")]
        names = "num_beams", "fov", "x", "y", "yaw", "min_range", "max_range", "rays_per_beam"
        numbers = map(float, own + [getattr(x, k) for x in self.lidar.scanners for k in names])
        figures = [self.action, *numbers, *(self.footprint or ())]
        return hashlib.sha256(repr(figures).encode()).hexdigest()


DEFAULT_ROBOT = Robot(name="default")
# docs/robots.md gives the source of each value.
NAMED = {
    "default": DEFAULT_ROBOT,
    "turtlebot4": Robot(
        name="turtlebot4",
        radius=0.171,
        top_speed=0.31,
        reverse_speed=0.1,
        acceleration=0.9,
        top_turn_rate=1.9,
        turn_acceleration=7.725,
        wheel_track=0.233,
        lidar=Lidar(x=-0.04, yaw=math.pi / 2, min_range=0.164, max_range=12.0, rays_per_beam=4),
    ),
    "jackal": Robot(
        name="jackal",
        length=0.508,
        width=0.43,
        top_speed=2.0,
        reverse_speed=0.5,
        acceleration=20.0,
        top_turn_rate=4.0,
        turn_acceleration=25.0,
        wheel_track=0.37559,
        lidar=Lidar(fov=1.5 * math.pi, x=0.12, min_range=0.1, max_range=10.0, rays_per_beam=4),
    ),
}
