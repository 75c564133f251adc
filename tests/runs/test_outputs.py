"""An output replaces no input and nothing of a run's, and a failed write loses nothing."""

import os
import resource
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from map_samples import save_map
from small_run import SETTINGS, contents

import jaxwh
from jaxwh.render import save_episode


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return jaxwh.train("CartPole-v1", tmp_path_factory.mktemp("run"), settings=SETTINGS).path


@pytest.fixture
def here(trained, jaxwh_says):
    shutil.copytree(trained, "a")
    save_map("site", np.full((60, 80), 254), image="png")
    save_map("zones", np.pad(np.zeros((9, 9)), 20, constant_values=254), image="png")
    Path("link.png").symlink_to("site.png")
    os.mkfifo("pipe.gif")
    return Path()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("render WarehouseLidar-v0 --set map=site.yaml --out site.png", "the map's own image"),
        ("render WarehouseLidar-v0 --set map=site.yaml --out link.png", "the map's own image"),
        ("map site.yaml --set keepout=zones.yaml --out zones.png", "the map's own image"),
        ("eval a --trajectories a/checkpoints/40/state.npz", "belongs to the training in"),
        ("eval a --trajectories a/checkpoints/2/../40/state.npz", "belongs to the training in"),
        ("render CartPole-v1 --out a/learning_curve.png", "belongs to the training in"),
        ("map site.yaml --out a/map/map.png", "belongs to the training in"),
        ("render a --out pipe.gif", "not an ordinary file"),
    ],
)
def test_what_must_be_kept_is_refused_as_an_output(here, jaxwh_says, command, message):
    before = contents(here)
    code, out, err = jaxwh_says(*command.split())
    assert (code, out) == (2, "") and message in err and contents(here) == before


def test_the_functions_refuse_it_too(here):
    run, key = jaxwh.load("a"), jax.random.key(0)
    with pytest.raises(ValueError, match="belongs to"):
        jaxwh.save_trajectories(
            run.env, run.params, run.policy, key, 2, "a/checkpoints/2/state.npz"
        )
    env, params = jaxwh.make("WarehouseLidar-v0", map="site.yaml")
    with pytest.raises(ValueError, match="own image"):
        save_episode(jaxwh.wrappers.WithState(env), params, None, key, "site.png")


@pytest.mark.parametrize(
    "command",
    [
        "render a --out old.gif",
        "render a --out old.png",
        "render a --out old.mp4",
        "eval a --episodes 50 --trajectories old.npz",
        "map site.yaml --out old.png",
    ],
)
def test_a_failed_write_names_the_file_and_leaves_the_old_one(here, jaxwh_says, command):
    name = command.split()[-1]
    Path(name).touch(0o600)
    assert jaxwh_says(*command.split())[0] == 0  # which also fills the compilation cache
    assert Path(name).stat().st_mode & 0o777 == 0o600
    before, limits = contents(here), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (Path(name).stat().st_size // 2, limits[1]))
    try:
        code, _, err = jaxwh_says(*command.split())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert code == 1 and name in err.splitlines()[-1] and contents(here) == before
