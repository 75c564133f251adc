"""Contacts in which the robot was driving towards the person, against closed forms."""

import math

import numpy as np
import pytest

from jaxwh.envs.warehouse.types import RobotState
from jaxwh.envs.warehouse.world.chassis import Chassis
from jaxwh.reports.warehouse.contacts import closing_speed

DISC, BOX = Chassis(), Chassis((0.45, 0.3))


@pytest.mark.parametrize(
    ("chassis", "speed", "turn_rate", "people", "expected"),
    [
        (DISC, 1.0, 0.0, [0.55], 1.0),
        (DISC, 1.0, 0.0, [-0.55], -1.0),
        (DISC, -0.5, 0.0, [-0.55], 0.5),
        (DISC, 0.2, 0.0, [0.55 * np.exp(1j * math.pi / 3)], 0.1),
        (DISC, 0.0, 3.0, [0.55j], 0.0),
        (DISC, 1.0, 0.0, [-0.54, 0.6], -1.0),  # the one ahead is not touched
        (DISC, 1.0, 0.0, [-0.5, 0.54], 1.0),
        (BOX, 1.0, 0.0, [0.3 + 0.55j], 0.0),  # sliding past, though the centres approach
        (BOX, 0.0, 0.5, [0.4 + 0.55j], 0.2),
        (BOX, 0.0, -0.5, [0.4 + 0.55j], -0.2),
    ],
)
def test_the_closing_speed_is_that_of_the_point_of_contact(
    chassis, speed, turn_rate, people, expected
):
    before = RobotState(-0.05 * speed, 0.0, -0.05 * turn_rate, 0.0, 0.0)
    x, y = np.float32([np.real(people), np.imag(people)])
    got = closing_speed(chassis, before, RobotState(0.0, 0.0, 0.0, 0.0, 0.0), x, y)
    assert got == pytest.approx(expected, abs=0.01)
