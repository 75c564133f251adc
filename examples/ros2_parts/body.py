"""The robot's footprint, and the ground that it covers under a command."""

import json

import numpy as np

GRIP = 4.0  # m/s², the most deceleration to count on, as in the protective stop


def corners(footprint):
    """The corners, counter-clockwise, of the footprint in a model's metadata. A disc has none."""
    if footprint.startswith("["):
        return np.array([complex(*corner) for corner in json.loads(footprint)])
    if len(sides := footprint.split()) == 1:
        return np.array([], complex)
    corner = complex(*map(float, sides)) / 2
    return np.array([corner, -corner.conjugate(), -corner, corner.conjugate()])


def outside(outline, points):
    """Each point's largest signed distance past any side of a convex `outline`; negative inside."""
    sides = np.roll(outline, -1) - outline
    return ((outline - np.asarray(points)[..., None]) * abs(sides) / sides).imag.max(-1)


class Body:
    """The shape and the limits of the robot in a model's metadata, `facts`."""

    def __init__(self, facts):
        self.corners = corners(facts["footprint"])
        self.radius = abs(self.corners).max(initial=0) or float(facts["footprint"]) / 2
        self.period, self.acceleration = float(facts["period"]), float(facts["acceleration"])
        self.top_turn_rate = float(facts["top_turn_rate"])
        self.turn_acceleration = float(facts["turn_acceleration"])

    def motion(self, velocity, command, beyond=0.0):
        """The positions and yaws, in the robot's frame, as it follows a command and then brakes.

        The last position is `beyond` metres ahead of where the robot halts.
        """
        limits = np.array([self.acceleration, self.turn_acceleration])
        held = np.linspace(0, self.period, 16)[:, None]
        speeds = velocity + np.clip(np.subtract(command, velocity), -limits * held, limits * held)
        limits, last = np.minimum(limits, [GRIP, np.inf]), speeds[-1]
        braking = np.linspace(0, (abs(last) / limits).max(), 48)[:, None]
        speeds = np.r_[speeds, last - np.clip(last, -limits * braking, limits * braking)]
        steps = np.diff(np.r_[held, self.period + braking], axis=0) * (speeds[:-1] + speeds[1:]) / 2
        travel, turned = np.r_[[(0, 0)], steps, [(beyond, 0)]].T
        yaws = turned.cumsum()
        return (travel * np.exp(1j * (yaws - turned / 2))).cumsum(), yaws

    def clears(self, points, places, yaws, clearance):
        """Whether the body keeps `clearance` from the points, or comes no nearer than it starts."""
        points = points[abs(points) < self.radius + abs(places).max() + clearance]
        room = outside(self.corners, (points - places[:, None]) * np.exp(-1j * yaws[:, None]))
        return (room >= np.minimum(room[0] - 1e-6, clearance)).all()
