import runpy
from pathlib import Path

import jax
import numpy as np
from PIL import Image

import jaxwh

ROOT = Path(__file__).parents[2]


def test_an_exported_policy_delivers_in_ir_sim(tmp_path):
    main = runpy.run_path(str(ROOT / "examples" / "drive_in_irsim.py"))["main"]
    here, there = main(ROOT / "tests" / "runs" / "released" / "format-7", 3, tmp_path / "a.png")
    assert here.sum() >= 2 and there.sum() >= 2 and Image.open(tmp_path / "a.png").width > 300


def test_roamers_are_among_ir_sims_obstacles(tmp_path):
    world_file = runpy.run_path(str(ROOT / "examples" / "drive_in_irsim.py"))["world_file"]
    people = {"num_pedestrians": 1, "num_roamers": 2}
    env, params = jaxwh.make("WarehouseLidar-v0", layouts="fixed", **people)
    shapes = jax.eval_shape(lambda key: env.reset(key, params)[1], jax.random.key(0))
    state = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
    world_file(env, params, state, path := tmp_path / "world.yaml")
    assert path.read_text().count("crimson") == 3
