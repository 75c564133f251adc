"""An exported policy crosses the worlds of the BARN challenge, in IR-SIM.

python benchmarks/barn.py FOLDER [--robot jackal] [--unmapped] [--no-protective-stop]

FOLDER has the worlds as ROS maps (Perille, Truong, Xiao and Stone, 2020;
`Daffan/the-barn-challenge`). The robot is a Jackal unless --robot names another. Its lidar has 720
rays, and one that covers a full circle is cut to the 270 degrees ahead.

The score is the challenge's: 0 for a failure, and otherwise OT / clip(AT, 2 OT, 8 OT), so at most
0.5. AT is the time taken from when the robot has moved 0.1 m, and OT is a path's length over 2 m/s.
The challenge uses the length of its reference path, which the maps do not hold. This uses the
shortest path for the circle inscribed in the footprint, which for a Jackal can only lower the
score. It is not an official score, since the challenge runs in Gazebo and gives no map in advance.
"""

import functools
import itertools
import math
from pathlib import Path

import numpy as np
import shapely
import trips
from scipy import ndimage
from scipy.sparse import csgraph, csr_array

import jaxwh
from jaxwh.core.errors import InputError, check_number
from jaxwh.envs.warehouse.types import DT
from jaxwh.envs.warehouse.world import footprints

# The challenge's rules.
START, GOAL, GOAL_RADIUS, SECONDS = (-2.25, 3.0, math.pi / 2), (-2.25, 13.0), 1.0, 100
RAYS, FOV = 720, 1.5 * math.pi
OPTIMAL_SPEED, CLOCK_STARTS = 2.0, 0.1  # m/s, and m from the start

CELL, PADDING = 0.05, 0.05  # m: the costmap's resolution, and its margin round the footprint
LETHAL = 1000  # a cell's cost; it is finite so that a robot in such a cell still has a path
REPLAN_STEPS = 8  # between plans, when the map comes from the scans


@functools.cache
def moves(shape, reach):
    """Return where each move of up to `reach` cells leads, [cells, moves], and its metres."""
    steps = itertools.product(range(-reach, reach + 1), repeat=2)
    up, right = np.array([step for step in steps if math.gcd(*step) == 1]).T
    node = np.arange(math.prod(shape), dtype=np.int32)[:, None]
    row, column = node // shape[1] + up, node % shape[1] + right
    inside = (row >= 0) & (row < shape[0]) & (column >= 0) & (column < shape[1])
    onto = np.where(inside, row * shape[1] + column, node).astype(np.int32)
    return onto, CELL * np.hypot(up, right)


class Planner:
    """Dijkstra to `GOAL` on a costmap like Nav2's, which starts empty and covers `plan`.

    A cell within `radius` of an obstacle is lethal. Beyond that, the cost falls off exponentially.
    """

    def __init__(self, plan, radius):
        self.corner, self.radius, self.onward = np.array(plan.origin[:2]), radius, None
        shape = np.ceil(np.multiply(plan.cells.shape, plan.resolution / CELL)).astype(int)
        self.blocked = np.zeros(shape, bool)

    def nodes(self, points):
        column, row = ((np.asarray(points) - self.corner) // CELL).astype(int).T
        return np.ravel_multi_index((row, column), self.blocked.shape, "clip")

    def block(self, points):
        """Mark `points` [n, 2] as obstacles."""
        if not self.blocked.flat[nodes := self.nodes(points)].all():
            self.blocked.flat[nodes], self.onward = True, None

    def _spare(self):
        """The metres by which each cell is beyond `radius` from the nearest obstacle."""
        if not self.blocked.any():
            return np.full(self.blocked.size, np.inf)
        return ndimage.distance_transform_edt(~self.blocked).ravel() * CELL - self.radius

    def _search(self, cost, reach):
        """Each cell's total cost to the goal, and the next cell on the way."""
        onto, metres = moves(self.blocked.shape, reach)
        rows = np.arange(0, onto.size + 1, len(metres), dtype=np.int32)
        graph = csr_array(((cost[:, None] * metres).ravel(), onto.flatten(), rows))
        return csgraph.dijkstra(graph, True, self.nodes(GOAL), True)

    def waypoint(self, position, metres):
        """Return the point that is `metres` along the cheapest path from `position`."""
        if self.onward is None:
            spare = self._spare()
            self.onward = self._search(np.where(spare > 0, 1 + 4 * np.exp(-6 * spare), LETHAL), 1)[
                1
            ]
        columns, node = self.blocked.shape[1], self.nodes(position)
        while metres > 0 and (after := self.onward[node]) >= 0:
            metres -= CELL * math.dist(divmod(node, columns), divmod(after, columns))
            node = after
        return self.corner + CELL * (np.array(divmod(node, columns))[::-1] + 0.5)

    def shortest(self):
        """Return the metres of the shortest path from `START`, or of the straight line if none."""
        metres = self._search(np.where(self._spare() > 0, 1, np.inf), 3)[0][self.nodes(START[:2])]
        # With these 32 directions, a path on the grid is longer than a free one by at most this.
        metres *= math.cos(math.atan(1 / 3) / 2)
        return max(metres if metres < np.inf else 0, math.dist(START[:2], GOAL))


def outlines(plan):
    """Return the vertices [n, 2] round each group of a plan's cells that are not free."""
    row, column = np.nonzero(np.diff(plan.cells != 0, prepend=False, append=False))
    runs = shapely.box(column[::2], row[::2], column[1::2], row[::2] + 1)
    parts = shapely.get_parts(shapely.union_all(runs).simplify(0))
    return [np.array(x.exterior.coords)[:-1] * plan.resolution + plan.origin[:2] for x in parts]


class World:
    """The scene of one BARN world.

    Args:
        plan: its map.
        simulator: a `trips.Simulator`.
        unmapped: whether the global planner knows only what the scans have shown.
        padding: the metres that the planner adds to the robot's inscribed radius.

    Attributes:
        optimal_time: the challenge's OT, in seconds.
    """

    start, goal, goal_radius, seconds = START, GOAL, GOAL_RADIUS, SECONDS

    def __init__(self, plan, simulator, unmapped=False, padding=PADDING):
        self.obstacles = [
            simulator.obstacle(name="polygon", vertices=x.tolist()) for x in outlines(plan)
        ]
        self.shapes = [obstacle.geometry for obstacle in self.obstacles]
        shapely.prepare(self.shapes)
        self.tree, self._edges = shapely.STRtree(self.shapes), trips.edges_of(self.shapes)
        chassis = simulator.chassis
        inscribed = chassis.radius if chassis.is_disc else footprints.depth(chassis.outline, (0, 0))
        cells = (np.argwhere(plan.cells != 0)[:, ::-1] + 0.5) * plan.resolution + plan.origin[:2]
        exact, self.planner = Planner(plan, inscribed), Planner(plan, inscribed + padding)
        exact.block(cells)
        self.optimal_time = exact.shortest() / OPTIMAL_SPEED
        self.next_plan = 0 if unmapped else math.inf
        if not unmapped:
            self.planner.block(cells)

    def edges(self, step):
        return self._edges

    def touched(self, body, step):
        return any(self.obstacles[i].check_collision(body) for i in self.tree.query(body.geometry))

    def waypoint(self, position, metres, returns, step):
        if step >= self.next_plan:
            self.planner.block(returns)
            self.next_plan = step + REPLAN_STEPS
        return self.planner.waypoint(position, metres)

    def draw(self, axes, step):
        for shape in self.shapes:
            axes.fill(*shape.exterior.xy, color="gray", linewidth=0)


def seconds_taken(trip):
    """Return the challenge's AT, which leaves out the time before the robot has moved."""
    moved = np.hypot(*(trip.poses[:, :2] - START[:2]).T) >= CLOCK_STARTS
    return (trip.steps - moved.argmax()) * DT


def score(trip):
    """Return the challenge's score for `trip`."""
    optimal = trip.scene.optimal_time
    clipped = np.clip(seconds_taken(trip), 2 * optimal, 8 * optimal)
    return (trip.ending == trips.ARRIVED) * optimal / clipped


def main(
    folder, robot="jackal", unmapped=False, padding=PADDING, every=1, picture=None, **controller
):
    """Print the results on `folder`, and return each trip by name. See `trips.open_controller`."""
    trips.check_options(every, picture)
    check_number("padding", padding, 0)
    if not (files := sorted(Path(folder).glob("*.yaml"))[::every]):
        raise InputError(f"{folder} holds no ROS maps (.yaml)")
    session, robot = trips.open_controller(robot=robot, **controller)
    simulator, results = trips.Simulator(robot, RAYS, FOV), {}
    for file in files:
        world = World(jaxwh.read_map(file), simulator, unmapped, padding)
        results[file.stem] = trip = simulator.drive(session, world)
        seconds = seconds_taken(trip) if trip.ending == trips.ARRIVED else trip.steps * DT
        print(f"{file.stem}: {trip.ending} at {seconds:.1f} s, score {score(trip):.3f}", flush=True)
    endings = [trip.ending for trip in results.values()]
    times = [seconds_taken(trip) for trip in results.values() if trip.ending == trips.ARRIVED]
    average = f", in {np.mean(times):.1f} s on average" if times else ""
    print(
        f"Crossed {len(times)} of {len(results)}{average}; "
        f"{endings.count(trips.CONTACT)} contacts, "
        f"{endings.count(trips.TIMED_OUT)} time-outs; "
        f"score {np.mean([score(trip) for trip in results.values()]):.4f}"
    )
    if picture:
        simulator.draw_failures(results, picture)
    return results


if __name__ == "__main__":
    parser = trips.parser_of(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--unmapped", action="store_true", help="plan on what the scans have shown")
    parser.add_argument(
        "--padding", type=float, help=f"the planner's margin in metres; by default {PADDING}"
    )
    trips.run_command(parser, main)
