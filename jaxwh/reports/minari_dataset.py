"""Write saved trajectories as a local Minari dataset."""

import dataclasses
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import jax
import numpy as np

from jaxwh.core.errors import InputError
from jaxwh.core.extras import import_extra
from jaxwh.core.files import PARTIAL, naming
from jaxwh.core.spaces import to_gymnasium

_LIMIT = "max_steps_in_episode"


def write_minari(data: Any, dataset_id: str, about: Mapping[str, Any]) -> Any:
    """Write a dataset in a hidden folder, and move it into place once it is complete.

    Args:
        data: the `SavedTrajectories`.
        dataset_id: the id of the new dataset.
        about: entries for Minari's metadata, such as `author`.

    Returns:
        The dataset, as Minari loads it.
    """
    minari, _ = (import_extra(x, "minari", "writing a Minari dataset") for x in ("minari", "h5py"))
    from minari.dataset.minari_storage import MinariStorage
    from minari.namespace import create_namespace, list_local_namespaces

    if data.observation_space is None or data.action_space is None:
        raise InputError(
            "Minari needs the spaces, which these trajectories do not record; if they are from "
            "jaxwh 0.2, save them again"
        )
    namespace, folder = _place(dataset_id)
    spaces = to_gymnasium(data.observation_space), to_gymnasium(data.action_space)
    origin = {k: getattr(data, k) for k in ("env_id", "settings", "digests", "wrappers", "seed")}
    metadata = {"dataset_id": dataset_id, "minari_version": minari.__version__, **about}
    metadata["jaxwh"] = origin | {"version": data.version}
    if namespace and namespace not in list_local_namespaces():
        create_namespace(namespace)
    with naming(folder), tempfile.TemporaryDirectory(PARTIAL, ".", folder.parent) as hidden:
        (partial := Path(hidden, folder.name)).mkdir()
        # Minari would otherwise store images as JPEG, which is lossy.
        storage = MinariStorage.new(partial / "data", *spaces, _env_spec(data), jpeg_encoding=False)
        storage.update_metadata(metadata)
        storage.update_episodes(_episodes(data, *spaces))
        storage.update_episode_metadata(
            {name: x[episode].item() for name, x in data.outcomes.items()}
            for episode in range(len(data.lengths))
        )
        partial.rename(folder)  # this fails if another process has created the dataset meanwhile
    return minari.load_dataset(dataset_id)


def _place(dataset_id: str) -> tuple[str | None, Path]:
    """The namespace and the folder of a dataset that does not exist yet."""
    from minari.dataset.minari_dataset import parse_dataset_id
    from minari.storage import get_dataset_path

    try:
        namespace = parse_dataset_id(dataset_id)[0]
    except (ValueError, TypeError):  # an id with no version raises `TypeError`
        raise InputError(
            f"a Minari id has the form name-v0 or namespace/name-v0, and {dataset_id!r} does not"
        ) from None
    folder = get_dataset_path(dataset_id).absolute()  # Minari cannot write to a relative path
    if os.path.lexists(folder):
        raise InputError(
            f"the Minari dataset {dataset_id} already exists, in {folder}; choose another version, "
            f"or remove it with minari.delete_dataset({dataset_id!r})"
        )
    return namespace, folder


def _env_spec(data: Any) -> Any:
    """The spec for `recover_environment`, if Gymnasium can make the env that the data are from."""
    spec = gymnasium.registry.get(f"jaxwh/{data.env_id}")
    is_multi_agent, limit = data.reward.ndim > 1, data.settings.get(_LIMIT)
    if spec is None or data.wrappers or is_multi_agent or not isinstance(limit, int):
        return None
    return dataclasses.replace(spec, kwargs=spec.kwargs | data.settings, max_episode_steps=limit)


def _episodes(data: Any, observation_space: Any, action_space: Any) -> Iterator[Any]:
    """Yield Minari episodes, with a scalar reward and one more observation and info than steps."""
    from minari.data_collector import EpisodeBuffer

    for episode in range(len(data.lengths)):
        steps = data.steps_of(episode)
        obs = jax.tree.map(
            lambda x, final, at=episode: np.concatenate([x, final[at, None]]),
            steps["obs"],
            data.final_obs,
        )
        reward, infos = steps["reward"], {}
        if reward.ndim > 1:
            reward, infos = reward.sum(1), {"agent_rewards": np.insert(reward, 0, 0, axis=0)}
        yield EpisodeBuffer(
            observations=_in_space(observation_space, obs, clip=False),
            actions=_in_space(action_space, steps["action"], clip=True),
            rewards=reward,
            terminations=steps["terminated"],
            truncations=steps["truncated"],
            infos=infos,
        )


def _in_space(space: Any, rows: Any, clip: bool) -> Any:
    """Cast `rows` to a Gymnasium space's dtypes. With `clip`, clip actions as the env did."""
    if isinstance(space, gymnasium.spaces.Dict):
        return {name: _in_space(part, rows[name], clip) for name, part in space.items()}
    if isinstance(space, gymnasium.spaces.Tuple):
        return tuple(_in_space(part, x, clip) for part, x in zip(space, rows, strict=True))
    if clip and isinstance(space, gymnasium.spaces.Box):
        rounds = rows.dtype.kind == "f" and np.dtype(space.dtype).kind != "f"
        rows = np.clip(np.round(rows) if rounds else rows, space.low, space.high)
    return rows.astype(space.dtype)
