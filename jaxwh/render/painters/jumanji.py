"""Frames of a Jumanji env, from its own viewer."""

import copy
import functools
import io
from typing import Any

import jax
import jax.numpy as jnp
from jumanji.viewer import MatplotlibViewer
from matplotlib import pyplot
from PIL import Image

from jaxwh.render.episode import Episode
from jaxwh.render.painters.observation import painter_for_any

_WIDTH = 480  # pixels


def painter_for_jumanji(env: Any, params: Any, episode: Episode) -> Any:
    """Return a painter for a Jumanji env. If the env has no viewer, its observation is drawn."""
    bare = env.env.unwrapped
    name = next((k for k, x in vars(bare).items() if isinstance(x, MatplotlibViewer)), None)
    return ViewerPainter(bare, name, episode) if name else painter_for_any(env, params, episode)


class ViewerPainter:
    """Calls `render` on a copy of an env, whose viewer keeps a picture and opens no window."""

    seconds_per_step = 0.12

    def __init__(self, env: Any, viewer_attribute: str, episode: Episode) -> None:
        viewer = copy.copy(getattr(env, viewer_attribute))
        viewer._get_fig_ax = functools.partial(viewer._get_fig_ax, show=False)
        viewer._display = self._keep
        self._env, self.episode = copy.copy(env), episode
        setattr(self._env, viewer_attribute, viewer)

    def frame(self, index: int) -> Image.Image:
        with pyplot.ioff():
            self._env.render(jax.tree.map(jnp.asarray, self.episode.state(index).env_state))
        return Image.open(self._picture).convert("RGB")

    def _keep(self, figure: Any) -> None:
        self._picture = io.BytesIO()
        figure.savefig(self._picture, format="png", dpi=_WIDTH / figure.get_figwidth())
        pyplot.close(figure)
