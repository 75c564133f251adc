"""Long warehouse episodes, step for step as the release played them.

Each step starts from the release's own state. Left to run free, one rounding on another CPU could
turn a pedestrian the other way, and nothing after that could be compared.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pins import EPISODES, HERE, make, name_of, named, outputs, pooled

# Of 255 for the camera. Both are means over an eighth of the image.
SLACK = {"obs/camera": 0.5, "obs/depth": 0.05}
KNIFE_EDGES = 3  # in 2,800 steps: a beam that grazes a corner, or a choice at its very threshold


def replay(name, pinned):
    envs, params = make(name)

    def step(state, row):
        obs, after, *rest = envs.step(state, row["action"], params)
        theirs = jax.tree.map_with_path(
            lambda path, own: row.get(f"state/{name_of(path)}", own), after.env_state
        )
        ours = {"state": after.env_state, "action": row["action"], **outputs(obs, *rest)}
        return after.replace(env_state=theirs), ours

    obs, state = envs.reset(jax.random.key(pinned["seed"]), params)
    rows = {k: jnp.asarray(x) for k, x in pinned.items() if k.startswith(("state/", "action"))}
    first = {"first": {"state": state.env_state, "obs": pooled(obs)}}
    return named(first | jax.jit(lambda *args: jax.lax.scan(step, *args)[1])(state, rows))


@pytest.mark.parametrize("name", EPISODES)
def test_every_step_is_the_releases(name):
    pinned = dict(np.load(HERE / f"{name}.npz"))
    assert pinned["delivered"].any() and pinned["collided"].any() and pinned["truncated"].any()
    now = replay(name, pinned)
    differs = {}
    for part, then in pinned.items():
        if part != "seed":
            slack = SLACK.get(part.removeprefix("first/"), 2e-4)
            assert (now[part].dtype, now[part].shape) == (then.dtype, then.shape), part
            differs[part] = ~np.isclose(now[part], then, rtol=0, atol=slack)
    strict = "first/", "reward", "terminated", "truncated", "delivered", "collided", "hit"
    assert [
        k for k, x in differs.items() if k.startswith((*strict, "state/robot")) and x.any()
    ] == []
    steps = {k: x.reshape(*x.shape[:2], -1).any(-1) for k, x in differs.items() if "first" not in k}
    counts = {part: x.sum() for part, x in steps.items() if x.any()}
    assert np.any(list(steps.values()), 0).sum() <= KNIFE_EDGES, counts
