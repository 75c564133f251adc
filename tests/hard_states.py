"""States for the control tasks: half anywhere, and half at walls, speed limits and endings."""

import jax
import numpy as np

COUNT = 10_000


def states(env_id, seed=0):
    """float32 [COUNT, n], in the order of Gymnasium's `state`."""
    rng, (high, edges) = np.random.default_rng(seed), _TASKS[env_id.partition("-")[0]]
    low = [-1.2, -0.07] if env_id.startswith("MountainCar") else np.negative(high)
    drawn = rng.uniform(low, high, (COUNT, len(high)))
    for rows, edge in zip(np.array_split(drawn[COUNT // 2 :], len(edges)), edges, strict=True):
        edge(rows, rng)
    return np.clip(drawn, low, high).astype(np.float32)


def _near(column, values, spread):
    """One state in five is exactly on the value."""

    def edge(rows, rng):
        offset = rng.uniform(-spread, spread, len(rows)) * (rng.random(len(rows)) > 0.2)
        rows[:, column] = rng.choice(values, len(rows)) + offset

    return edge


def _creeping_at_the_goal(rows, rng):
    rows[:] = rng.uniform([0.44, -0.004], [0.52, 0.004], rows.shape)


def _arriving(rows, rng):
    rows[:] = rng.uniform([0.44, 0], [0.52, 0.07], rows.shape)


def _tip_at_the_line(rows, rng):
    rows[:, 0] = rng.uniform(np.pi / 2, np.pi, len(rows))
    lower = np.arccos(-1 - np.cos(rows[:, 0])) + rng.normal(0, 0.1, len(rows))
    rows[:, 1] = lower - rows[:, 0]
    rows[:, :2] *= rng.choice([-1, 1], (len(rows), 1))
    rows[:, 2:] *= 0.1


_PI = np.pi
_CAR = (
    [0.6, 0.07],
    [
        _near(0, [-1.2], 0.05),
        _near(0, [0.45, 0.5, 0.6], 0.05),
        _near(1, [-0.07, 0.07], 0.003),
        _creeping_at_the_goal,
        _arriving,
    ],
)
_TASKS = {
    "CartPole": (
        [2.5, 3, 0.25, 3.5],
        [_near(0, [-2.4, 2.4], 0.05), _near(2, [-_PI / 15, _PI / 15], 0.03)],
    ),
    "MountainCar": _CAR,
    "MountainCarContinuous": _CAR,
    # Gymnasium lets the pendulum's angle wind up.
    "Pendulum": ([5 * _PI, 8], [_near(0, [-_PI, 0, _PI], 0.2), _near(1, [-8, 8], 0.8)]),
    "Acrobot": (
        [_PI, _PI, 4 * _PI, 9 * _PI],
        [
            _near(0, [-_PI, _PI], 0.1),
            _near(2, [-4 * _PI, 4 * _PI], 1),
            _near(3, [-9 * _PI, 9 * _PI], 1),
            _tip_at_the_line,
        ],
    ),
    "NonLinear": ([10, 10], [_near(0, [-10, 0, 10], 1), _near(1, [-10, 0, 10], 1)]),
}


def as_state(env, rows):
    """The env's batched state with these rows for its first fields, and zeros for the rest."""
    like = jax.eval_shape(env.reset, jax.random.key(0))[1]
    state = jax.tree.map(lambda x: np.zeros(len(rows), x.dtype), like)
    names = [name for name in vars(state) if name != "time"]
    return state.replace(**dict(zip(names, rows.T, strict=False)))
