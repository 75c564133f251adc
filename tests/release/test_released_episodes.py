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


def differences(name):
    """For each part that is pinned, bool [steps, instances]; for the first state, [instances]."""
    pinned = dict(np.load(HERE / f"{name}.npz"))
    assert pinned["delivered"].any() and pinned["collided"].any() and pinned["truncated"].any()
    now, differs = replay(name, pinned), {}
    for part, then in pinned.items():
        if part != "seed":
            assert (now[part].dtype, now[part].shape) == (then.dtype, then.shape), part
            slack = SLACK.get(part.removeprefix("first/"), 2e-4)
            apart = ~np.isclose(now[part], then, rtol=0, atol=slack)
            differs[part] = apart.any(tuple(range(1 if "first/" in part else 2, apart.ndim)))
    return differs


def count(differs, *words):
    """The steps in which a part differs that has one of these words in its name."""
    chosen = {k: x for k, x in differs.items() if any(word in k for word in words)}
    starts = sum(x.sum() for x in chosen.values() if x.ndim == 1)
    return starts + np.any([x for x in chosen.values() if x.ndim == 2], 0).sum()


EXACT = "robot", "dock", "layout", "time", "action", "goal", "reward", "terminated", "truncated"
EXACT += "delivered", "collided", "hit"


@pytest.mark.parametrize("name", [name for name in EPISODES if name != "map"])
def test_every_step_is_the_releases(name):
    differs = differences(name)
    found = {part: x.sum() for part, x in differs.items() if x.any()}
    assert count(differs, *EXACT, "first/") == 0 and count(differs, "") <= KNIFE_EDGES, found


def test_on_a_map_only_the_traffic_has_been_corrected():
    """Forklifts start elsewhere, and traffic does otherwise where it is close or held up."""
    differs = differences("map")
    assert count(differs, *EXACT) == 0
    assert count(differs, "") < 300  # of 2,800; the correction changed 284
    traffic = np.any(
        [x for k, x in differs.items() if k.startswith(("state/ped", "state/fork"))], 0
    )
    assert (differs["obs/lidar"] & ~traffic).sum() <= KNIFE_EDGES
