"""The warehouse's shapes as float64 edges and circles, with brute-force geometry on them."""

import jax
import numpy as np

import jaxwh
from jaxwh.envs.warehouse.types import Hit

ROBOT, PERSON, FORKLIFT = 0.3, 0.25, (0.8, 0.45)


def corners(x, y, half_length, half_width, heading=0.0):
    """complex [..., 4], counter-clockwise."""
    local = half_length * np.array([1, -1, -1, 1]) + 1j * half_width * np.array([1, 1, -1, -1])
    return points(x, y)[..., None] + np.exp(1j * np.asarray(heading, float))[..., None] * local


def points(x, y):
    return np.asarray(x, float) + 1j * np.asarray(y, float)


def fixtures(floor):
    """The racks and the pallets."""
    return np.array([corners(*block) for block in (*floor.structure.racks, *floor.pallets)])


def instance(tree, index):
    return jax.tree.map(lambda leaf: leaf[index], tree)


def anywhere(env, params, count):
    """Up to `count` states, with the robot anywhere free and the forklifts turned any way."""
    rng = np.random.default_rng(0)
    state = jax.device_get(
        jaxwh.VectorEnv(env, count).reset(jax.random.key(0), params)[1].env_state
    )
    size = np.array([env.floors[layout].bounds[2:] for layout in state.layout]).T * 2
    x, y = rng.uniform(ROBOT, size - ROBOT).astype("f")
    heading = rng.uniform(-np.pi, np.pi, count).astype("f")
    heading[::12] = rng.integers(-2, 3, len(heading[::12])) * np.pi / 2  # beams along the axes
    turned = rng.uniform(-np.pi, np.pi, state.forklifts.x.shape).astype("f")
    state = state.replace(
        robot=state.robot.replace(x=x, y=y, heading=heading),
        forklifts=state.forklifts.replace(heading=turned),
    )

    def free(one):
        centre = points(one.robot.x, one.robot.y)
        solids = np.concatenate([fixtures(env.floors[one.layout]), forklifts(one)])
        people = abs(points(one.pedestrians.x, one.pedestrians.y) - centre)
        return distance_to_polygon(centre, solids).min() > ROBOT and people.min() > ROBOT + PERSON

    return instance(state, np.array([free(instance(state, i)) for i in range(count)]))


def forklifts(state):
    return corners(state.forklifts.x, state.forklifts.y, *FORKLIFT, state.forklifts.heading)


def cross(a, b):
    return (a.conj() * b).imag


def distance_to_polygon(point, polygon):
    """From points [...] to convex polygons [..., 4]; negative inside."""
    edge, offset = np.roll(polygon, -1, -1) - polygon, point[..., None] - polygon
    along = np.clip((offset * edge.conj()).real / abs(edge) ** 2, 0, 1)
    inside = (cross(edge, offset) > 0).all(-1)
    return np.where(inside, -1, 1) * abs(offset - along * edge).min(-1)


def gap_between(a, b):
    """Of convex polygons [..., 4]: 0 if sides cross or one holds a corner of the other."""
    a, b = np.broadcast_arrays(a, b)
    corner = np.minimum(
        *(distance_to_polygon(p, q[..., None, :]).min(-1) for p, q in [(a, b), (b, a)])
    )
    p, q = a[..., :, None], b[..., None, :]
    r, s = np.roll(p, -1, -2) - p, np.roll(q, -1, -1) - q
    crossed = (cross(r, q - p) * cross(r, q + s - p) < 0) & (
        cross(s, p - q) * cross(s, p + r - q) < 0
    )
    return np.where(crossed.any((-1, -2)), 0, np.maximum(corner, 0))


def cast(env, state, angles, limit, mount=0j):
    """The lidar of one environment, by meeting each beam with every edge and circle."""
    origin = points(state.robot.x, state.robot.y) + mount * np.exp(1j * float(state.robot.heading))
    beam = np.exp(1j * angles)[:, None]
    floor = env.floors[state.layout]
    polygons = np.concatenate([[corners(*floor.bounds)], fixtures(floor), forklifts(state)])
    start, edge = polygons.ravel() - origin, (np.roll(polygons, -1, -1) - polygons).ravel()
    with np.errstate(divide="ignore", invalid="ignore"):
        t, u = cross(start, edge) / cross(beam, edge), cross(start, beam) / cross(beam, edge)
        centre = points(state.pedestrians.x, state.pedestrians.y) - origin
        middle = (beam.conj() * centre).real
        entry = middle - np.sqrt(middle**2 - abs(centre) ** 2 + PERSON**2)
    hits = np.hstack([np.where((u >= 0) & (u <= 1), t, np.nan), entry])
    return np.where(hits >= 0, hits, np.inf).min(1, initial=limit)


def expected_hit(body, floor, state, gap=gap_between):
    """The `Hit` that the polygon `body` should report in one environment's `state`."""
    fixed, racks = gap(body, fixtures(floor)) <= 0, len(floor.structure.racks)
    people = points(state.pedestrians.x, state.pedestrians.y)
    touched = {
        Hit.PEDESTRIAN: distance_to_polygon(people, body) <= PERSON,
        Hit.FORKLIFT: gap(body, forklifts(state)) <= 0,
        Hit.PALLET: fixed[racks:],
        Hit.RACK: fixed[:racks],
        Hit.WALL: distance_to_polygon(body, corners(*floor.bounds)) >= 0,
    }
    return next((kind for kind, x in touched.items() if x.any()), Hit.NOTHING)
