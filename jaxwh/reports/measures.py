"""The warehouse's task in its own terms, since a return can be high for the wrong reasons."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.batch.evaluate import evaluate_keeping
from jaxwh.core.environment import StepResult
from jaxwh.core.errors import InputError
from jaxwh.core.policy import Policy
from jaxwh.core.trees import select
from jaxwh.envs.warehouse.single import WarehouseLidar
from jaxwh.envs.warehouse.types import DT, PEDESTRIAN_RADIUS, ROBOT_RADIUS, Hit
from jaxwh.envs.warehouse.world import drive
from jaxwh.reports import intervals
from jaxwh.reports.intervals import Estimate
from jaxwh.wrappers.base import KeepingWrapper, Kept, unwrap_state

NEAR_MISS_GAP = 0.3  # m between the robot's body and a person's
NEAR_MISS_SPEED = 0.3  # m/s, of the robot


@dataclasses.dataclass(frozen=True, repr=False)
class Assessment:
    scores: dict[str, Any]  # as from `evaluate`
    episodes: dict[str, np.ndarray]  # each [episodes]
    has_keepout: bool = False  # whether there are such zones to run into

    def __repr__(self) -> str:
        shown = (f"{name} {value:.4g}" for name, value in self.summary.items())
        return f"<{len(self.episodes['return']):,} episodes: {', '.join(shown)}>"

    @property
    def summary(self) -> dict[str, float]:
        """The figures' values, without the collisions by kind."""
        return {k: x.value for k, x in self.figures.items() if not k.endswith("_collision_rate")}

    @property
    def figures(self) -> dict[str, Estimate]:
        """Each over all the episodes, but for `seconds_to_deliver`."""
        each = self.episodes
        delivered, shortest = each["delivered"], each["shortest_metres"]
        efficiency = shortest / np.maximum(each["metres"], shortest)
        absent = Hit.NOTHING, Hit.ROBOT, None if self.has_keepout else Hit.KEEPOUT
        kinds = [kind for kind in Hit if kind not in absent]
        by_kind = {f"{kind.name.lower()}_collision_rate": each["hit"] == kind for kind in kinds}
        rates = {
            "delivery_rate": delivered,
            "collision_rate": each["hit"] != Hit.NOTHING,
            **by_kind,
            "timeout_rate": each["timed_out"],
        }
        return {name: intervals.rate(flags) for name, flags in rates.items()} | {
            "seconds_to_deliver": intervals.mean(each["seconds"][delivered], 0),
            "spl": intervals.mean(delivered * efficiency, 0, 1),
            "near_misses": intervals.mean(each["near_misses"], 0),
            "mean_return": intervals.mean(each["return"]),
        }

    def where(self, chosen: np.ndarray) -> "Assessment":
        """Of some of the episodes. It has no `scores`."""
        return Assessment(
            {}, {name: x[chosen] for name, x in self.episodes.items()}, self.has_keepout
        )


def is_warehouse(env: Any) -> bool:
    return isinstance(getattr(env, "unwrapped", None), WarehouseLidar)


def assess(env: Any, params: Any, policy: Policy, key: Array, episodes: int = 1000) -> Assessment:
    """Play the episodes that `evaluate` would in a warehouse, and measure each."""
    if not is_warehouse(env):
        raise InputError("only a warehouse can be assessed; jaxwh.evaluate scores any env")
    if env.steps_per_action > 1:
        raise InputError(
            "paths are measured at every step, so assess env.unwrapped, with the policy from "
            "jaxwh.wrappers.unwrap_policy"
        )
    names = "measures", "delivered", "hit", "terminated"
    scores, last = evaluate_keeping(names, _Measured(env), params, policy, key, episodes)
    measures = last["measures"]
    route = _route_lengths(env.unwrapped, measures.pop("start"))
    each = {
        "return": scores["returns"],
        "seconds": scores["lengths"] * DT,
        "delivered": last["delivered"],
        "hit": last["hit"],
        "timed_out": ~last["terminated"],
        "shortest_metres": jnp.maximum(route - measures.pop("dock_radius"), 1e-6),
    }
    scores, each = jax.device_get((scores, each | measures))
    return Assessment(scores, each, env.unwrapped.keepout is not None)


class _Start(NamedTuple):
    layout: Array
    dock: Array
    x: Array
    y: Array


class _SoFar(NamedTuple):
    start: _Start
    metres: Array
    passed: Array  # near misses that are over
    passing: Array  # [pedestrians] bool: those that are going on


@dataclasses.dataclass(frozen=True)
class _Measured(KeepingWrapper):
    """Puts the episode so far in `info["measures"]`."""

    def first_kept(self) -> _SoFar:
        whole, real = jnp.int32(0), jnp.float32(0)
        nobody = jnp.zeros(self.unwrapped.num_pedestrians, bool)
        return _SoFar(_Start(whole, whole, real, real), real, whole, nobody)

    def advance(self, key: Array, state: Kept, action: Any, params: Any) -> StepResult:
        moved, reward, terminated, info = self.env.advance(key, state.env_state, action, params)
        before, bare_params = unwrap_state(self.env, state.env_state, params)
        after, _ = unwrap_state(self.env, moved, params)
        old, robot, people = state.kept, after.robot, after.pedestrians
        here = _Start(before.layout, before.dock, before.robot.x, before.robot.y)
        gap = jnp.hypot(people.x - robot.x, people.y - robot.y) - ROBOT_RADIUS - PEDESTRIAN_RADIUS
        speed, near = jnp.abs(drive.speed(robot)), gap < NEAR_MISS_GAP
        new = _SoFar(
            start=select(before.time == 0, here, old.start),
            metres=old.metres + jnp.hypot(robot.x - here.x, robot.y - here.y),
            passed=old.passed + (old.passing & ~near).sum(dtype=jnp.int32),
            passing=near & (old.passing | (speed > NEAR_MISS_SPEED)),
        )
        measures = {
            "start": new.start,
            "dock_radius": bare_params.dock_radius,
            "layout": after.layout,
            "metres": new.metres,
            # One that ends in contact is a collision instead.
            "near_misses": new.passed + (new.passing & (gap > 0)).sum(dtype=jnp.int32),
            "final_x": robot.x,
            "final_y": robot.y,
            "final_speed": speed,
        }
        return Kept(moved, new), reward, terminated, info | {"measures": measures}


@partial(jax.jit, static_argnums=0)
def _route_lengths(env: WarehouseLidar, starts: _Start) -> Array:
    return jax.vmap(lambda layout, *rest: env.floors.at(layout).routes.distance(*rest))(*starts)
