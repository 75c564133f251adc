"""The example controller's keep-out mask, against shapely."""

import cmath
import math

import numpy as np
import pytest
import shapely
from ros_world import occupancy_grid
from test_ros import ros

CELL, REACH = 0.25, 3.0
OUTLINE = np.array([0.6 + 0.25j, -0.2 + 0.25j, -0.2 - 0.25j, 0.4 - 0.25j, 0.6 - 0.05j])


def xy(points):
    return np.stack([np.real(points), np.imag(points)], -1)


@pytest.fixture(params=[0.0, 2.2], ids=["upright", "rotated"])
def site(request):
    """A mask with scattered zones, the same zones as a shape, and places on and around it."""
    rng, origin, axis = np.random.default_rng(0), 3 - 7j, cmath.rect(CELL, request.param)
    cells = rng.choice([0, -1, 99, 100], (20, 30), p=[0.7, 0.1, 0.15, 0.05])
    cells[5:12, :9], cells[7:9, 3:5] = 100, 0  # one at the mask's edge, with a hole
    row, column = np.nonzero(cells == 100)
    squares = (column + 1j * row)[:, None] + np.array([0, 1, 1 + 1j, 1j])
    zones = shapely.union_all(shapely.polygons(xy(origin + axis * squares)))
    places = origin + axis * (rng.uniform(-5, 35, 60) + 1j * rng.uniform(-5, 25, 60))
    grid = occupancy_grid(cells, CELL, origin, request.param)
    return ros.KeepoutMask.from_message(grid), zones, places


def test_each_ray_ends_where_it_first_enters_a_zone(site):
    mask, zones, places = site
    angles = np.random.default_rng(1).uniform(-7, 7, 50)
    for place in places[~mask.contains(places)][:12]:
        ends = place + REACH * np.exp(1j * (angles + 0.4))
        rays = shapely.linestrings(xy(np.stack(np.broadcast_arrays(place, ends), 1)))
        metres = shapely.distance(shapely.Point(xy(place)), shapely.intersection(rays, zones))
        merged = mask.merge(np.full(50, np.inf), angles, place, 0.4, REACH)
        np.testing.assert_allclose(merged, np.where(np.isnan(metres), np.inf, metres), atol=1e-6)


def test_clearance_and_contact_are_exact(site):
    mask, zones, places = site
    for yaw, place in enumerate(places):
        point = shapely.Point(xy(place))
        metres = zones.boundary.distance(point) * (-1 if zones.contains(point) else 1)
        assert mask.clearance(np.array([place + 0.02, place]))[1] == pytest.approx(metres)
        assert mask.touches(place, yaw, [], 0.3) == (metres < 0.3)
        body = shapely.Polygon(xy(place + OUTLINE * cmath.exp(1j * yaw)))
        assert mask.touches(place, yaw, OUTLINE, 0.65) == body.intersects(zones)


def test_no_ray_slips_through_a_corner_or_along_an_edge():
    mask = ros.KeepoutMask(100 * np.eye(4)[::-1], 1.0)  # cells that share only their corners
    assert mask.cast(0j, np.array([math.pi / 4]), 9) == pytest.approx(2 * math.sqrt(2))
    assert mask.cast(2j, np.array([0.0]), 9) == pytest.approx(1)


def test_a_zone_does_not_make_a_measurement_of_a_ray_that_has_none():
    mask = ros.KeepoutMask([[100]], 2.0, 1 - 1j)
    ranges, ahead = [np.nan, 0, -1, -np.inf, 0.5, 5, np.inf], np.zeros(7)
    np.testing.assert_allclose(mask.merge(ranges, ahead, 0j, 0, 6), [*ranges[:5], 1, 1])
    np.testing.assert_allclose(mask.merge(ranges, ahead, 2 + 0j, 0, 6), ranges[:3] + [-np.inf] * 4)
    assert mask.merge([5], [0], 1 - 1e-9 + 0j, 0, 6).astype(np.float32) > 0  # 0 is no echo
    assert np.isnan(mask.merge(ranges, ahead, 0j, np.nan, 6)).all()
