"""A sensor, and the scene that it reads."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxwh.core.fusion import compute_once
from jaxwh.core.spaces import Space
from jaxwh.envs.warehouse.floors.floor import Floor
from jaxwh.envs.warehouse.geometry import Body, Ray, cast_all, greater, lesser
from jaxwh.envs.warehouse.types import Forklifts, Pedestrians, RobotState
from jaxwh.envs.warehouse.world.bodies import boxes, discs, each


class Scene(NamedTuple):
    """One robot's surroundings, as its sensors and reward terms receive them.

    Positions are in metres, in the map's frame.

    Attributes:
        floor: the episode's floor.
        pedestrians: the pedestrians' states, with each field [pedestrians].
        forklifts: the forklifts' states, with each field [forklifts].
        dock: the int32 index of this robot's dock, which is at `floor.dock(dock)`.
        last_action: the robot's latest action, [2].
        robots: in a fleet, the other robots' footprints, with arrays [robots - 1]. Otherwise None.
        sees_keepout: whether `cast` treats the floor's keep-out zones as walls.
    """

    floor: Floor
    pedestrians: Pedestrians
    forklifts: Forklifts
    dock: Array  # [] int32
    last_action: Array  # [2]
    robots: Body | None = None  # in a fleet, the others' footprints; their arrays are [robots - 1]
    sees_keepout: bool = False  # not traced

    def cast(self, ray: Ray, limit: Any) -> Array:
        """Cast rays against the structure, the pallets, the traffic and the other robots.

        Args:
            ray: rays with unit directions, in the map's frame. Its fields broadcast to [...].
            limit: the maximum range, in metres.

        Returns:
            The distance to the first hit on each ray, [...] in metres, at most `limit`.
        """
        # Compute the per-object values once, or XLA would recompute them for every ray.
        people, trucks = compute_once((discs(self.pedestrians), boxes(self.forklifts)))
        # `barred` includes the structure, so the zones need no second cast.
        fixed = (self.sees_keepout and self.floor.barred) or self.floor.structure
        nearest = lesser(fixed.cast(ray, limit), jnp.float32(limit))
        nearest = cast_all([*self.floor.pallets, *each(people), *each(trucks)], ray, nearest)
        if self.robots is not None:
            nearest = cast_all(each(compute_once(self.robots)), ray, nearest)
        return greater(nearest, 0.0)


@dataclasses.dataclass(frozen=True)
class Sensor:
    """The base class of sensors, which add entries to the observation.

    A subclass is a frozen dataclass that implements `spaces` and `read`.
    """

    def spaces(self, params: Any) -> dict[str, Space]:
        """Return the space of each of the sensor's entries under `params`, by its key."""
        raise NotImplementedError

    def read(self, key: Any, robot: RobotState, scene: Scene, params: Any) -> dict[str, Array]:
        """Compute the sensor's entries of one robot's observation.

        Args:
            key: a random key for noise. A built-in sensor also accepts None, and then adds none.
            robot: the robot's state.
            scene: its surroundings.
            params: the env's params.

        Returns:
            An array for each key of `spaces`, in the shape of that space.
        """
        raise NotImplementedError
