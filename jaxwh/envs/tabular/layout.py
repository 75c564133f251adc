"""Parse a grid layout from text."""

import functools
import re
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jaxwh.core.errors import InputError

MAX_SIDE = 512
MOVES = ((0, -1), (1, 0), (0, 1), (-1, 0))  # (dx, dy) of up, right, down and left

_MARKS = "S for a start, G for a goal, # for a wall and . for floor"


class Layout(NamedTuple):
    """A parsed grid layout.

    Cell (x, y) is column x of row y, from the top left. Its index is y * width + x.
    """

    text: str  # normalised: the rows, with / between them
    wall: np.ndarray  # bool [height, width]
    goal: np.ndarray  # bool [height, width]
    starts: np.ndarray  # int32 [starts], indices
    next_cell: np.ndarray  # int32 [cells, 4]; a blocked move stays put
    steps_to_goal: np.ndarray  # float [cells], infinite where no goal is reachable


def read_layout(text: str) -> Layout:
    """Parse a layout whose rows end at a line break or `/`.

    Indentation and surrounding blank lines are ignored.
    """
    if not isinstance(text, str):
        raise InputError(f"a layout is text, with {_MARKS}; got {type(text).__name__}")
    if len(text) > 4 * MAX_SIDE**2:
        raise InputError(f"a layout has at most {MAX_SIDE} rows and {MAX_SIDE} columns")
    lines = text.removeprefix("\ufeff").replace("/", "\n").strip().splitlines()
    return _build(tuple(line.strip() for line in lines))


@functools.lru_cache(maxsize=32)
def _build(rows: tuple[str, ...]) -> Layout:
    _check(rows)
    marks = np.array([list(row) for row in rows])
    wall, goal, width = marks == "#", marks == "G", marks.shape[1]
    cells, (y, x) = np.arange(marks.size), np.indices(marks.shape).reshape(2, -1)
    fenced = np.pad(wall, 1, constant_values=True)
    blocked = [fenced[y + 1 + dy, x + 1 + dx] | wall.ravel() for dx, dy in MOVES]
    next_cell = cells[:, None] + ~np.transpose(blocked) * [dy * width + dx for dx, dy in MOVES]

    # Every move can be undone, so the distance from the goals is the distance to them.
    links = sparse.csr_matrix((np.ones(next_cell.size), (cells.repeat(4), next_cell.ravel())))
    steps = sparse.csgraph.dijkstra(
        links, indices=np.flatnonzero(goal), unweighted=True, min_only=True
    )
    starts = np.flatnonzero(marks == "S")
    for start in starts[np.isinf(steps[starts])]:
        raise InputError(
            f"the layout's walls cut the S in row {y[start] + 1}, column {x[start] + 1} off from "
            "every G"
        )
    return Layout(
        "/".join(rows), wall, goal, starts.astype(np.int32), next_cell.astype(np.int32), steps
    )


def _check(rows: tuple[str, ...]) -> None:
    if len(rows) > MAX_SIDE or any(len(row) > MAX_SIDE for row in rows):
        raise InputError(f"a layout has at most {MAX_SIDE} rows and {MAX_SIDE} columns")
    for number, row in enumerate(rows, 1):
        if stray := re.search(r"[^SG#.]", row):
            raise InputError(
                f"row {number}, column {stray.start() + 1} of the layout is {stray[0]!r}; "
                f"use {_MARKS}"
            )
        if len(row) != len(rows[0]):
            raise InputError(
                f"row {number} of the layout has {len(row)} cells, but row 1 has {len(rows[0])}"
            )
    for mark, meaning in (("S", "start"), ("G", "goal")):
        if not any(mark in row for row in rows):
            raise InputError(f"the layout has no {meaning}: mark one with {mark}")
