"""An exported policy takes a pedestrian's place in a recorded crowd, in IR-SIM.

python benchmarks/crowds.py zara01.txt zara02.txt [--robot NAME] [--no-protective-stop]

The recordings are from "Crowds by Example" (Lerner, Chrysanthou and Lischinski, 2007; University of
Cyprus), as `obsmat.txt` in `crowdbotp/OpenTraj`. They are for scoring, and never for training.

The robot replaces each person who ends at least 6 m from their start, and starts at least 1 m from
everyone else. It begins at rest, facing that person's end point, and has 40 s to get within 0.6 m
of it. The others are discs of radius 0.2 m that walk as recorded and do not react. Anyone whose
recording begins within 1.5 m of where the robot then is, is left out. There are no walls, and any
contact is a failure. The global path is the straight line to the end point, and the lidar has 360
rays. The robot is the run's or the model's own, unless --robot names another.
"""

import math
from pathlib import Path

import numpy as np
import trips

from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.types import DT, RobotState
from jaxwh.reports.intervals import rate
from jaxwh.reports.warehouse.contacts import CLOSING_SPEED, closing_speed

FRAME_RATE, RAYS = 25, 360
SHORTEST_TRIP, CLEAR_START, CLEAR_ENTRY, PERSON_RADIUS = 6.0, 1.0, 1.5, 0.2  # m


def read_tracks(file):
    """Return each person's track in an `obsmat.txt`, by their number: [n, 3] of frame, x and y."""
    try:
        rows = np.loadtxt(file, ndmin=2)
    except (OSError, ValueError) as error:
        raise InputError(f"{file} cannot be read as a recording: {error}") from None
    if rows.shape[1] != 8 or not np.isfinite(rows).all():
        raise InputError(
            f"each row of {file} must be 8 numbers: frame, person, x, z, y, vx, vz, vy"
        )
    rows = rows[rows[:, 0].argsort()]
    return {int(who): rows[rows[:, 1] == who][:, [0, 2, 4]] for who in np.unique(rows[:, 1])}


def others_at(tracks, person, frames):
    """Find where everyone but `person` is at the ascending `frames`.

    Returns:
        Their positions as complex numbers [frames, others], with NaN outside their recordings, and
        the frame at which each recording begins. Those who are absent throughout are left out.
    """
    others = [
        track
        for who, track in tracks.items()
        if who != person and track[0, 0] <= frames[-1] and track[-1, 0] >= frames[0]
    ]
    places = [np.interp(frames, x[:, 0], x[:, 1:] @ [1, 1j], np.nan, np.nan) for x in others]
    return np.reshape(places, (len(others), len(frames))).T, np.array([x[0, 0] for x in others])


def eligible(tracks):
    """Return the numbers of the people whose place the robot takes."""
    return [
        who
        for who, track in tracks.items()
        if math.dist(track[0, 1:], track[-1, 1:]) >= SHORTEST_TRIP
        and (
            abs(others_at(tracks, who, track[:1, 0])[0] - complex(*track[0, 1:])) >= CLEAR_START
        ).all()
    ]


class Crowd:
    """The scene in which the robot replaces `person`. `disc` is IR-SIM's obstacle for the others.

    Attributes:
        places: the others' positions at each step, as `others_at` gives them.
        hit: the positions of those whom the robot touched at the latest step.
    """

    goal_radius, seconds = 0.6, 40

    def __init__(self, tracks, person, disc, reach):
        (frame, *start), self.goal = tracks[person][0], tracks[person][-1, 1:]
        self.start = *start, math.atan2(*(self.goal - start)[::-1])
        frames = frame + FRAME_RATE * DT * np.arange(round(self.seconds / DT) + 1)
        self.places, begins = others_at(tracks, person, frames)
        self.entering = {}
        for other in np.flatnonzero(begins >= frame):
            self.entering.setdefault(frames.searchsorted(begins[other]), []).append(other)
        self.disc, self.reach, self.hit = disc, reach + PERSON_RADIUS, []
        disc.set_state([0, 0, 0])
        self.outline = trips.edges_of([disc.geometry])

    def present(self, step):
        return self.places[step][~np.isnan(self.places[step])]

    def edges(self, step):
        return (self.outline[:, None] + self.present(step)[:, None]).reshape(2, -1)

    def touched(self, body, step):
        robot, places = complex(*body.state[:2, 0]), self.places[step]
        for other in self.entering.get(step, ()):
            if abs(places[other] - robot) < CLEAR_ENTRY:
                self.places[:, other] = np.nan
        self.hit = []
        for place in places[abs(places - robot) <= self.reach]:
            self.disc.set_state([place.real, place.imag, 0])
            if body.check_collision(self.disc):
                self.hit.append(place)
        return bool(self.hit)

    def waypoint(self, position, metres, returns, step):
        return position + (self.goal - position) * min(metres / math.dist(position, self.goal), 1)

    def draw(self, axes, step):
        """Draw the people, each with their last three seconds."""
        recent = self.places[max(step - round(3 / DT), 0) : step + 1, ~np.isnan(self.places[step])]
        axes.plot(recent.real, recent.imag, color="gray", linewidth=0.7)
        for place in self.present(step):
            outline = self.outline[0] + place
            axes.fill(outline.real, outline.imag, "crimson" if place in self.hit else "gray")


def drove_into_person(trip, chassis):
    """Whether the robot drove into someone, by the definition of `drove_into_person_rate`."""
    before, after = (RobotState(*np.float32([*pose, 0, 0])) for pose in trip.poses[-2:])
    return any(
        float(closing_speed(chassis, before, after, *np.float32([[x.real], [x.imag]])))
        > CLOSING_SPEED
        for x in trip.scene.hit
    )


def summary(driven, chassis):
    """Describe a list of trips in one line."""
    endings, count = np.array([trip.ending for trip in driven]), len(driven)
    arrived, drove = endings == trips.ARRIVED, sum(drove_into_person(x, chassis) for x in driven)
    share = rate(arrived)
    return (
        f"{count} trips, {arrived.sum()} arrivals ({share.value:.1%}, 95% interval {share.low:.1%} "
        f"to {share.high:.1%}), {np.sum(endings == trips.CONTACT)} contacts, "
        f"{np.sum(endings == trips.TIMED_OUT)} time-outs; drove into someone in {drove} "
        f"({drove / count:.1%})"
    )


def main(files, every=1, picture=None, **controller):
    """Print the results on `files`, and return each trip by name. See `trips.open_controller`."""
    trips.check_options(every, picture)
    recordings = {Path(file): read_tracks(file) for file in files}
    people = {file: eligible(tracks)[::every] for file, tracks in recordings.items()}
    for file in (file for file in people if not people[file]):
        raise InputError(f"nobody in {file} walks {SHORTEST_TRIP:g} m from a clear start")
    session, robot = trips.open_controller(**controller)
    simulator, results = trips.Simulator(robot, RAYS), {}
    disc, chassis = simulator.obstacle(name="circle", radius=PERSON_RADIUS), robot.chassis
    # OpenTraj gives every recording the same name, in a folder of its own.
    distinct = len({file.stem for file in recordings}) == len(recordings)
    for file, tracks in recordings.items():
        name, driven = file.stem if distinct else file, {}
        for who in people[file]:
            crowd = Crowd(tracks, who, disc, chassis.radius)
            driven[f"{name}, person {who}"] = simulator.drive(session, crowd)
        print(f"{name}: {summary(driven.values(), chassis)}", flush=True)
        results |= driven
    print(f"In all: {summary(results.values(), chassis)}")
    if picture:
        simulator.draw_failures(results, picture)
    return results


if __name__ == "__main__":
    parser = trips.parser_of(__doc__)
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE")
    trips.run_command(parser, main)
