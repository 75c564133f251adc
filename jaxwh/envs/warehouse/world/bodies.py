"""The shapes of the robots and the traffic, and the sampling of distinct start positions."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.geometry import Body, Disc, OrientedBox
from jaxwh.envs.warehouse.geometry import as_column as as_column
from jaxwh.envs.warehouse.types import (
    FORKLIFT_HALF_LENGTH,
    FORKLIFT_HALF_WIDTH,
    PEDESTRIAN_RADIUS,
    Forklifts,
    Pedestrians,
    RobotState,
)

T = TypeVar("T")
Shape = TypeVar("Shape", bound=Body)


def discs(pedestrians: Pedestrians) -> Disc:
    """Return the pedestrians' outlines."""
    return Disc(pedestrians.x, pedestrians.y, PEDESTRIAN_RADIUS)


def boxes(forklifts: Forklifts) -> OrientedBox:
    """Return the forklifts' outlines."""
    sin, cos = sincos(forklifts.heading)
    return OrientedBox(
        forklifts.x, forklifts.y, cos, sin, FORKLIFT_HALF_LENGTH, FORKLIFT_HALF_WIDTH
    )


def each(shapes: Shape) -> Iterator[Shape]:
    """Yield the shapes one at a time. A shape with scalar fields is yielded as it is."""
    if not jnp.ndim(shapes.x):
        yield shapes
        return
    for index in range(len(shapes.x)):
        yield jax.tree.map(lambda field, i=index: field[i] if jnp.ndim(field) else field, shapes)


def for_each_robot(function: Callable[..., T], robots: RobotState, *more: Any) -> T:
    """Map `function(robot, *more)` over a fleet's robots, or call it once for a single robot."""
    return (jax.vmap(function) if jnp.ndim(robots.x) else function)(robots, *more)


def scatter(shift: Array, draws: Array, first: Any, places: Any, turns: Any = None) -> Array:
    """Map the uniform samples `draws` to distinct indices among `places`, starting at `first`.

    This is stratified sampling: each agent gets its own stretch of the list, and the stretches
    rotate by `shift`. Every place is equally likely, and no sample is rejected. If only some agents
    take part, `turns` holds each one's number among them, and their count.
    """
    agent, count = turns or (np.arange(len(draws), dtype=np.int32), np.int32(max(len(draws), 1)))
    start, end = (jax.lax.div(edge * places, count) for edge in (agent, agent + 1))
    within = (draws * (end - start).astype(jnp.float32)).astype(jnp.int32)
    index = start + within + (shift * places).astype(jnp.int32)
    return first + jnp.where(index >= places, index - places, index)
