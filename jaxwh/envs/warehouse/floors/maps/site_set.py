"""Several maps as tables that all environments share, so that one program runs them all."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.envs.warehouse.floors.floor import OFFSTAGE, Floor, TrafficRoles
from jaxwh.envs.warehouse.floors.floor_set import FloorSet
from jaxwh.envs.warehouse.floors.lanes import join_lanes, lookup, parking_lanes
from jaxwh.envs.warehouse.floors.maps import atlas, trips
from jaxwh.envs.warehouse.floors.maps.grid import Grid
from jaxwh.envs.warehouse.floors.maps.obstructions import Obstructions
from jaxwh.envs.warehouse.floors.maps.plan import TracedFrame
from jaxwh.envs.warehouse.floors.maps.routing import ChosenRoutes, RouteTables, joined
from jaxwh.envs.warehouse.floors.maps.site import MappedFloor, Site
from jaxwh.envs.warehouse.geometry import Rect
from jaxwh.envs.warehouse.types import WarehouseParams

_KINDS = "num_pedestrians", "num_forklifts"
_NOT_PARKED = np.array([OFFSTAGE, OFFSTAGE, 0], np.float32)


class SiteSet(FloorSet):
    """A set of maps. An env's traffic counts apply to the busiest map.

    The other maps get fewer pedestrians and forklifts, in proportion to their default traffic. The
    unused ones wait far off the map.
    """

    def __init__(self, sites: Sequence[Site], names: Sequence[str]) -> None:
        super().__init__(sites, names)
        self._sites = tuple(sites)

    @functools.cached_property
    def most_traffic(self) -> dict[str, int]:
        return self._busiest([site.most_traffic for site in self._sites])

    @functools.cached_property
    def usual_traffic(self) -> dict[str, int]:
        return self._busiest([site.usual_traffic for site in self._sites])

    def moving(self, counts: Sequence[int]) -> np.ndarray:
        """Return int32 [2, maps]: the numbers of moving pedestrians and forklifts on each map."""
        rows = []
        for name, count in zip(_KINDS, counts, strict=True):
            usual = np.array([site.usual_traffic[name] for site in self._sites])
            share = usual / usual.max() if usual.any() else 1.0
            room = [site.most_traffic[name] for site in self._sites]
            rows.append(np.minimum(np.ceil(share * count - 1e-6), room))
        return np.array(rows, np.int32)

    def at(self, layout: Array) -> Floor:
        own = jax.tree.map(lambda column: lookup(column, layout), self._columns)
        walked, driven = (
            lanes._replace(**own[name]) for name, (lanes, _) in self._networks.items()
        )
        return _Chosen(
            bounds=own["bounds"],
            structure=atlas.Page(self._atlas.grid, own["frame"], own["cell"]),
            entrance=None,
            docks=lookup(self._docks, layout),
            lanes=walked,
            radius=self[0].radius,
            barred=self._barred and atlas.Page(self._barred, own["frame"], own["cell"]),
            floors=self,
            layout=layout,
            own=own,
            _forklift_lanes=driven,
        )

    def _busiest(self, each: list[dict[str, int]]) -> dict[str, int]:
        return {name: max(traffic[name] for traffic in each) for name in _KINDS}

    @functools.cached_property
    def _columns(self) -> dict[str, Any]:
        """A tree of the numbers that describe a map, in which each leaf is [maps]."""
        rows, first_trip = [], 0
        for site, frame, placement in zip(
            self._sites, self._atlas.frames, self._routes.placements, strict=True
        ):
            row = {"bounds": site.bounds, "frame": frame, "cell": site.structure.cell}  # type: ignore
            row["placement"] = placement._replace(frame=TracedFrame.of(placement.frame))
            rows.append(row | {"first_trip": first_trip})
            first_trip += len(site.trips.x)
        columns = jax.tree.map(lambda *x: np.array(x, f"{np.array(x).dtype.kind}4"), *rows)
        spans = {name: spans for name, (_, spans) in self._networks.items()}
        return columns | jax.tree.map(lambda column: column[: len(self)], spans)

    @functools.cached_property
    def _atlas(self) -> atlas.Atlas:
        return atlas.pack([site.structure for site in self._sites])  # type: ignore[misc]

    @functools.cached_property
    def _barred(self) -> Grid | None:
        """A second atlas, with the keep-out zones blocked. It has the same layout as the first."""
        grids: list[Any] = [site.barred or site.structure for site in self._sites]
        return atlas.pack(grids).grid if self.has_keepout else None

    @functools.cached_property
    def _routes(self) -> RouteTables:
        return RouteTables([site.routes for site in self._sites])

    @functools.cached_property
    def _docks(self) -> np.ndarray:
        """The docks, [maps, docks, 2].

        A map with fewer docks is padded with positions far off the map.
        """
        docks = np.full((len(self), max(len(x.docks) for x in self), 2), OFFSTAGE, np.float32)
        for row, site in zip(docks, self._sites, strict=True):
            row[: len(site.docks)] = site.docks
        return docks

    @functools.cached_property
    def _networks(self) -> dict[str, Any]:
        """All the maps' lanes, followed by a parking lane for each row of `_obstructions`."""
        parking = parking_lanes(self._obstructions.forklift)
        return {
            "walked": join_lanes([*(site.lanes for site in self._sites), parking]),
            "driven": join_lanes([*(site.forklift_lanes for site in self._sites), parking]),
        }

    @functools.cached_property
    def _obstructions(self) -> Obstructions:
        """All the maps' `Obstructions`, joined. Absent ones, as in row 0, are far off the map."""
        each = [site.obstructions for site in self._sites if site.obstructions is not None]
        if not each:
            return Obstructions(np.full((1, 1, 2), OFFSTAGE, np.float32), _NOT_PARKED[None], None)
        people, forklifts, of_trip = zip(*each, strict=True)
        firsts = np.cumsum([0, *map(len, people)], dtype=np.int32)
        poses = np.concatenate(forklifts)
        return Obstructions(
            np.nan_to_num(np.concatenate(people), nan=OFFSTAGE),
            np.where(np.isnan(poses), _NOT_PARKED, poses),
            joined(
                (rows + first).astype(np.int32)
                for rows, first in zip(of_trip, firsts, strict=False)
            ),
        )

    @functools.cached_property
    def _trips(self) -> trips.Trips:
        """All the maps' trips concatenated, except that `within` is [maps, whole metres]."""
        *fields, within = zip(*(site.trips for site in self._sites), strict=True)
        longest = max(map(len, within))
        padded = np.stack([np.pad(x, (0, longest - len(x)), "edge") for x in within])
        return trips.Trips(*map(joined, fields), padded)  # type: ignore[arg-type, call-arg]


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class _Chosen(MappedFloor):
    """One map of a set, with traced fields."""

    floors: SiteSet
    layout: Array
    own: dict[str, Any]  # its entry in each of the set's columns

    @property
    def routes(self) -> ChosenRoutes:
        return ChosenRoutes(self.floors._routes, self.own["placement"])

    def dock(self, index: Array) -> tuple[Array, Array]:
        x, y = (lookup(self.floors._docks[..., axis], self.layout, index) for axis in (0, 1))
        return x, y

    def trip(self, draw: Array, params: WarehouseParams) -> tuple[Rect, Array]:
        table, trip = self.floors._trips, self._trip(draw, params)
        return Rect(lookup(table.x, trip), lookup(table.y, trip), 0.0, 0.0), lookup(
            table.dock, trip
        )

    def traffic_roles(
        self, draw: Array, params: WarehouseParams, counts: tuple[int, int]
    ) -> TrafficRoles:
        people, poses, of_trip = self.floors._obstructions
        row = jnp.int32(0) if of_trip is None else lookup(of_trip, self._trip(draw, params))
        walking, driving = (lookup(column, self.layout) for column in self.floors.moving(counts))
        first_walked, first_driven = (
            len(x.x) - len(poses) for x in (self.lanes, self.forklift_lanes)
        )
        # Static obstructions use the spare traffic first, and then the last of the moving traffic.
        walking = jnp.minimum(
            walking, counts[0] - lookup((people[..., 0] > OFFSTAGE).sum(1, "i4"), row)
        )
        driving = jnp.minimum(
            driving, counts[1] - lookup((poses[:, 0] > OFFSTAGE).astype("i4"), row)
        )
        return TrafficRoles(
            walking, driving, lookup(people, row), first_walked, first_driven, first_driven + row
        )

    def _trip(self, draw: Array, params: WarehouseParams) -> Array:
        within = self.floors._trips.within
        metres = jnp.clip(trips.reach(params), 0, within.shape[1] - 1).astype(jnp.int32)
        count = lookup(within, self.layout, metres)
        return self.own["first_trip"] + (draw * count).astype(jnp.int32)
