"""Read the `.npz` files that `save_trajectories` writes."""

import dataclasses
import json
import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxwh.core.errors import InputError, check_count
from jaxwh.core.registry import as_plain
from jaxwh.core.spaces import Space
from jaxwh.core.spaces.parts import map_parts
from jaxwh.reports.minari_dataset import write_minari
from jaxwh.reports.space_records import from_record

FORMAT_VERSION = 2  # a file of format 1 has neither `metadata` nor `outcomes`
METADATA, OUTCOMES = "metadata", "outcomes"

_STEP_ARRAYS = "obs", "action", "reward", "terminated", "truncated"
_SPACES = {"obs": "observation_space", "final_obs": "observation_space", "action": "action_space"}
_FACTS = "env_id", "digests", "seed", "version"


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class SavedTrajectories:
    """The result of `jaxwh.load_trajectories`: whole episodes, one after another, in NumPy.

    A file from jaxwh 0.2 has only the attributes up to `final_obs`. The others are then
    None or empty.

    Attributes:
        obs: the observations before each action, [steps, ...], in dicts and tuples like the space.
        action: the policy's actions before any clipping, [steps, ...].
        reward: float32 [steps], or [steps, agents] in a multi-agent environment.
        terminated: bool [steps], whether each step terminated its episode.
        truncated: bool [steps], whether each step reached the time limit.
        episode: the number of each step's episode, [steps].
        lengths: the number of rows of each episode, [episodes].
        final_obs: the observation after each episode's last step, [episodes, ...].
        outcomes: arrays [episodes] by name: `return`, `steps`, `timed_out`, and the environment's
            own, such as `delivered` and `collided`.
        env_id: the environment's id.
        settings: all its options and params. A map or a robot is given by its name.
        digests: the SHA-256 of each map, mask and robot among the settings.
        wrappers: the class names of the wrappers around the environment, from the outermost.
        seed: the seed of the episodes, or None if their key was not `jax.random.key(seed)`.
        key_data: the uint32 words of that key, which `jax.random.wrap_key_data` takes.
        version: the version of jaxwh that wrote the file.
        observation_space: the space of one observation.
        action_space: the space of one action.
    """

    obs: Any
    action: Any
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    episode: np.ndarray
    lengths: np.ndarray
    final_obs: Any
    outcomes: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    env_id: str | None = None
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    digests: dict[str, str] = dataclasses.field(default_factory=dict)
    wrappers: tuple[str, ...] = ()
    seed: int | None = None
    key_data: np.ndarray | None = None
    version: str | None = None
    observation_space: Space | None = None
    action_space: Space | None = None

    def __repr__(self) -> str:
        where = f" of {self.env_id}" if self.env_id else ""
        return f"<{len(self.lengths):,} episodes{where}, {len(self.reward):,} steps>"

    @property
    def next_obs(self) -> Any:
        """The observations after each action, [steps, ...]. Each access builds a new copy."""

        def shifted(obs: np.ndarray, final: np.ndarray) -> np.ndarray:
            after = np.roll(obs, -1, axis=0)
            after[self.lengths.cumsum() - 1] = final
            return after

        return jax.tree.map(shifted, self.obs, self.final_obs)

    def steps_of(self, episode: int) -> dict[str, Any]:
        """Select one episode.

        Args:
            episode: its number, from 0.

        Returns:
            Its rows of `obs`, `action`, `reward`, `terminated` and `truncated`, each [length, ...].
        """
        check_count("episode", episode, 0, len(self.lengths) - 1)
        start = int(self.lengths[:episode].sum())
        rows = slice(start, start + self.lengths[episode])
        return jax.tree.map(lambda x: x[rows], {k: getattr(self, k) for k in _STEP_ARRAYS})

    def to_minari(
        self,
        dataset_id: str,
        *,
        algorithm_name: str | None = None,
        author: str | Sequence[str] | None = None,
        author_email: str | Sequence[str] | None = None,
        code_permalink: str | None = None,
        description: str | None = None,
    ) -> Any:
        """Write the episodes as a local Minari dataset. This needs the extra `minari`.

        Nothing is uploaded. Actions are clipped to the action space, and images are stored without
        loss. Each episode's metadata has its outcomes, and the dataset's has the env id, settings,
        seed and version under `jaxwh`. A fleet's reward is the sum over its robots, whose own
        rewards are in the info `agent_rewards`.

        `dataset.recover_environment()` works for a registered single-agent env with no wrappers.
        Give it any map's or robot's file, as in `map="depot.yaml"`.

        Args:
            dataset_id: a new id, as `namespace/name-v0`. The dataset goes in Minari's folder, which
                is `MINARI_DATASETS_PATH` or else `~/.minari/datasets`.
            algorithm_name: the name of the policy, for the dataset's metadata.
            author: one or several authors, for the metadata.
            author_email: the authors' email addresses, for the metadata.
            code_permalink: a link to the code that made the data, for the metadata.
            description: a description of the data, for the metadata.

        Returns:
            The `minari.MinariDataset`, as `minari.load_dataset(dataset_id)` gives it.

        Raises:
            InputError: if the id is taken. An existing dataset is never replaced.
        """
        texts = {"algorithm_name": algorithm_name, "code_permalink": code_permalink}
        people = {"author": author, "author_email": author_email}
        about: dict[str, Any] = {
            k: str(x) for k, x in (texts | {"description": description}).items() if x
        }
        about |= {k: {x} if isinstance(x, str) else set(x) for k, x in people.items() if x}
        return write_minari(self, dataset_id, about)


def load_trajectories(path: str | os.PathLike[str]) -> SavedTrajectories:
    """Read saved episodes. Nothing in the file is unpickled, and no module that it names is run.

    Args:
        path: an `.npz` file from `save_trajectories` or `jaxwh eval --trajectories`.

    Returns:
        The episodes, with the environment, settings and seed that they came from.

    Raises:
        InputError: if the file is missing, damaged, of another kind or from a newer jaxwh.
    """
    if not Path(path).is_file():
        raise InputError(f"there is no file {path}; jaxwh eval --trajectories writes one")
    try:
        if not zipfile.is_zipfile(path):
            raise ValueError("it is not a complete .npz file")
        with np.load(path, allow_pickle=False) as file:
            return _from_arrays(dict(file))
    except (
        *(ValueError, TypeError, KeyError, AttributeError),  # from unexpected contents
        *(EOFError, zipfile.BadZipFile, zlib.error),
    ) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"cannot read trajectories from {path}: {cause}") from error


def array_names(tree: Any) -> dict[str, Any]:
    """Return the leaves of `tree` by the names that they have in a file, such as `obs/lidar`."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(place, simple=True, separator="/"): x for place, x in leaves}


def _from_arrays(arrays: dict[str, np.ndarray]) -> SavedTrajectories:
    facts = _facts(json.loads(arrays[METADATA].item())) if METADATA in arrays else {}
    each_step = {k: _tree(arrays, k, facts.get(_SPACES.get(k, ""))) for k in _STEP_ARRAYS}
    each_step["episode"], lengths = arrays["episode"], arrays["lengths"]
    each_episode = {
        "final_obs": _tree(arrays, "final_obs", facts.get(_SPACES["final_obs"])),
        OUTCOMES: _under(arrays, OUTCOMES),
    }
    for group, rows in ((each_step, lengths.sum()), (each_episode, len(lengths))):
        for name, array in array_names(group).items():
            if len(array) != rows:
                raise ValueError(f"{name} has {len(array):,} rows, where lengths implies {rows:,}")
    return SavedTrajectories(lengths=lengths, **each_step, **each_episode, **facts)


def _facts(metadata: Mapping[str, Any]) -> dict[str, Any]:
    if metadata["format_version"] > FORMAT_VERSION:
        raise ValueError(f"jaxwh {metadata['version']} wrote it in a newer format; upgrade jaxwh")
    return {
        **{name: metadata[name] for name in _FACTS},
        **{name: metadata[name] and from_record(metadata[name]) for name in _SPACES.values()},
        "settings": {name: as_plain(x) for name, x in metadata["settings"].items()},
        "wrappers": tuple(metadata["wrappers"]),
        "key_data": np.array(metadata["key_data"], np.uint32),
    }


def _under(arrays: Mapping[str, Any], name: str) -> dict[str, Any]:
    return {k.removeprefix(f"{name}/"): x for k, x in arrays.items() if k.startswith(f"{name}/")}


def _tree(arrays: Mapping[str, Any], name: str, space: Space | None = None) -> Any:
    """Return the arrays under `name`, nested like `space`, or else as their names suggest."""
    if not (parts := _under(arrays, name)):
        return arrays[name]
    if space is not None:
        outline = map_parts(lambda part: 0, space)
        if (names := array_names(outline)).keys() == parts.keys():
            return jax.tree.unflatten(jax.tree.structure(outline), [parts[k] for k in names])
    nested = {key: _tree(parts, key) for key in dict.fromkeys(k.partition("/")[0] for k in parts)}
    is_tuple = list(nested) == [str(index) for index in range(len(nested))]
    return tuple(nested.values()) if is_tuple else nested
