"""The options that choose a warehouse's robot, floors and traffic, and the checks on its params."""

import dataclasses
import warnings
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxwh.core import naming
from jaxwh.core.environment import Environment
from jaxwh.core.errors import InputError, check_count, check_number
from jaxwh.envs.warehouse.floors import feasibility, layouts, scenarios
from jaxwh.envs.warehouse.floors.floor import Floor
from jaxwh.envs.warehouse.floors.floor_set import HALL_TRAFFIC, FloorSet, for_radius
from jaxwh.envs.warehouse.floors.halls import FloorGenerator, generated_set
from jaxwh.envs.warehouse.rewards import RewardTerm
from jaxwh.envs.warehouse.robot_file import as_robot
from jaxwh.envs.warehouse.robots import DEFAULT_ROBOT, MAX_TURN_RATE, Robot
from jaxwh.envs.warehouse.sensors import Sensor
from jaxwh.envs.warehouse.sensors.lidar import MAX_BEAMS, Lidar
from jaxwh.envs.warehouse.types import DT, MAX_ACTION_DELAY, ROBOT_RADIUS, WarehouseParams
from jaxwh.envs.warehouse.world.chassis import Chassis

MAX_WAYPOINT = 20.0  # m
MAX_PEDESTRIANS = MAX_ROAMERS = 64
MAX_GROUP_SIZE = 8
MAX_FORKLIFTS = 7  # each starts at its own junction, and a moving one reserves two
# At this speed a step is 0.3 m long, so the traffic cannot tunnel through anything, even head-on.
MAX_SPEED = round(ROBOT_RADIUS / DT, 6)

MAP_OPTIONS = "map", "cell_size", "entrance", "docks", "keepout"

_TRAFFIC = {"num_pedestrians": MAX_PEDESTRIANS, "num_forklifts": MAX_FORKLIFTS}


@dataclasses.dataclass(frozen=True)
class WarehouseOptions(Environment):
    """The options that all warehouse environments share. A subclass adds the dynamics."""

    # the number of lidar beams, from 1 to 4,096; by default, that of the robot's lidar
    num_beams: int = None  # type: ignore[assignment]
    # the number of pedestrians, from 0 to 64; the default is 8, or on a map it depends on the area
    num_pedestrians: int = None  # type: ignore[assignment]
    # the number of forklifts, from 0 to 7; the default is 2, or on a map it depends on the area
    num_forklifts: int = None  # type: ignore[assignment]
    # the set of floors to use: train, test, fixed, scenarios, buildings or buildings-test
    layouts: str = "train"
    # a map to use in place of `layouts`: the path of a map file, a floor plan typed as text, a list
    # of those, or a folder of maps
    map: Any = None
    # the side of a map cell, in m, for a map format that has no scale; the default is 1
    cell_size: float | None = None
    # the point or points where trips start on a map, each as (x, y) in m in the map's frame
    entrance: Any = None
    # the point or points where trips end on a map, each as (x, y) in m in the map's frame
    docks: Any = None
    # the distance along the route to the point that the `goal` observation refers to, up to 20 m;
    # with 0, `goal` refers to the dock
    waypoint: float = 0.0
    # a mask of the map's keep-out zones, as the path of a map file or a floor plan typed as text
    keepout: Any = dataclasses.field(default=None, kw_only=True)
    # the robot model: a built-in robot's name, a YAML file or a `Robot`; it sets the defaults of
    # the params that describe the robot
    robot: Any = dataclasses.field(default=None, kw_only=True)
    # a `FloorGenerator`, or its module:Name, that generates the floors for `layouts`
    generator: Any = dataclasses.field(default=None, kw_only=True)
    # additional sensors: one or several `Sensor` objects, or their module:Name
    extra_sensors: Any = dataclasses.field(default=None, kw_only=True)
    # additional reward terms: one or several `RewardTerm` objects, or their module:Name
    extra_rewards: Any = dataclasses.field(default=None, kw_only=True)
    # the number of roamers, from 0 to 64; these are people, in addition to the pedestrians, who
    # cross the floor in any direction and follow no lanes
    num_roamers: int = dataclasses.field(default=0, kw_only=True)
    # whether the lidar reads the edges of keep-out zones as if they were walls
    keepout_in_scan: bool = dataclasses.field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "robot", as_robot(self.robot))
        if self.num_beams is None:
            object.__setattr__(self, "num_beams", self.robot_model.lidar.num_beams)
        check_count("num_beams", self.num_beams, 1, MAX_BEAMS)
        if isinstance(self.waypoint, bool):
            raise InputError(
                "waypoint must say how many metres along the route the goal lies, such as 1.2, "
                "or be 0 for the dock"
            )
        check_number("waypoint", self.waypoint, 0, MAX_WAYPOINT)
        if not isinstance(self.keepout_in_scan, bool):
            raise InputError(f"keepout_in_scan must be True or False, not {self.keepout_in_scan!r}")
        layouts.check_name(self.layouts)
        for name, value in (self._part_options() | self._map_options()).items():
            object.__setattr__(self, name, value)
        source = self.map or (self.generator and type(self.generator).__name__)
        source = source or (self.is_mapped and f"layouts={self.layouts}")
        for name, most in _TRAFFIC.items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, self.usual_traffic[name])
            check_count(name, count := getattr(self, name), 0, most)
            if source and count > (room := self.floors.most_traffic[name]):
                raise InputError(f"{source}: its aisles have room for {name}={room} at most")
        check_count("num_roamers", self.num_roamers, 0, MAX_ROAMERS)
        if source and self.num_roamers and not self.floors.most_traffic["num_pedestrians"]:
            raise InputError(f"{source}: its aisles have no room for people; set num_roamers=0")
        if self.layouts == "scenarios":
            if self.num_roamers:
                raise InputError("the scenarios do not support roamers; set num_roamers=0")
            cast = scenarios.MIN_PEDESTRIANS, scenarios.MIN_FORKLIFTS
            if self.num_pedestrians < cast[0] or self.num_forklifts < cast[1]:
                raise InputError(
                    f"the scenarios need at least {cast[0]} pedestrians and {cast[1]} forklift"
                )

    def _part_options(self) -> dict[str, Any]:
        generator = naming.as_object(self.generator, FloorGenerator, "generator")
        if generator is not None and self.map is not None:
            raise InputError("give a map or a generator, not both")
        return {
            "generator": generator,
            "extra_sensors": naming.as_objects(self.extra_sensors, Sensor, "sensor"),
            "extra_rewards": naming.as_objects(self.extra_rewards, RewardTerm, "reward term"),
        }

    def _map_options(self) -> dict[str, Any]:
        if self.map is None:
            for name in MAP_OPTIONS:
                if getattr(self, name) is not None:
                    raise InputError(f"{name} applies only to a map")
            return {}
        if self.layouts != "train":
            raise InputError(f"give a map or layouts={self.layouts!r}, not both")
        from jaxwh.envs.warehouse.floors.maps.options import (
            tidy_options,
        )  # Pillow is slow to import

        return tidy_options(*(getattr(self, name) for name in MAP_OPTIONS))

    @property
    def usual_traffic(self) -> dict[str, int]:
        """The default `num_pedestrians` and `num_forklifts` for these floors."""
        return self.floors.usual_traffic if self.is_mapped else HALL_TRAFFIC

    @property
    def is_mapped(self) -> bool:
        """Whether the floors are occupancy grids (maps or buildings), and not halls of racks."""
        return self.map is not None or self.layouts in layouts.BUILDINGS

    @property
    def robot_model(self) -> Robot:
        """The `Robot` that the option `robot` selects, or the default robot if it is None."""
        return self.robot or DEFAULT_ROBOT

    @property
    def chassis(self) -> Chassis:
        """The robot's footprint and the kind of action that it takes."""
        return self.robot_model.chassis

    @property
    def scanner(self) -> Lidar:
        """The robot's lidar, with this env's `num_beams`."""
        return dataclasses.replace(self.robot_model.lidar, num_beams=self.num_beams)

    @property
    def floors(self) -> FloorSet:
        """The floors that episodes are sampled from. A state is on `floors[state.layout]`."""
        radius, outline = self.chassis.radius, self.chassis.outline
        if self.generator is not None:
            return for_radius(generated_set(self.generator, self.layouts), radius)
        if not self.is_mapped:
            return for_radius(layouts.floor_set(self.layouts), radius)
        from jaxwh.envs.warehouse.floors.buildings import building_set  # SciPy is slow to import
        from jaxwh.envs.warehouse.floors.maps.floors import floor_set

        if self.map is None:
            seeds = layouts.BUILDINGS[self.layouts]
            # A disc passes no outline, so that it shares a cache entry with radius-only calls.
            return building_set(seeds, radius, outline) if outline else building_set(seeds, radius)
        return floor_set(
            *(getattr(self, name) for name in MAP_OPTIONS), radius, bool(self.agent_shape), outline
        )

    @property
    def floor(self) -> Floor:
        """The env's only floor. If there are several, it warns and returns the first."""
        if len(self.floors) > 1:
            floors = self.map or f"the {self.layouts!r} layouts"
            warnings.warn(
                f"env.floor is only the first of {floors}; use "
                "env.floors[state.layout], or layouts='fixed'",
                stacklevel=2,
            )
        return self.floors[0]

    @property
    def default_params(self) -> WarehouseParams:
        return WarehouseParams(**self.robot_model.params)

    def check_params(self, params: WarehouseParams) -> None:
        super().check_params(params)
        for name in ("top_speed", "reverse_speed"):
            check_number(name, getattr(params, name), 0, self.robot_model.max_speed)
        check_number("top_turn_rate", params.top_turn_rate, 0, MAX_TURN_RATE, above=True)
        check_number("forklift_speed", params.forklift_speed, 0, MAX_SPEED)
        check_number("pedestrian_speed", params.pedestrian_speed, 0, MAX_SPEED / 2)
        for name in ("inattentive_share", "roamer_attraction"):
            check_number(name, getattr(params, name), 0, 1)
        check_number("roamer_group_size", params.roamer_group_size, 1, MAX_GROUP_SIZE)
        check_number("lidar_noise", params.lidar_noise, 0)
        check_number("lidar_dropout", params.lidar_dropout, 0, 1)
        check_number("wheel_slip", params.wheel_slip, 0, 1)
        check_number("wheel_imbalance", params.wheel_imbalance, -0.5, 0.5)
        check_number("lidar_visible_angle", params.lidar_visible_angle, 0)
        if params.layout_weights is not None:
            _check_weights(params.layout_weights, len(self.floors))
        last = len(self.floors) - 1
        for name, low, high in (("action_delay", 0, MAX_ACTION_DELAY), ("only_layout", -1, last)):
            if not isinstance(getattr(params, name), Array | np.ndarray):
                check_count(name, getattr(params, name), low, high)
        for name in ("safe_touch_speed", "pedestrian_sight", "pause_rate", "pause_duration"):
            check_number(name, getattr(params, name), 0)
        for name in (
            "lidar_range",
            "wheel_acceleration",
            "acceleration",
            "turn_acceleration",
            "wheel_track",
            "dock_radius",
            "forklift_acceleration",
            "forklift_braking",
            "forklift_turn_rate",
        ):
            check_number(name, getattr(params, name), 0, above=True)
        for doubt in feasibility.doubts(self.floors, params, not self.agent_shape):
            warnings.warn(f"{self.map or f'layouts={self.layouts}'}: {doubt}", stacklevel=4)


def _check_weights(weights: Any, count: int) -> None:
    if isinstance(weights, jax.core.Tracer):
        return
    values = np.asarray(weights)
    if values.shape != (count,) or values.dtype.kind not in "fiu":
        raise InputError(f"layout_weights needs {count:,} numbers, one for each floor")
    if not (np.isfinite(values).all() and values.min() >= 0 and values.max() > 0):
        raise InputError("layout_weights must be finite, 0 or more, and not all 0")
