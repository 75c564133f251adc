"""A floor's static layout. All environments share it, and it is not part of the state."""

import dataclasses
import functools
import math
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.floors.lanes import Lanes, lookup
from jaxwh.envs.warehouse.floors.routes import Routes, build_routes
from jaxwh.envs.warehouse.floors.structure import Structure
from jaxwh.envs.warehouse.geometry import Body, Rect
from jaxwh.envs.warehouse.types import ROBOT_RADIUS, WarehouseParams

_STRIDE = 0.6  # m, the longest step when following a route to a waypoint
OFFSTAGE = -7000.0  # m, in x and y: beyond every map


class TrafficRoles(NamedTuple):
    """Which pedestrians and forklifts move in an episode, on a floor where some stay still."""

    walking: Array  # int32: how many of the pedestrians walk, counted from the first
    driving: Array  # likewise for the forklifts
    standing: Array  # [n, 2]: where the last pedestrians stand
    # Dead-end lanes for pedestrians who do not walk, for forklifts that are off the floor, and for
    # the last forklift if it is parked.
    standing_lane: int
    offstage_lane: int
    parking_lane: Array


@dataclasses.dataclass(frozen=True, eq=False)
class Floor:
    """The static layout of a warehouse. Positions are in metres, in the map's frame.

    Get one from `rack_hall`, or from an env's `floors`.

    Attributes:
        bounds: the rectangle that encloses the floor.
        structure: the walls and racks, which rays are cast against and bodies can touch.
        lanes: the network of lanes that the traffic follows.
    """

    bounds: Rect
    structure: Structure
    # the `Rect` in which the robot's centre starts; it is clear of the structure and the lanes
    entrance: Any
    docks: Any  # the (x, y) position of each dock, float32 [docks, 2]
    lanes: Lanes
    # the pallets' rectangles; pallets are low enough for people and drivers to see over
    pallets: tuple[Rect, ...] = ()
    # The radius of the robot's turning circle, which the routes are planned for.
    radius: float = dataclasses.field(default=ROBOT_RADIUS, kw_only=True)
    # The union of the structure and the keep-out zones, or None if there are no zones.
    barred: Any = dataclasses.field(default=None, kw_only=True)
    # Whether the routes go round the pallets. All the floors of a set must agree.
    routes_avoid_pallets: bool = dataclasses.field(default=True, kw_only=True)

    # Whether the floor comes from a map. Lanes then meet at any angle, and the robot may start on
    # one.
    mapped: ClassVar[bool] = False

    @property
    def closed_to_traffic(self) -> Structure:
        """What people must walk round, apart from the pallets. By default it is `structure`."""
        return self.structure

    def keeps_out(self, body: Body) -> Array:
        """Test a body against the keep-out zones.

        Args:
            body: a disc, a box or a convex polygon, in metres in the floor's frame.

        Returns:
            Whether it touches a zone. This may also be true where it touches the structure.
        """
        if self.barred is None:
            return jnp.zeros(jnp.shape(body.x), bool)
        return jnp.logical_or(*self.barred.touches(body))

    @functools.cached_property
    def trip_lengths(self) -> tuple[float, float]:
        """The straight-line length of the shortest trip, and a lower bound on the longest trip.

        Both are in metres. The second covers only the trips that can be sampled under any time
        limit.
        """
        x, y, half_x, half_y = self.entrance
        gaps = np.hypot(*np.maximum(abs(self.docks - (x, y)) - (half_x, half_y), 0).T)
        return gaps.min(), gaps.max()

    @property
    def most_traffic(self) -> dict[str, int]:
        """The largest `num_pedestrians` and `num_forklifts` that the floor has room for.

        A moving forklift reserves two junctions, and needs a free one to move on to.
        """
        junctions = len(self.lanes.arrival)
        forklifts = max(junctions - 3, junctions // 2)
        return {"num_pedestrians": len(self.lanes.spot_lane), "num_forklifts": forklifts}

    @property
    def forklift_lanes(self) -> Lanes:
        """The lanes that forklifts follow. In a hall of racks they are the same as `lanes`."""
        return self.lanes

    def trip(self, draw: Array, params: WarehouseParams) -> tuple[Rect, Array]:
        """Choose an episode's start and dock.

        Args:
            draw: a uniform sample from [0, 1).
            params: the env's params. On a map, the time limit and top speed bound the trip's
                length.

        Returns:
            The rectangle that the robot starts in, and the int32 index of the dock.
        """
        return self.entrance, (draw * len(self.docks)).astype(jnp.int32)

    def traffic_roles(
        self, draw: Array, params: WarehouseParams, counts: tuple[int, int]
    ) -> TrafficRoles | None:
        """Choose which of the traffic moves in an episode.

        Args:
            draw: the sample that was given to `trip`.
            params: the env's params.
            counts: the numbers of pedestrians and of forklifts.

        Returns:
            The roles, or None if all the traffic moves.
        """
        return None

    def dock(self, index: Array) -> tuple[Array, Array]:
        """Return the x and y, in metres, of the dock with this integer `index`."""
        return lookup(self.docks[:, 0], index), lookup(self.docks[:, 1], index)

    @property
    def known_pallets(self) -> tuple[Rect, ...]:
        """The pallets that the routes go round."""
        return self.pallets if self.routes_avoid_pallets else ()

    @functools.cached_property
    def routes(self) -> Routes:
        """The shortest routes to each dock, computed on first use."""
        return build_routes(
            self.structure, self.bounds, self.docks, self.known_pallets, self.radius
        )

    def guide(self, dock: Array, x: Array, y: Array) -> tuple[Array, Any]:
        """Find the direction of the shortest route to a dock.

        Args:
            dock: the dock's index.
            x: the robot's x coordinate, a scalar in metres.
            y: the robot's y coordinate, a scalar in metres.

        Returns:
            The heading to follow, in radians in the map's frame, and a safe fraction of the top
            speed.
        """
        return self.routes.bearing(dock, x, y), 1.0

    def waypoint(self, dock: Array, x: Array, y: Array, metres: float) -> tuple[Array, Array]:
        """Find a point ahead on the shortest route to a dock.

        Args:
            dock: the dock's index.
            x: the robot's x coordinate, a scalar in metres.
            y: the robot's y coordinate, a scalar in metres.
            metres: how far along the route to go. It must be a positive Python number.

        Returns:
            The x and y of that point, or of the dock if that is nearer.
        """
        routes = self.routes
        dock_x, dock_y = self.dock(dock)
        strides = math.ceil(metres / _STRIDE)
        step = metres / strides

        def stride(_: int, at: tuple[Array, Array]) -> tuple[Array, Array]:
            (x, y), (sin, cos) = at, sincos(routes.bearing(dock, *at))
            there = (dock_x - x) ** 2 + (dock_y - y) ** 2 <= step**2
            return jnp.where(there, dock_x, x + step * cos), jnp.where(
                there, dock_y, y + step * sin
            )

        return jax.lax.fori_loop(0, strides, stride, jax.lax.stop_gradient((x, y)))
