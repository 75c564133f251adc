"""Replay the pinned episodes, and count the steps that differ. `make bench-gpu` uses this too.

Each step starts from the release's own state. Left to run free, one rounding on another CPU could
turn a pedestrian the other way, and nothing after that could be compared.
"""

import jax
import jax.numpy as jnp
import numpy as np
from pins import HERE, make, name_of, named, outputs, pooled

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
