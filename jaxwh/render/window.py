"""A window that shows frames live, for the render mode "human"."""

import os
import warnings
from typing import Any

import numpy as np

from jaxwh.core.errors import InputError
from jaxwh.core.extras import import_extra, missing_extra

_WHO = "the render mode 'human'"


def import_pygame() -> Any:
    """Return pygame-ce's module, or raise an `InputError` that says how to install it.

    It is imported only on demand, because it is an extra and it loads SDL.
    """
    pygame = import_extra("pygame", "window", _WHO)
    if not getattr(pygame, "IS_CE", False):  # the original pygame imports too, but has no `Window`
        cause = missing_extra(_WHO, "window")
        raise InputError(f"{cause}, after 'pip uninstall pygame', which conflicts with it")
    return pygame


class Window:
    """A window with the given `title`, which opens with its first frame.

    `dismissed` becomes true once the user has closed it.
    """

    def __init__(self, title: str) -> None:
        self._title, self.dismissed = title, False
        self._open: tuple[Any, Any] | None = None  # pygame's window and clock

    def show(self, frame: np.ndarray, frames_per_second: float) -> None:
        """Show `frame`, uint8 [height, width, 3], waiting so as to keep to `frames_per_second`."""
        pygame, size = import_pygame(), (frame.shape[1], frame.shape[0])
        if self._open is None:
            pygame.display.init()
            headless = pygame.display.get_driver() in ("offscreen", "dummy")
            if headless and "SDL_VIDEODRIVER" not in os.environ:
                warnings.warn("there is no display for a window; use 'rgb_array'", stacklevel=2)
            self._open = pygame.Window(self._title, size), pygame.time.Clock()
        window, clock = self._open
        window.get_surface().blit(pygame.image.frombuffer(frame.tobytes(), size, "RGB"), (0, 0))
        clock.tick(frames_per_second)
        window.flip()
        for event in pygame.event.get(pygame.WINDOWCLOSE):
            if event.window is window:
                self.close()
                self.dismissed = True
            elif event.window is not None:  # the event belongs to another env's window
                pygame.event.post(event)

    def close(self) -> None:
        """Close the window, if it is open."""
        if self._open is not None:
            self._open[0].destroy()
            self._open = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_open": None}
