"""The shapes of the robots and the traffic, and how the traffic is scattered."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.geometry import Body, Disc, OrientedBox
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
    return Disc(pedestrians.x, pedestrians.y, PEDESTRIAN_RADIUS)


def boxes(forklifts: Forklifts) -> OrientedBox:
    sin, cos = sincos(forklifts.heading)
    return OrientedBox(
        forklifts.x, forklifts.y, cos, sin, FORKLIFT_HALF_LENGTH, FORKLIFT_HALF_WIDTH
    )


def each(shapes: Shape) -> Iterator[Shape]:
    """The shapes one at a time, from fields with a leading axis, or a lone one's scalars."""
    if not jnp.ndim(shapes.x):
        yield shapes
        return
    for index in range(len(shapes.x)):
        kind: Any = type(shapes)
        yield kind(*(field[index] if jnp.ndim(field) else field for field in shapes))


def as_column(shapes: Any) -> Any:
    """With a trailing axis on its arrays, to pair each with each of another row of shapes."""
    return type(shapes)(*(field[:, None] if jnp.ndim(field) else field for field in shapes))


def for_each_robot(function: Callable[..., T], robots: RobotState, *more: Any) -> T:
    """`function(robot, *more)`: as it is for a lone robot, whose fields are scalars, and otherwise
    mapped over the leading axis of all the arguments."""
    return (jax.vmap(function) if jnp.ndim(robots.x) else function)(robots, *more)


def scatter(shift: Array, draws: Array, first: Any, places: Any, turns: Any = None) -> Array:
    """Distinct indices among `places` from `first`, one for each of `draws`, from uniform [0, 1).

    Each agent gets a stretch of the list to itself and the stretches rotate by `shift`, so every
    place is equally likely and no draw is ever rejected. If only some take part, `turns` has each
    one's number among them, and their count.
    """
    agent, count = turns or (np.arange(len(draws), dtype=np.int32), np.int32(max(len(draws), 1)))
    start, end = (jax.lax.div(edge * places, count) for edge in (agent, agent + 1))
    within = (draws * (end - start).astype(jnp.float32)).astype(jnp.int32)
    index = start + within + (shift * places).astype(jnp.int32)
    return first + jnp.where(index >= places, index - places, index)
