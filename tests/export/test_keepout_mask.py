"""The example controller's keep-out mask, against brute force."""

import cmath
import math

import numpy as np
import pytest
from floor_plan import distance_to_polygon, gap_between
from map_samples import brute_cast
from ros_world import occupancy_grid
from test_ros import ros

CELL, REACH = 0.25, 3.0
OUTLINE = np.array([0.6 + 0.25j, -0.2 + 0.25j, -0.2 - 0.25j, 0.4 - 0.2j])


@pytest.fixture(params=[0.0, 2.2], ids=["upright", "rotated"])
def site(request):
    """A mask with scattered zones, its zones with a free border, and places in cells of those."""
    rng, yaw = np.random.default_rng(0), request.param
    cells = rng.choice([0, -1, 99, 100], (20, 30), p=[0.7, 0.1, 0.15, 0.05])
    cells[5:12, :9], cells[7:9, 3:5] = 100, 0  # one at the mask's edge, with a hole
    mask = ros.KeepoutMask.from_message(occupancy_grid(cells, CELL, 3 - 7j, yaw))

    def in_metres(places):
        return 3 - 7j + cmath.rect(CELL, yaw) * (places - 20 - 20j)

    places = rng.uniform(15, 55, 60) + 1j * rng.uniform(15, 45, 60)
    return mask, np.pad(cells == 100, 20), places, in_metres, yaw


def test_each_ray_ends_where_it_first_enters_a_zone(site):
    mask, zones, places, in_metres, yaw = site
    angles = np.random.default_rng(1).uniform(-7, 7, 200)
    for at in places:
        metres = CELL * brute_cast(zones, at.real, at.imag, angles + 0.4 - yaw)
        metres[metres > REACH] = np.inf
        expected = -np.inf if zones[int(at.imag), int(at.real)] else metres
        merged = mask.merge(np.full(200, np.inf), angles, in_metres(at), 0.4, REACH)
        np.testing.assert_allclose(merged, expected, atol=1e-6)


def test_clearance_and_contact_are_exact(site):
    mask, zones, places, in_metres, _ = site
    barred, free = (
        in_metres((column + 1j * row)[:, None] + np.array([0, 1, 1 + 1j, 1j]))
        for row, column in (np.nonzero(zones), np.nonzero(~zones))
    )
    for yaw, place in enumerate(in_metres(places)):
        if (metres := distance_to_polygon(place, barred).min()) < 0:
            metres = -distance_to_polygon(place, free).min()
        assert mask.clearance(np.array([place + 0.02, place]))[1] == pytest.approx(metres)
        assert mask.touches(place, yaw, [], 0.3) == (metres < 0.3)
        gaps = gap_between(place + OUTLINE * cmath.exp(1j * yaw), barred)
        assert mask.touches(place, yaw, OUTLINE, 0.65) == (gaps.min() <= 0)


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
