"""The acrobot, under the line that its tip must cross."""

import math
from typing import Any

from jaxwh.render.episode import Episode
from jaxwh.render.painters.canvas import Canvas, offset
from jaxwh.render.painters.sketch import BLUE, GREEN, INK, ORANGE, Sketch


class AcrobotPainter(Sketch):
    """Draws an episode of `Acrobot`."""

    def __init__(self, env: Any, params: Any, episode: Episode) -> None:
        # Play at twice real speed, since real speed would be only five frames per second.
        self.seconds_per_step = float(params.dt) / 2
        self._lengths = float(params.link_length_1), float(params.link_length_2)
        reach, goal = 1.1 * sum(self._lengths), float(params.goal_height)
        super().__init__(episode, (400, 432), (-reach, -reach), (reach, reach))
        self.scene.line([(-reach, goal), (reach, goal)], GREEN, 2 * self.pixel)

    def draw(self, canvas: Canvas, state: Any, index: int) -> None:
        pivot, upper = (0.0, 0.0), state.joint_angle1 - math.pi / 2
        elbow = offset(pivot, upper, self._lengths[0])
        tip = offset(elbow, upper + state.joint_angle2, self._lengths[1])
        canvas.rod(pivot, elbow, BLUE, 13 * self.pixel)
        canvas.rod(elbow, tip, ORANGE, 13 * self.pixel)
        for joint in (pivot, elbow):
            canvas.disc(joint, 4 * self.pixel, INK)
