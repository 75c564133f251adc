"""Several maps, from a list or a folder."""

import dataclasses
import functools
import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.floors.maps.listing import find_maps, split_sources
from jaxwh.envs.warehouse.floors.maps.plan import Plan
from jaxwh.envs.warehouse.floors.maps.reading import read_plan

MAX_MAPS = 1000
MAX_CELLS = 200_000_000  # in all

_NUMBER = re.compile(r"^\d{3}-")  # the prefix that keeps the copies in a run folder in order


@dataclasses.dataclass(frozen=True, repr=False)
class PlanSet:
    """Several maps. Two sets are equal if they hold equal plans in the same order."""

    plans: tuple[Plan, ...]
    names: tuple[str, ...] = dataclasses.field(compare=False)  # short names, used in scores

    entry = ""  # as for `Plan.entry`: the copy is opened by its folder

    def __str__(self) -> str:
        more = f" and {len(self.names) - 3:,} more" if len(self.names) > 3 else ""
        return f"the maps {', '.join(self.names[:3])}{more}"

    def __repr__(self) -> str:
        return f"<{self}>"

    @functools.cached_property
    def sha256(self) -> str:
        """A digest of all the floors and their masks."""
        return hashlib.sha256("".join(plan.sha256 for plan in self.plans).encode()).hexdigest()

    @property
    def files(self) -> dict[str, bytes]:
        """A copy of the maps and their masks by file name, with a numbered folder for each."""
        folders = (re.sub(r"[^\w .-]|[ .]$", "_", name[:50]) for name in self.names)
        return {
            f"{number:03}-{folder}/{file}": content
            for number, (plan, folder) in enumerate(zip(self.plans, folders, strict=True))
            for file, content in plan.files.items()
        }


def read_plans(source: Any) -> Plan | PlanSet:
    """Read one map or several.

    Args:
        source: a map, a folder, a list of those, or their paths separated by commas. Each map in
            a folder gets the keep-out mask that is found with it.

    Returns:
        A `Plan` if there is one map, and otherwise a `PlanSet`.
    """
    if isinstance(source, Plan | PlanSet):
        return source
    found: list[tuple[Any, Path | None, bool]] = []  # map, mask, and whether a search found it
    for part in split_sources(source):
        if isinstance(part, str | os.PathLike) and os.path.isdir(path := os.path.expanduser(part)):
            found += [(*pair, True) for pair in find_maps(Path(path)).items()]
        else:
            found.append((part, None, False))
    if not 1 <= len(found) <= MAX_MAPS:
        raise InputError(f"map takes from 1 to {MAX_MAPS:,} maps, not {len(found):,}")
    plans, cells = [], 0
    for each, mask, searched in found:
        try:
            plan = each if isinstance(each, Plan) else read_plan(each, mask=False)
        except InputError as error:
            if not searched:
                raise
            raise InputError(
                f"{error}; if it is not a map, move it out of the folder, or list the maps"
            ) from error
        plans.append(plan := plan.with_mask(read_plan(mask, mask=True)) if mask else plan)
        cells += plan.cells.size + (plan.mask.cells.size if plan.mask else 0)
        if cells > MAX_CELLS:
            raise InputError(f"the maps have over {MAX_CELLS:,} cells in all, which is the limit")
    return plans[0] if len(plans) == 1 else PlanSet(tuple(plans), _short_names(plans))


def same_floor_plan(first: Any, second: Any) -> bool:
    """Tell whether two map inputs show the same floors in the same order.

    Only the cells, the scale, the origin and the marked entrances and docks count. File names,
    image formats and keep-out masks do not.

    Args:
        first: a value of the `map` option, or None. Paths are read.
        second: another such value.

    Returns:
        Whether they are the same. The result is False if either is None.
    """
    if first is None or second is None:
        return False
    ours, theirs = ([plan.floor_sha256 for plan in _each(x)] for x in (first, second))
    return ours == theirs


def inherit_masks(source: Any, earlier: Any) -> Plan | PlanSet:
    """Read maps. A map with no keep-out mask takes the mask of the same floor in `earlier`.

    Args:
        source: a value of the `map` option.
        earlier: the value that it replaces, such as the map that a run was trained on, or None.

    Returns:
        The maps of `source`, as `read_plans` returns them.
    """
    masks = {plan.floor_sha256: plan.mask for plan in _each(earlier)} if earlier else {}
    read = read_plans(source)
    plans = tuple(plan.with_mask(plan.mask or masks.get(plan.floor_sha256)) for plan in _each(read))
    return PlanSet(plans, read.names) if isinstance(read, PlanSet) else plans[0]


def _each(source: Any) -> tuple[Plan, ...]:
    read = read_plans(source)
    return read.plans if isinstance(read, PlanSet) else (read,)


def _short_names(plans: Sequence[Plan]) -> tuple[str, ...]:
    """Name each map after its file, or its folder if the file is `map`, and number duplicates."""
    paths = [PurePath(plan.name) for plan in plans]
    names = [(x.stem == "map" and _NUMBER.sub("", x.parent.name)) or x.stem for x in paths]
    return tuple(f"{x} {i}" if names.count(x) > 1 else x for i, x in enumerate(names))
