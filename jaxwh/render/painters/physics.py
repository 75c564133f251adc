"""Draws a MuJoCo model from the side, with no OpenGL, so that it works on any headless machine."""

import itertools
from typing import Any

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from jaxwh.render.episode import Episode
from jaxwh.render.painters.canvas import Canvas
from jaxwh.render.painters.observation import painter_for_any
from jaxwh.render.painters.sketch import FAINT, GROUND, INK, Sketch

_SIZE = 640, 480  # pixels
_VISIBLE_GROUPS = 3  # MuJoCo's viewer hides the groups from this one up
_MARGIN = 0.15  # as a fraction of the view's larger side
_GRID_LINES = 12  # the maximum number across the view
_KIND = mujoco.mjtGeom


def _unit_sphere(rings: int = 9, segments: int = 16) -> np.ndarray:
    up, around = np.meshgrid(
        np.linspace(-np.pi / 2, np.pi / 2, rings), np.linspace(0, 2 * np.pi, segments, False)
    )
    points = np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)
    return np.stack(points, -1).reshape(-1, 3)


_SPHERE = _unit_sphere()
_CUBE = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))


def painter_for_physics(env: Any, params: Any, episode: Episode) -> Any:
    """Return a painter for a Brax or Playground env. Without a model, its observation is drawn."""
    return (painter_for_any if env.model is None else PhysicsPainter)(env, params, episode)


class PhysicsPainter(Sketch):
    """Draws each geom as the convex outline of its projection, from the farthest to the nearest.

    The view follows the bodies if they travel, and a grid on the floor then shows their speed.
    """

    def __init__(self, env: Any, params: Any, episode: Episode) -> None:
        self._env, self._model, self._data = env, env.model, mujoco.MjData(env.model)
        self.seconds_per_step = env.step_seconds(params)
        model = self._model
        self._colours = np.where(
            model.geom_matid[:, None] < 0,
            model.geom_rgba,
            np.vstack([model.mat_rgba, np.zeros(4)])[model.geom_matid],
        )
        shown = (model.geom_group < _VISIBLE_GROUPS) & (self._colours[:, 3] > 0)
        surfaces = {geom: _surface(model, geom) for geom in np.flatnonzero(shown).tolist()}
        self._surfaces = {geom: x for geom, x in surfaces.items() if x is not None}
        self._floors = model.geom_pos[model.geom_type == _KIND.mjGEOM_PLANE, 2]

        steps = np.unique(np.linspace(0, episode.length, 50, dtype=int))
        samples = [self._placed(episode.state(step)) for step in steps]
        clouds = [np.concatenate(list(points.values())) for points, _ in samples]
        centres = np.array([centre for _, centre in samples])
        width, depth, height = np.max([np.ptp(cloud, axis=0) for cloud in clouds], axis=0)
        self._follows = np.ptp(centres, axis=0).max() > max(width, depth, height)
        # A flat mechanism, such as a swimmer or a reacher, is seen from above.
        tilt = np.radians(75 if height < 0.3 * depth else 15)
        self._axes = np.array(  # right, up and away from the viewer, in the world's frame
            [[1, 0, 0], [0, np.sin(tilt), np.cos(tilt)], [0, np.cos(tilt), -np.sin(tilt)]]
        )
        seen = np.concatenate([self._seen(*x) for x in zip(clouds, centres, strict=True)])[:, :2]
        margin = _MARGIN * np.ptp(seen, axis=0).max()
        low, high = seen.min(0) - margin, seen.max(0) + margin
        self._reach = float((high - low).max())
        super().__init__(episode, _SIZE, tuple(low), tuple(high))

    def draw(self, canvas: Canvas, state: Any, index: int) -> None:
        placed, centre = self._placed(state)
        if len(self._floors):
            self._draw_floor(canvas, centre)
        seen = {geom: self._seen(points, centre) for geom, points in placed.items()}
        for geom in sorted(seen, key=lambda geom: -seen[geom][:, 2].mean()):
            flat = seen[geom][:, :2]
            if np.isfinite(flat).all():
                outline = flat[ConvexHull(flat, qhull_options="QJ").vertices].tolist()
                canvas.polygon(outline, tuple(round(255 * x) for x in self._colours[geom]))
                canvas.line([*outline, outline[0]], INK, self.pixel)

    def _draw_floor(self, canvas: Canvas, centre: np.ndarray) -> None:
        """A patch of the floor beneath the view, with lines that are fixed in the world."""
        half, level = self._reach / 2, self._floors[0]
        spacing = 2.0 ** np.ceil(np.log2(self._reach / _GRID_LINES))
        x, y = centre[:2] if self._follows else (0.0, 0.0)

        def seen(*corners: tuple[float, float]) -> Any:
            return self._seen(np.array([[*xy, level] for xy in corners]), centre)[:, :2].tolist()

        left, right, near, far = x - 3 * half, x + 3 * half, y - half, y + half
        canvas.polygon(seen((left, near), (right, near), (right, far), (left, far)), GROUND)
        for line in np.arange(np.ceil(left / spacing), right / spacing) * spacing:
            canvas.line(seen((line, near), (line, far)), FAINT, self.pixel)
        for line in np.arange(np.ceil(near / spacing), far / spacing) * spacing:
            canvas.line(seen((left, line), (right, line)), FAINT, self.pixel)

    def _placed(self, state: Any) -> tuple[dict[int, np.ndarray], np.ndarray]:
        """Each geom's surface [points, 3] in the world's frame, and the moving geoms' centre."""
        data = self._data
        for name, value in self._env.pose(state).items():
            getattr(data, name)[:] = value
        mujoco.mj_kinematics(self._model, data)
        placed = {
            geom: points @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]
            for geom, points in self._surfaces.items()
        }
        return placed, data.geom_xpos[self._model.geom_bodyid > 0].mean(0)

    def _seen(self, points: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """World `points` [n, 3] in the viewer's frame."""
        return (points - self._follows * centre * [1, 1, 0]) @ self._axes.T


def _surface(model: Any, geom: int) -> np.ndarray | None:
    """Points [n, 3] whose convex hull is the geom, in its own frame, or None for terrain."""
    kind, size = model.geom_type[geom], model.geom_size[geom]
    ends = np.array([[0, 0, -size[1]], [0, 0, size[1]]])[:, None]
    if kind == _KIND.mjGEOM_SPHERE:
        return size[0] * _SPHERE
    if kind == _KIND.mjGEOM_ELLIPSOID:
        return size * _SPHERE
    if kind == _KIND.mjGEOM_CAPSULE:
        return (size[0] * _SPHERE + ends).reshape(-1, 3)
    if kind == _KIND.mjGEOM_CYLINDER:
        return (size[0] * _SPHERE * [1, 1, 0] + ends).reshape(-1, 3)
    if kind == _KIND.mjGEOM_BOX:
        return size * _CUBE
    if kind == _KIND.mjGEOM_MESH:
        mesh = model.geom_dataid[geom]
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        return vertices[ConvexHull(vertices, qhull_options="QJ").vertices]
    return None
