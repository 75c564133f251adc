"""How the warehouse's settings depend on each other, for run folders and commands."""

import math
import os
import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from jaxwh.core.setting_rules import SettingRules
from jaxwh.envs.warehouse.floors import layouts
from jaxwh.envs.warehouse.floors.halls import FloorGenerator
from jaxwh.envs.warehouse.options import MAP_OPTIONS
from jaxwh.envs.warehouse.rewards import RewardTerm
from jaxwh.envs.warehouse.robots import DEFAULT_ROBOT
from jaxwh.envs.warehouse.sensors import Sensor
from jaxwh.envs.warehouse.sensors.scans import Resampling, visible_angles

_CMD_VEL_PARAMS = "acceleration", "top_turn_rate", "turn_acceleration"


class WarehouseRules(SettingRules):
    """The rules of the lidar warehouse and the fleet."""

    files = {"map": "map", "keepout": "map/keepout", "robot": "robot"}  # noqa: RUF012
    parts = {  # noqa: RUF012
        "generator": FloorGenerator,
        "extra_sensors": Sensor,
        "extra_rewards": RewardTerm,
    }
    determines = {  # noqa: RUF012
        "robot": ("num_beams", *DEFAULT_ROBOT.params, *_CMD_VEL_PARAMS),
        "map": ("num_pedestrians", "num_forklifts"),
    }
    local_params: ClassVar[tuple[str, ...]] = "only_layout", "layout_weights"
    policy_options = ("waypoint",)

    @classmethod
    def referenced_files(cls, option: str, path: str) -> list[Any]:
        if option == "robot":
            return [os.path.expanduser(path)]
        from jaxwh.envs.warehouse.floors.maps.reading import referenced_files  # imports Pillow

        return referenced_files(path)

    def implied_options(self) -> dict[str, Any]:
        return {"num_beams": self.env.robot_model.lidar.num_beams} | self.env.usual_traffic

    def unused(self) -> dict[str, str]:
        unused = dict.fromkeys(_CMD_VEL_PARAMS, "the robot takes wheel speeds, and not cmd_vel")
        if self.env.chassis.takes_cmd_vel:
            unused = {"wheel_acceleration": "the robot takes cmd_vel"}
        people = "num_roamers" if self.env.num_roamers else "num_pedestrians"
        for count, prefixes in (
            (people, ("pedestrian_", "pause_", "inattentive_")),
            ("num_roamers", ("roamer_",)),
            ("num_forklifts", ("forklift_",)),
        ):
            names = [name for name in vars(self.env.default_params) if name.startswith(prefixes)]
            unused |= dict.fromkeys(() if getattr(self.env, count) else names, f"{count} is 0")
        return unused

    def completed(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """A new copy of a map that came from a folder keeps that map's keep-out mask."""
        if changes.get("map") is None or self.env.map is None or "keepout" in changes:
            return dict(changes)
        from jaxwh.envs.warehouse.floors.maps.plan_set import inherit_masks  # imports Pillow

        return {**changes, "map": inherit_masks(changes["map"], self.env.map)}

    def still_applying(
        self, settings: Mapping[str, Any], changes: Mapping[str, Any]
    ) -> dict[str, Any]:
        """A new map, generator or set of layouts drops the settings that describe the old floor."""
        if changes.get("work"):  # the work file's stations replace the docks
            settings = {name: x for name, x in settings.items() if name != "docks"}
        if not {"map", "layouts", "generator"} & changes.keys():
            return dict(settings)
        if changes.get("map") is not None:
            if self._is_own_map(changes["map"]):
                return dict(settings)
            if left := [k for k in MAP_OPTIONS if settings.get(k) is not None and k not in changes]:
                warnings.warn(
                    f"{changes['map']} is not the run's own map, so it does not get the run's "
                    f"{' or '.join(left)}; set any that it needs",
                    stacklevel=4,
                )
        elif (
            self.env.map is None
            and "generator" not in changes
            and changes.get("layouts", self.env.layouts) == self.env.layouts
        ):
            return dict(settings)
        replaced = *MAP_OPTIONS, "layouts", *self.local_params
        kept = {name: x for name, x in settings.items() if name not in replaced}
        if changes.get("map") is not None or changes.get("layouts") not in (None, *layouts.SEEDS):
            kept |= {"generator": None, "layouts": "train"}  # override a subclass's defaults
        return kept

    def _is_own_map(self, source: Any) -> bool:
        """Whether `source` is this env's map, or a version that its keep-out zones still fit."""
        from jaxwh.envs.warehouse.floors.maps import matching, plan, plan_set  # slow to import

        old, new = self.env.map, plan_set.read_plans(source)
        if isinstance(old, plan.Plan) and isinstance(new, plan.Plan) and self.env.keepout:
            return matching.same_building(old, new, self.env.cell_size)
        return plan_set.same_floor_plan(old, new)

    def observation_meaning(self, params: Any) -> dict[str, Any]:
        lidar = self.env.scanner
        return {
            "waypoint": self.env.waypoint,
            "extra_sensors": self.env.extra_sensors,
            "the lidar's fov": round(lidar.visible_angle, 3),
            "the lidar's mount": tuple(round(x, 3) for x in (lidar.x, lidar.y, lidar.yaw)),
            "lidar_range": params.lidar_range,
        }

    def action_meaning(self) -> str:
        return "cmd_vel" if self.env.chassis.takes_cmd_vel else "wheel speeds"

    def observation_adapter(self, trained_on: Any, params: Any, ranges: Mapping[str, Any]) -> Any:
        """Resample this lidar's scan for a policy that was trained with `lidar_visible_angle`."""
        visible, known = visible_angles(params, ranges), trained_on.scanner
        actual = self.env.scanner
        same = np.array_equal(known.angles, actual.angles)
        if visible[0] == math.tau or (same and known.visible_angle == actual.visible_angle):
            return None
        return Resampling(actual, known, float(params.lidar_range), visible)


class CameraRules(WarehouseRules):
    """The rules of the warehouse with a camera, in which each sensor can be switched off."""

    def unused(self) -> dict[str, str]:
        env, unused = self.env, super().unused()
        for on, sensor, names in (
            (
                env.lidar,
                "lidar is",
                "num_beams lidar_range lidar_noise lidar_dropout lidar_visible_angle",
            ),
            (env.camera, "camera is", "camera_noise lighting"),
            (env.depth, "depth is", "depth_range"),
            (
                env.camera or env.depth,
                "camera and depth are",
                "camera_height camera_width camera_fov",
            ),
        ):
            unused |= dict.fromkeys(() if on else names.split(), f"{sensor} off")
        return unused

    def observation_meaning(self, params: Any) -> dict[str, Any]:
        own = {"camera_fov": self.env.camera_fov, "depth_range": params.depth_range}
        meaning, unused = super().observation_meaning(params) | own, self.unused()
        return {name: x for name, x in meaning.items() if name not in unused}
