"""A study's folder, which holds an ordinary sweep for each environment and algorithm."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jaxwh.core.errors import InputError
from jaxwh.core.files import MEMBERS, PARTIAL, write_whole
from jaxwh.runs import folder, record

STUDY_FILE, SWEEPS = "study.json", "sweeps"


class Study(NamedTuple):
    """The contents of `study.json`. Each sweep records its own settings."""

    envs: Sequence[str]
    algos: Sequence[str]
    seeds: Sequence[int]

    @classmethod
    def read(cls, path: Path) -> "Study":
        """Read the study in the folder `path`."""
        try:
            saved = json.loads((path / STUDY_FILE).read_bytes())
            for name, kind in zip(cls._fields, (str, str, int), strict=True):
                if type(saved[name]) is not list or {*map(type, saved[name])} != {kind}:
                    raise ValueError(f"its {name} are not a list of {kind.__name__}")
        except (KeyError, ValueError, TypeError) as error:
            raise record.unreadable(path / STUDY_FILE, error) from error
        return cls(*(saved[name] for name in cls._fields))

    def write(self, path: Path) -> None:
        """Save it in the folder `path`."""
        saved = {name: list(values) for name, values in self._asdict().items()}
        write_whole(path / STUDY_FILE, f"{json.dumps(saved)}\n".encode())

    def sweeps(self, path: Path) -> list[tuple[str, str, Path]]:
        """Return the env, algorithm and folder of each sweep, for a study in the folder `path`."""
        for names in (self.envs, self.algos):
            seen: dict[str, str] = {}
            for name in names:
                if (place := _folder_name(name).lower()) in seen:
                    raise InputError(
                        f"the study has {name} twice"
                        if seen[place] == name
                        else f"{seen[place]} and {name} would share a folder; rename one of them"
                    )
                seen[place] = name
        return [
            (env_id, algo, path / SWEEPS / _folder_name(env_id) / _folder_name(algo))
            for env_id in self.envs
            for algo in self.algos
        ]


def has_study(path: Path) -> bool:
    """Return whether the folder `path` holds a study."""
    return (path / STUDY_FILE).is_file()


def check_usable(path: Path, resume: bool) -> None:
    """Raise unless the folder `path` is unused, or holds a study and `resume` is set."""
    links = STUDY_FILE, "sweep.json", "sweep.png", SWEEPS, f"{SWEEPS}/*", f"{SWEEPS}/*/*"
    folder.check_no_links(path, links)
    if resume and has_study(path):
        return
    if not all(map(folder.is_untrained, path.glob(f"{SWEEPS}/*/*/{MEMBERS}/*/"))):
        if not resume:
            raise folder.taken(path, "add --resume to continue its study")
        return  # `study.json` is missing, but each sweep checks its own runs on resuming
    names = {each.name for each in path.iterdir()} if path.is_dir() else set()
    if path.is_file() or names - {SWEEPS, STUDY_FILE, STUDY_FILE + PARTIAL}:
        raise folder.taken(path, "")


def _folder_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip(".") or "-"
