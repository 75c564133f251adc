"""Frames of a Jumanji env, from its own viewer."""

import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib import pyplot
from matplotlib.animation import AbstractMovieWriter
from PIL import Image

from jaxwh.render.episode import Episode

_WIDTH = 480  # pixels


class JumanjiPainter:
    """Draws each frame with `env.animate`, which unlike `env.render` opens no window."""

    seconds_per_step = 0.12

    def __init__(self, env: Any, params: Any, episode: Episode) -> None:
        self._env, self.episode = env.env.unwrapped, episode

    def frame(self, index: int) -> Image.Image:
        state = jax.tree.map(jnp.asarray, self.episode.state(index).env_state)
        # Some viewers draw the change between two states, and all of them alter pyplot's settings.
        with pyplot.rc_context(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")
            animation = self._env.animate([state, state])
            figure = animation._fig
            animation.save("", writer := _LastFrame(), dpi=_WIDTH / figure.get_figwidth())
            pyplot.close(figure)
        return Image.fromarray(writer.pixels).convert("RGB")


class _LastFrame(AbstractMovieWriter):
    """Keeps the last frame of an animation, and writes no file."""

    pixels: np.ndarray

    def setup(self, fig: Any, outfile: Any, dpi: Any = None) -> None:
        self.fig = fig
        fig.set_dpi(dpi)

    def grab_frame(self, **savefig_kwargs: Any) -> None:
        pass

    def finish(self) -> None:
        self.fig.canvas.draw()
        self.pixels = np.array(self.fig.canvas.buffer_rgba())
