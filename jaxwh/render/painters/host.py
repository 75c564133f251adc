"""Frames of a Python (non-JAX) environment, from its own `render`."""

import io
from typing import Any

import jax
from PIL import Image

from jaxwh.core.host_env import HostEnv
from jaxwh.render.episode import Episode


class HostPainter:
    """Draws an episode of a Python environment by replaying its actions."""

    def __init__(self, env: HostEnv, params: Any, episode: Episode) -> None:
        self.episode = episode
        actions = [
            jax.tree.map(lambda x, t=t: x[t], episode.actions) for t in range(episode.length)
        ]
        self._coming, self.seconds_per_step = env.frames(int(episode.state(0)), actions)
        self._kept: list[io.BytesIO] = []  # earlier frames as PNGs, since the env cannot rewind

    def frame(self, index: int) -> Image.Image:
        while len(self._kept) <= index:
            self._kept.append(file := io.BytesIO())
            Image.fromarray(next(self._coming)).save(file, "png", compress_level=1)
        return Image.open(self._kept[index]).convert("RGB")
