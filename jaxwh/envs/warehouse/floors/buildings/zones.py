"""Ways to fill a zone of a building. Each function takes an empty zone. Sizes are in metres."""

import itertools
import math

import numpy as np

from jaxwh.envs.warehouse.floors.buildings.drawing import Drawing, Zone

Draws = np.random.RandomState


def open_hall(drawing: Drawing, zone: Zone, draws: Draws) -> None:
    """Add a grid of pillars or thin posts, and scattered loads."""
    side = draws.uniform(0.3, 0.6) if draws.rand() < 0.4 else draws.uniform(0.04, 0.12)
    step_x, step_y = draws.uniform(3.5, 7, 2) if side > 0.2 else draws.uniform(1.4, 4, 2)
    for x in np.arange(zone.left + draws.uniform(1, step_x), zone.right, step_x):
        for y in np.arange(zone.bottom + draws.uniform(1, step_y), zone.top, step_y):
            drawing.box(zone, (x, y), (side, side))
    furnish(drawing, zone, draws, draws.uniform(0.01, 0.07), largest=2.4)


def racks(drawing: Drawing, zone: Zone, draws: Draws) -> None:
    """Add rows of racks, solid or with only their legs visible.

    Pallets narrow some aisles and block others.
    """
    zone = zone.lengthwise if draws.rand() < 0.7 else zone.lengthwise.other_way
    aisle, depth, ends = draws.uniform(1.0, 3.4), draws.uniform(0.5, 2.0), draws.uniform(1.2, 3.5)
    bay, leg, look = draws.uniform(3, 11), draws.uniform(0.04, 0.12), draws.rand()
    for y in np.arange(zone.bottom + aisle + depth / 2, zone.top - depth / 2, aisle + depth):
        for left in np.arange(
            zone.left + ends * (draws.rand() < 0.8), zone.right - ends - 1, bay + ends
        ):
            length = min(bay, zone.right - ends - left)
            if look < 0.6:
                drawing.box(zone, (left + length / 2, y), (length, depth))
            else:
                _legs(drawing, zone, (left, y), (length, depth), (leg if look < 0.85 else 0.7, leg))
            if (chance := draws.rand()) < 0.35:
                across = aisle if chance < 0.12 else min(0.8, aisle)
                at = left + draws.uniform(0, length), y + (depth + across) / 2
                drawing.box(zone, at, (1.2, across))


def offices(drawing: Drawing, zone: Zone, draws: Draws) -> None:
    """Add rooms on both sides of a corridor. Most are dead ends, and some connect to the next."""
    zone, width, wall = zone.lengthwise, draws.uniform(1.0, 2.3), draws.uniform(0.08, 0.25)
    middle = zone.bottom + zone.width * draws.uniform(0.35, 0.65)
    for near, far in ((middle - width / 2, zone.bottom), (middle + width / 2, zone.top)):
        if abs(far - near) < 2:
            continue
        near += math.copysign(wall / 2, far - near)
        drawing.box(zone, ((zone.left + zone.right) / 2, near), (zone.length, wall))
        count = max(round(zone.length / draws.uniform(3, 6.5)), 1)
        edges = np.linspace(zone.left, zone.right, count + 1)
        for left, right in itertools.pairwise(edges):
            room = Zone(left, min(near, far), right, max(near, far), zone.turned)
            furnish(drawing, room, draws, draws.uniform(0, 0.25), largest=1.6)
            drawing.box(zone, (left, (near + far) / 2), (wall, abs(far - near)))
            door(drawing, zone, (draws.uniform(left + 0.7, right - 0.7), near), 0.0, draws, 0.5)
            if left > zone.left and draws.rand() < 0.35:
                at = left, draws.uniform(room.bottom + 0.7, room.top - 0.7)
                door(drawing, zone, at, math.pi / 2, draws)


def clutter(drawing: Drawing, zone: Zone, draws: Draws) -> None:
    """Add dense small obstacles, singly and in chains, with gaps that the robot may just pass."""
    size, rounded = draws.uniform(0.1, 0.35), draws.rand() < 0.6
    most = draws.randint(2, 10)
    for _ in range(round(zone.length * zone.width * draws.uniform(0.4, 0.95))):
        x, y = _anywhere(zone, draws)
        for _ in range(draws.randint(1, 1 + max(round(most * 0.2 / size), 1))):
            drawing.box(zone, (x, y), (size, size), rounded=rounded)
            angle = draws.randint(8) * math.pi / 4
            x, y = x + size * math.cos(angle), y + size * math.sin(angle)


def passages(drawing: Drawing, zone: Zone, draws: Draws) -> None:
    """Fill the zone, and carve out slanting corridors, irregular rooms and dead-end slits."""
    drawing.fill(zone, True)
    inner = Zone(zone.left + 1, zone.bottom + 1, zone.right - 1, zone.top - 1)
    count = round(zone.length * zone.width / 18) + 2
    places = np.array([_anywhere(inner, draws) for _ in range(count)])
    for index, place in enumerate(places):
        nearest = np.argsort(np.linalg.norm(places[:index] - place, axis=-1), stable=True)
        for other in places[nearest[: draws.randint(1, 3)]]:
            (dx, dy), width = other - place, draws.uniform(0.85, 1.9)
            size = math.hypot(dx, dy) + width, width
            drawing.box(zone, tuple((place + other) / 2), size, math.atan2(dy, dx), solid=False)
        if draws.rand() < 0.4:
            size, angle = tuple(draws.uniform(2, 5, 2)), draws.uniform(0, math.pi)
            drawing.box(zone, tuple(place), size, angle, solid=False)
        for _ in range(draws.randint(4)):
            size, angle = (draws.uniform(2, 7), draws.uniform(0.1, 0.5)), draws.uniform(0, math.pi)
            drawing.box(zone, tuple(place), size, angle, solid=False)
    for _ in range(round(zone.length * zone.width * draws.uniform(0, 0.2))):
        drawing.box(zone, _anywhere(zone, draws), tuple(draws.uniform(0.04, 0.25, 2)))


def furnish(drawing: Drawing, zone: Zone, draws: Draws, density: float, largest: float) -> None:
    """Scatter crates, table legs and posts, with `density` objects per square metre."""
    for _ in range(int(zone.length * zone.width * density + draws.rand())):
        centre, size, kind = _anywhere(zone, draws), draws.uniform(0.3, largest, 2), draws.rand()
        if kind < 0.5:
            angle = draws.uniform(0, math.pi) * (draws.rand() < 0.4)
            drawing.box(zone, centre, tuple(size), angle, rounded=kind < 0.1)
        elif kind < 0.75:
            _legs(drawing, zone, centre, tuple(size), (0.05, 0.05))
        else:
            drawing.box(zone, centre, tuple(draws.uniform(0.04, 0.15, 2)))


def door(
    drawing: Drawing,
    zone: Zone,
    centre: tuple[float, float],
    angle: float,
    draws: Draws,
    depth: float = 1.2,
) -> None:
    """Cut a door in a wall that runs at `angle`, and clear the floor for `depth` across it."""
    width = draws.uniform(0.8, 1.0) if draws.rand() < 0.6 else draws.uniform(1.0, 1.6)
    drawing.box(zone, centre, (width, depth), angle, solid=False)


def _legs(
    drawing: Drawing,
    zone: Zone,
    end: tuple[float, float],
    size: tuple[float, float],
    leg: tuple[float, float],
) -> None:
    """Draw the legs of a shelf of this `size`, starting from the middle of its left `end`."""
    for x in np.linspace(end[0], end[0] + size[0], max(round(size[0] / 1.6), 1) + 1):
        for side in (-1, 1):
            drawing.box(zone, (x, end[1] + side * size[1] / 2), leg)


def _anywhere(zone: Zone, draws: Draws) -> tuple[float, float]:
    return draws.uniform(zone.left, zone.right), draws.uniform(zone.bottom, zone.top)
