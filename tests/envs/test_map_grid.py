"""Rays and discs on a grid, against a test of every cell."""

import jax
import numpy as np
import pytest
from map_samples import SAMPLES, brute_cast, sample

from jaxwh.envs.warehouse.floors.maps.grid import Grid
from jaxwh.envs.warehouse.floors.maps.plan import FREE, OCCUPIED, Frame, Plan
from jaxwh.envs.warehouse.floors.maps.tiles import build_tiles
from jaxwh.envs.warehouse.geometry import FAR, Disc, Ray


def plan_of(blocked, origin=(0, 0, 0)):
    return Plan(np.where(blocked, OCCUPIED, FREE).astype(np.int8), origin=Frame(*origin))


def free_points(plan, count, rng):
    """In cells."""
    cells = np.argwhere(plan.cells == FREE)[:, ::-1]
    return (rng.choice(cells, count) + rng.uniform(0.01, 0.99, (count, 2))).T


def cast(plan, cell, u, v, angle, limit=FAR):
    """Metres, for rays given in the plan's own cells."""
    turned, grid = angle + plan.origin.yaw, Grid.of(plan, cell)
    ray = np.float32([*plan.origin.to_map(u * cell, v * cell), np.cos(turned), np.sin(turned)])
    return np.minimum(jax.jit(jax.vmap(lambda x: grid.cast(Ray(*x), limit), 1))(ray), limit)


@pytest.mark.parametrize(
    ("density", "cell", "origin", "limit"),
    [(0.002, 0.05, (0, 0, 0), FAR), (0.02, 0.03, (-3, 7, 0.6), 1.0), (0.3, 1.0, (5, 5, -2), 6.0)],
)
def test_a_ray_stops_at_the_first_blocked_cell(density, cell, origin, limit):
    rng = np.random.default_rng(0)
    plan = plan_of(rng.random((83, 131)) < density, origin)
    (u, v), angle = free_points(plan, 9000, rng), rng.uniform(-np.pi, np.pi, 9000)
    angle[:2000] = rng.integers(8, size=2000) * np.pi / 4
    expected = np.minimum(brute_cast(plan.cells != FREE, u, v, angle) * cell, limit)
    error = abs(cast(plan, cell, u, v, angle, limit) - expected) / cell
    assert (error > 0.01).sum() <= 2  # in float32, a ray that grazes a corner may go either way


@pytest.mark.parametrize("slope", [0, 1, -1, 0.37])
def test_no_ray_passes_a_wall_of_one_cell(slope):
    rng, (row, column) = np.random.default_rng(1), np.indices((300, 100))
    height = np.floor(150 + slope * column)
    plan = plan_of(row == height)
    u, v = free_points(plan_of(row >= height), 40_000, rng)
    # Half of them start at a cell's centre and aim at a corner, where two of the wall's cells meet.
    u[::2], v[::2] = np.floor(u[::2]) + 0.5, np.floor(v[::2]) + 0.5
    aim = rng.integers(1, 99, len(u)) + np.arange(len(u)) % 2 * rng.random(len(u))
    angle = np.arctan2(np.floor(150 + slope * aim) + (slope < 0) - v, aim - u)
    reach = cast(plan, 0.05, u, v, angle) / 0.05 - 0.01
    end_u, end_v = u + reach * np.cos(angle), v + reach * np.sin(angle)
    assert (end_v < np.floor(150 + slope * np.floor(end_u)) + 1).all()


def test_no_compiler_can_round_a_rays_height_two_ways():
    """A product that goes straight into a sum may be fused with it in one place and not in another.
    A tile's edge then has two heights, and rays slip through, but only as some CPUs compile it."""
    tiles = build_tiles(np.ones((8, 8), bool))
    steps = jax.make_jaxpr(tiles._step)(np.zeros(4, np.int32), *np.ones((4, 4), np.float32)).eqns
    floats = [each for each in steps if each.outvars[0].aval.dtype == np.float32]
    products = [each.outvars[0] for each in floats if each.primitive.name == "mul"]
    summed = [x for each in floats if each.primitive.name in ("add", "sub") for x in each.invars]
    assert len(products) > 4 and not any(x is product for x in summed for product in products)


@pytest.mark.parametrize("name", SAMPLES)
def test_beams_on_a_public_map_match_its_image(name):
    plan, rng = sample(name), np.random.default_rng(2)
    cell = plan.resolution or 1.0
    (u, v), angle = free_points(plan, 1000, rng), rng.uniform(-np.pi, np.pi, 1000)
    error = abs(cast(plan, cell, u, v, angle) / cell - brute_cast(plan.cells != FREE, u, v, angle))
    assert (error < 0.1).mean() > 0.998


@pytest.mark.parametrize(("cell", "radius"), [(0.03, 0.3), (1.0, 0.3), (0.1, 0.0), (0.07, 0.6)])
def test_a_disc_touches_the_cells_within_its_radius(cell, radius):
    rng = np.random.default_rng(3)
    plan = plan_of(rng.random((90, 70)) < 0.01, (2, -1, 1.0))
    u, v = rng.uniform(0, (70, 90), (3000, 2)).T
    rows, columns = np.nonzero(np.pad(plan.cells != FREE, 1, constant_values=True))
    gaps = (np.maximum(abs(a[:, None] + 0.5 - b) - 0.5, 0) for a, b in ((u, columns), (v, rows)))
    gap = np.hypot(*gaps).min(1) * cell
    x, y = np.float32(plan.origin.to_map(u * cell, v * cell))
    touched = np.logical_or(*Grid.of(plan, cell).touches(Disc(x, y, radius)))
    assert ((touched == (gap <= radius)) | (abs(gap - radius) < 1e-4) & (gap > 0)).all()
    assert 0 < touched.mean() < 1


def test_what_is_joined_to_the_outside_is_wall():
    blocked = np.zeros((20, 20), bool)
    blocked[8:12, 8:12] = blocked[:5, 15] = True
    grid = Grid.of(plan_of(blocked), 1.0)
    x, y = np.float32([[7.8, 14.8, 0.2, 4], [10, 2, 10, 4]])
    assert np.array(grid.touches(Disc(x, y, 0.3))).tolist() == [[0, 1, 1, 0], [1, 0, 0, 0]]
    wall, rack = grid.cast_by_kind(Ray(*np.float32([[2, 2], [10.5, 2.5], [1, 1], [0, 0]])))
    np.testing.assert_allclose([wall, rack], [[18, 13], [6, FAR]], atol=1e-4)
