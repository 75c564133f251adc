"""Write an episode as a GIF, a video or a still."""

import itertools
import os
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import imageio.v2 as imageio
import numpy as np
from jax import Array
from PIL import Image

from jaxwh.core.errors import unknown_name
from jaxwh.core.files import check_output, writing
from jaxwh.core.foreign import as_environment
from jaxwh.core.policy import Policy, random_policy
from jaxwh.envs.warehouse.baselines import route_follower
from jaxwh.envs.warehouse.env import WarehouseLidar
from jaxwh.render.episode import Episode, record
from jaxwh.render.painters import Painter, new_painter
from jaxwh.wrappers import WithState

_FRAME_SECONDS = 0.04  # at least; browsers slow down a GIF whose frames are much shorter
_MAX_FRAMES = 500  # a longer episode skips steps, since a GIF is built in memory
_LAST_FRAME_SECONDS = 1.5
_PALETTE_FRAMES = 8  # spread over the episode, since colours come and go


def save_episode(
    env: Any, params: Any, policy: Policy, key: Array, path: str | os.PathLike[str]
) -> Episode:
    """Run one episode and draw it: as a `.gif` or `.mp4`, or its end as a `.png`."""
    path, writers = Path(path), {".gif": write_gif, ".mp4": _write_mp4, ".png": _write_png}
    if path.suffix.lower() not in writers:
        raise unknown_name("kind of picture", path.suffix or path.name, writers)
    check_output(path, as_environment(env).unwrapped.input_files)
    episode = record(env, params, policy, key)
    painter = new_painter(as_environment(env), episode)
    with writing(path) as file:
        writers[path.suffix.lower()](painter, episode.length, file)
    return episode


def demo_policy(env: Any, params: Any) -> tuple[Any, Policy]:
    """Something to watch before there is a trained policy, and the env to run it in."""
    if isinstance(env, WarehouseLidar):
        return WithState(env), route_follower(env)
    return env, random_policy(env, params)


def _frames(painter: Painter, length: int, start: int = 0) -> tuple[Iterator[Image.Image], float]:
    """The frames before the last, and the seconds for which each shows."""
    fewest = -(-(length - start) // _MAX_FRAMES)
    stride = max(round(_FRAME_SECONDS / painter.seconds_per_step), fewest)
    return map(painter.frame, range(start, length, stride)), stride * painter.seconds_per_step


def _write_png(painter: Painter, length: int, file: IO[bytes]) -> None:
    painter.frame(length).save(file, "png")


def write_gif(painter: Painter, length: int, file: IO[bytes], start: int = 0) -> None:
    """Steps `start` to `length`."""
    # With one palette and no dithering, what stands still is the same in every frame, and Pillow
    # stores only what changed.
    steps = np.unique(np.linspace(start, length, _PALETTE_FRAMES, dtype=int))
    sample = np.vstack([np.asarray(painter.frame(int(step))) for step in steps])
    palette = Image.fromarray(sample).quantize(255, Image.Quantize.MAXCOVERAGE)
    frames, seconds = _frames(painter, length, start)
    first, *rest = (
        frame.quantize(palette=palette, dither=Image.Dither.NONE)
        for frame in itertools.chain(frames, [painter.frame(length)])
    )
    durations = [round(1000 * seconds)] * len(rest) + [round(1000 * _LAST_FRAME_SECONDS)]
    first.save(file, "gif", save_all=True, append_images=rest, duration=durations, loop=0)


def _write_mp4(painter: Painter, length: int, file: IO[bytes]) -> None:
    frames, seconds = _frames(painter, length)
    last = [painter.frame(length)] * max(round(_LAST_FRAME_SECONDS / seconds), 1)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        # JAX warns of every fork, but this one is followed at once by an exec of ffmpeg.
        warnings.filterwarnings("ignore", r"os\.fork", RuntimeWarning)
        path = Path(scratch, "episode.mp4")
        with imageio.get_writer(path, fps=1 / seconds, quality=8) as video:
            for frame in itertools.chain(frames, last):
                video.append_data(np.asarray(frame))
        content = path.read_bytes() if path.exists() else b""
    # imageio ignores how ffmpeg ends. The last thing that it writes is its own name.
    if b"Lavf" not in content[-64:]:
        raise OSError(f"ffmpeg could not finish the video in {tempfile.gettempdir()}")
    file.write(content)
