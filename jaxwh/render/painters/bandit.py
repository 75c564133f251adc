"""A bandit's arms: each one's probability of a reward, and how often it has been pulled."""

from typing import Any

import numpy as np

from jaxwh.render.episode import Episode
from jaxwh.render.painters.canvas import Canvas
from jaxwh.render.painters.sketch import BLUE, FAINT, GROUND, INK, ORANGE, Sketch

_WIDTH = 2.4  # of the plot, whose height is 1
_LABELS = 20  # the maximum number of labels under the arms


class BanditPainter(Sketch):
    """Draws an episode of `Bandit`, as a bar chart."""

    seconds_per_step = 0.08

    def __init__(self, env: Any, params: Any, episode: Episode) -> None:
        super().__init__(episode, (640, 368), (-0.22, -0.28), (_WIDTH + 0.08, 1.06))
        self._pitch, arms = _WIDTH / env.num_arms, range(env.num_arms)
        for level in (0, 0.5, 1):
            self.scene.line([(0, level), (_WIDTH, level)], GROUND if level else FAINT, self.pixel)
            self.scene.text((-0.03, level), f"{level:.0%}", INK, 13, "rm")
        for arm, probability in enumerate(np.asarray(params.probabilities)):
            self._bar(self.scene, arm + 0.3, probability, ORANGE)
        for arm in arms[:: -(-len(arms) // _LABELS)]:
            self.scene.text(((arm + 0.5) * self._pitch, -0.06), str(arm), INK, 13)
        self.scene.text((_WIDTH / 2 - 0.08, -0.19), "reward probability", ORANGE, 16, "rm")
        self.scene.text((_WIDTH / 2 + 0.08, -0.19), "share of the pulls", BLUE, 16, "lm")

    def draw(self, canvas: Canvas, state: Any, index: int) -> None:
        arms, pulls = np.unique(self.episode.actions[:index], return_counts=True)
        for arm, count in zip(arms, pulls, strict=True):
            self._bar(canvas, arm + 0.7, count / self.episode.length, BLUE)

    def _bar(self, canvas: Canvas, place: float, height: float, colour: str) -> None:
        canvas.box((place * self._pitch, height / 2), (0.18 * self._pitch, height / 2), colour)
