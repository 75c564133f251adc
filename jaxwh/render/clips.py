"""Render an episode as frames in memory, a GIF, a video or a still image."""

import base64
import dataclasses
import html
import io
import itertools
import os
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from jax import Array
from PIL import Image

from jaxwh.core.errors import InputError, check_count, unknown_name
from jaxwh.core.extras import require_extra
from jaxwh.core.files import check_output, writing
from jaxwh.core.foreign import as_environment
from jaxwh.core.host_env import steps_on_host
from jaxwh.core.policy import Policy, random_policy
from jaxwh.core.setting_rules import rules_of
from jaxwh.core.suites import adapted
from jaxwh.envs.warehouse.baselines import orca_planner, route_follower
from jaxwh.envs.warehouse.fleet import WarehouseFleet
from jaxwh.envs.warehouse.single import WarehouseLidar
from jaxwh.render.episode import Episode, record
from jaxwh.render.painters import Painter, new_painter
from jaxwh.wrappers import WithState

MAX_FRAME_BYTES = 2**32

_FRAME_SECONDS = 0.04  # the minimum, since browsers slow down a GIF with much shorter frames
_MAX_FRAMES = 500  # a longer episode skips steps, since a GIF is built in memory
_LAST_FRAME_SECONDS = 1.5
_PALETTE_FRAMES = 8  # the palette is sampled across the episode, since the colours change
_CLEAR = 255  # the palette's last index, which is transparent


@dataclasses.dataclass(frozen=True, repr=False)
class Clip(Episode):
    """An episode that can be drawn. A notebook shows it as an animation."""

    env: Any = None  # the env that the episode was played in

    def frames(self) -> np.ndarray:
        """Return a frame for every state, as uint8 [length + 1, height, width, 3].

        The first frame shows the initial state. The result may be at most 4 GiB.
        """
        painter = new_painter(self.env, self)
        first = np.asarray(painter.frame(0))
        if (size := first.nbytes * (self.length + 1)) > MAX_FRAME_BYTES:
            raise InputError(
                f"{self.length + 1:,} frames would take {size / 2**30:.1f} GiB, and the limit is "
                f"{MAX_FRAME_BYTES // 2**30}; call frame(index) for one at a time, or save a video"
            )
        frames = np.empty((self.length + 1, *first.shape), np.uint8)
        for index in range(len(frames)):
            frames[index] = np.asarray(painter.frame(index))
        return frames

    def frame(self, index: int) -> np.ndarray:
        """Return the frame at `index`, uint8 [height, width, 3], without drawing the others."""
        return np.array(new_painter(self.env, self).frame(range(self.length + 1)[index]))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the episode to `path`, as a `.gif`, an `.mp4` or a `.png` of the last state.

        An `.mp4` needs the extra `video`.
        """
        write = _writer(Path(path), self.env)
        painter = new_painter(self.env, self)
        with writing(Path(path)) as file:
            write(painter, self.length, file)

    def _repr_html_(self) -> str:
        write_gif(new_painter(self.env, self), self.length, file := io.BytesIO())
        source = "data:image/gif;base64," + base64.b64encode(file.getvalue()).decode()
        return f'<img src="{source}" alt="{html.escape(repr(self))}">'


def record_episode(env: Any, params: Any, policy: Policy, key: Array, number: int = 0) -> Clip:
    """Run one episode, and keep it for drawing.

    Args:
        env: The environment.
        params: Its params, or None for the defaults.
        policy: The policy, as `evaluate` takes it.
        key: The random key.
        number: The index, from 0, of the episode among those that `evaluate` scores with this key.

    Returns:
        The episode.
    """
    check_count("number", number, 0)
    env = adapted(env)
    params = env.default_params if params is None else params
    return Clip(**vars(record(env, params, policy, key, number)), env=as_environment(env))


def save_episode(
    env: Any, params: Any, policy: Policy, key: Array, path: str | os.PathLike[str], number: int = 0
) -> Clip:
    """Run one episode, and save it as an animation or a picture.

    Args:
        env: The environment.
        params: Its params, or None for the defaults.
        policy: The policy, as `evaluate` takes it.
        key: The random key.
        path: A `.gif`, an `.mp4`, which needs the extra `video`, or a `.png` of the last state.
        number: The index, from 0, of the episode among those that `evaluate` scores with this key.

    Returns:
        The episode.
    """
    # Refuse a bad name, a missing extra or an env that cannot draw before running the episode.
    _writer(Path(path), as_environment(env))
    if steps_on_host(env):
        next(env.frames(0, [])[0])
    (clip := record_episode(env, params, policy, key, number)).save(path)
    return clip


def check_format(path: Path) -> None:
    """Raise an `InputError` unless an episode can be saved in the format that `path` names."""
    if path.suffix.lower() not in _WRITERS:
        raise unknown_name("output format", path.suffix or path.name, _WRITERS)
    if path.suffix.lower() == ".mp4":
        require_extra("video", "writing an .mp4")


def _writer(path: Path, env: Any) -> Callable[[Painter, int, IO[bytes]], None]:
    check_format(path)
    check_output(path, rules_of(env).input_files())
    return _WRITERS[path.suffix.lower()]


def demo_policy(env: Any, params: Any) -> tuple[Any, Policy]:
    """Choose a policy to watch before one has been trained.

    Args:
        env: The environment.
        params: Its params.

    Returns:
        The environment to run the policy in, which may be `env` wrapped, and the policy: a scripted
        planner in the warehouse, and random actions elsewhere.
    """
    if isinstance(env, WarehouseFleet):
        return WithState(env), orca_planner(env, params)
    if isinstance(env, WarehouseLidar):
        return WithState(env), route_follower(env, params)
    return env, random_policy(env, params, mask_actions=True)


def _frames(painter: Painter, length: int, start: int = 0) -> tuple[Iterator[Image.Image], float]:
    """Return every frame to show except the last, and the duration of each in seconds."""
    fewest = -(-(length - start) // _MAX_FRAMES)
    stride = max(round(_FRAME_SECONDS / painter.seconds_per_step), fewest)
    return map(painter.frame, range(start, length, stride)), stride * painter.seconds_per_step


def _write_png(painter: Painter, length: int, file: IO[bytes]) -> None:
    painter.frame(length).save(file, "png")


def write_gif(painter: Painter, length: int, file: IO[bytes], start: int = 0) -> None:
    """Write steps `start` to `length`, as `painter` draws them, to the binary `file` as a GIF."""
    # With one palette and no dithering, static regions are identical in every frame.
    steps = np.unique(np.linspace(start, length, _PALETTE_FRAMES, dtype=int))
    sample = np.vstack([np.asarray(painter.frame(int(step))) for step in steps])
    palette = Image.fromarray(sample).quantize(_CLEAR, Image.Quantize.MAXCOVERAGE)
    frames, seconds = _frames(painter, length, start)
    first, *rest = _changes(
        frame.quantize(palette=palette, dither=Image.Dither.NONE)
        for frame in itertools.chain(frames, [painter.frame(length)])
    )
    durations = [round(1000 * seconds)] * len(rest) + [round(1000 * _LAST_FRAME_SECONDS)]
    layers = {"transparency": _CLEAR, "disposal": 1, "optimize": False}
    first.save(file, "gif", save_all=True, append_images=rest, duration=durations, loop=0, **layers)


def _changes(frames: Iterable[Image.Image]) -> Iterator[Image.Image]:
    """Make the pixels that are unchanged from the previous frame transparent, for compression.

    Pillow can do this too, but it takes as long as drawing the frames.
    """
    before: Any = np.uint8(_CLEAR)
    for frame in frames:
        pixels, colours = np.asarray(frame), bytes(frame.getpalette() or ())
        # If nothing changed, the previous layer is repeated, and Pillow extends its duration.
        if (changed := pixels != before).any():
            layer = Image.fromarray(np.where(changed, pixels, np.uint8(_CLEAR)))
            layer.putpalette(colours.ljust(3 * 256, b"\0"))
        before = pixels
        yield layer


def _write_mp4(painter: Painter, length: int, file: IO[bytes]) -> None:
    import imageio.v2 as imageio  # an optional dependency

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
    # imageio ignores ffmpeg's exit status. A complete file ends with ffmpeg's encoder tag.
    if b"Lavf" not in content[-64:]:
        raise OSError(f"ffmpeg could not finish the video in {tempfile.gettempdir()}")
    file.write(content)


_WRITERS: dict[str, Any] = {".gif": write_gif, ".mp4": _write_mp4, ".png": _write_png}
