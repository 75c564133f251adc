"""Every id's dynamics and random draws, pinned. To pin a new id, run this file as a program."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxwh

FILE = Path(__file__).with_name("golden.json")
PLAN = "\n".join(["." * 16] * 4 + ["....########...."] + ["." * 16] * 4)
CASES = {env_id: (env_id, {}) for env_id in jaxwh.registered()}
CASES["WarehouseLidar-v0 on a map"] = "WarehouseLidar-v0", {"map": PLAN, "waypoint": 2.0}
CASES["WarehouseOrders-v0"] = "WarehouseOrders-v0", {"map": PLAN, "num_robots": 2}


def trajectory(env_id, settings):
    """Four environments for 24 steps, with a reset after 16: too short for rounding to grow."""
    env, params = jaxwh.make(env_id, max_steps_in_episode=16, **settings)
    steps = jaxwh.rollout(env, params, jaxwh.random_policy(env, params), jax.random.key(0), 4, 24)
    parts = steps.obs if isinstance(steps.obs, dict) else {"obs": steps.obs}
    parts = parts | {"reward": steps.reward, "terminated": steps.terminated}
    pinned = {}
    for name, part in parts.items():
        # Sensors are pooled into eight means, so a ray that grazes an edge counts for little.
        rows = np.asarray(part, float)[[0, 8, 15, 23]].reshape(4, 4, -1)
        pinned[name] = rows.reshape(4, 4, 8, -1).mean(-1) if rows.shape[-1] >= 64 else rows
    return pinned


@pytest.mark.parametrize("name", CASES)
def test_a_key_gives_the_trajectory_that_it_always_has(name):
    golden, now = json.loads(FILE.read_text())[name], trajectory(*CASES[name])
    assert golden.keys() == now.keys()
    for part, rows in now.items():
        slack = 0.5 if part == "camera" else 1e-4  # of 255
        np.testing.assert_allclose(rows.ravel(), golden[part], rtol=1e-4, atol=slack, err_msg=part)


if __name__ == "__main__":
    pins = json.loads(FILE.read_text()) if FILE.exists() else {}
    for name in CASES.keys() - pins.keys():  # never one that is already there
        parts = trajectory(*CASES[name]).items()
        pins[name] = {part: [float(f"{x:.6g}") for x in rows.ravel()] for part, rows in parts}
    lines = (f"{json.dumps(name)}: {json.dumps(pins[name])}" for name in sorted(pins))
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
