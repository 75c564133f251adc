"""One painter for each task. It turns a recorded episode into frames."""

import pkgutil
from typing import Any, Protocol

from PIL import Image

from jaxwh.core.environment import Environment
from jaxwh.core.host_env import steps_on_host
from jaxwh.core.specs import nearest_spec
from jaxwh.render.episode import Episode
from jaxwh.render.painters.host import HostPainter
from jaxwh.render.painters.observation import painter_for_any


class Painter(Protocol):
    """Draws an episode's frames. A painter is built from `(unwrapped env, params, episode)`."""

    episode: Episode  # in live rendering, this is replaced as the episode grows
    seconds_per_step: float  # the playback time of one simulator step

    def frame(self, index: int) -> Image.Image:
        """Return the picture of `episode.state(index)`."""


def new_painter(env: Any, episode: Episode) -> Painter:
    """Return a painter for an episode of `env`, with `seconds_per_step` scaled by action repeat."""
    bare = env.unwrapped
    spec, own_drawing = nearest_spec("painter", bare), type(bare).draw is not Environment.draw
    build: Any = HostPainter if steps_on_host(bare) else painter_for_any
    if spec and spec.painter and not own_drawing:
        build = pkgutil.resolve_name(spec.painter)
    painter = build(bare, episode.params, episode)
    painter.seconds_per_step *= env.steps_per_action
    return painter
