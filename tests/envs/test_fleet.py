"""Many robots on one floor, against brute force and in scenes set up by hand."""

import chex
import floor_plan
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from floor_plan import PERSON, ROBOT, instance, points
from scipy.optimize import minimize

import jaxwh
from jaxwh.envs.warehouse.baselines import orca
from jaxwh.envs.warehouse.types import Hit, WarehouseState

KEY = jax.random.key(0)
ENV, PARAMS = jaxwh.make("WarehouseFleet-v0", num_robots=6, num_pedestrians=3, num_forklifts=1)
FLOORS = 256
KEYS = jax.random.split(KEY, FLOORS)
_step_env = jax.jit(jax.vmap(ENV.step_env, (0, 0, 0, None)))
_advance = jax.jit(jax.vmap(ENV.advance, (0, 0, 0, None)))
_observe = jax.jit(jax.vmap(ENV.get_obs, (0, None)))


@pytest.fixture(scope="module")
def starts():
    return jax.device_get(jax.jit(jax.vmap(ENV.reset, (0, None)))(KEYS, PARAMS)[1])


@pytest.fixture(scope="module")
def crowded(starts):
    """Each floor's robots are thrown down around a pedestrian, or around the forklift."""
    rng, shape = np.random.default_rng(0), starts.robots.x.shape
    people, trucks = starts.pedestrians, starts.forklifts
    near = np.where(
        np.arange(FLOORS)[:, None] % 2,
        points(people.x, people.y)[:, :1],
        points(trucks.x, trucks.y),
    )
    at = near + rng.uniform(0.3, 2.2, shape) * np.exp(2j * np.pi * rng.random(shape))
    speed = rng.uniform(0, 1.5, shape).astype("f")
    robots = starts.robots.replace(
        x=at.real.astype("f"), y=at.imag.astype("f"), left_speed=speed, right_speed=speed
    )
    return starts.replace(robots=robots)


def gaps(one):
    """[robots] for each kind of thing: metres between a robot's outline and the nearest."""
    at, floor = points(one.robots.x, one.robots.y), ENV.floors[one.layout]

    def to(polygons):
        return floor_plan.distance_to_polygon(at[:, None], polygons).min(1) - ROBOT

    between = abs(at[:, None] - at) + np.diag(np.full(len(at), np.inf))
    people = abs(at[:, None] - points(one.pedestrians.x, one.pedestrians.y))
    return {  # in the order in which they are reported
        "pedestrian": people.min(1) - ROBOT - PERSON,
        "forklift": to(floor_plan.forklifts(one)),
        "robot": between.min(1) - 2 * ROBOT,
        "fixed": np.minimum(
            to(floor_plan.fixtures(floor)),
            -to(floor_plan.corners(*floor.bounds)[None]) - 2 * ROBOT,
        ),
    }


def test_every_robots_beams_agree_with_brute_force(crowded):
    scans, compared, on_robots = np.asarray(_observe(crowded, PARAMS)["lidar"]), [], 0
    for index in range(FLOORS):
        one = instance(crowded, index)
        at = points(one.robots.x, one.robots.y)
        for robot in np.flatnonzero(np.min(list(gaps(one).values()), 0) > 0):
            pose, others = instance(one.robots, robot), np.delete(at, robot) - at[robot]
            alone = WarehouseState(0, pose, one.pedestrians, one.forklifts, 0, None, one.layout)

            def cast(angles, alone=alone, others=others):
                along = (np.exp(-1j * angles)[:, None] * others).real
                with np.errstate(invalid="ignore"):
                    entry = along - np.sqrt(along**2 - abs(others) ** 2 + ROBOT**2)
                world = floor_plan.cast(ENV, alone, angles, 6.0)
                return np.minimum(world, np.where(entry >= 0, entry, 6).min(1)), world

            angles = float(pose.heading) - np.pi + 2 * np.pi * np.arange(64) / 64
            (exact, world), *nudged = (cast(angles + d) for d in (0, -1e-6, 1e-6))
            firm = np.abs([x[0] for x in nudged] - exact).max(0) < 5e-4
            np.testing.assert_allclose(scans[index, robot, firm], exact[firm], atol=1e-3, rtol=0)
            compared.append(firm)
            on_robots += (exact < world).sum()
    assert len(compared) > 300 and np.mean(compared) > 0.999 and on_robots > 2000


def test_contact_agrees_with_brute_force(crowded):
    after, reward, terminated, info = jax.device_get(
        _advance(KEYS, crowded, np.ones((FLOORS, 6, 2), "f"), PARAMS)
    )
    seen = []
    for index in range(FLOORS):
        found = gaps(instance(after, index))
        for robot, hit in enumerate(info["hit"][index]):
            if all(abs(gap[robot]) > 1e-4 for gap in found.values()):
                expected = next((k for k, gap in found.items() if gap[robot] < 0), "nothing")
                fixed = hit in (Hit.WALL, Hit.RACK, Hit.PALLET)
                assert ("fixed" if fixed else Hit(hit).name.lower()) == expected
                seen.append(expected)
    assert np.unique_counts(seen).counts.min() > 20 and len(set(seen)) == 5
    assert (reward[info["collided"]] == -100).all() and not terminated.any()
    assert (info["collided"] == (info["hit"] > 0)).all()


def test_renumbering_the_robots_permutes_the_results(crowded):
    order = np.array([3, 0, 5, 1, 2, 4])

    def renumbered(state):
        own = (
            "robots",
            "dock",
            "last_action",
            "recent_actions",
            "in_service",
            "downtime",
            "delivered",
            "hit",
        )
        return state.replace(
            **{x: jax.tree.map(lambda a: a[:, order], getattr(state, x)) for x in own}
        )

    actions = np.random.default_rng(1).uniform(-1, 1, (FLOORS, 6, 2)).astype("f")
    states = crowded, renumbered(crowded)
    for _ in range(5):
        (ours, reward, _, info), theirs = (
            _advance(KEYS, state, action, PARAMS)
            for state, action in zip(states, (actions, actions[:, order]), strict=True)
        )
        states = ours, theirs[0]
        chex.assert_trees_all_close(renumbered(ours), theirs[0], atol=1e-5)
        each = reward, info["hit"], info["delivered"], _observe(ours, PARAMS)
        chex.assert_trees_all_close(
            jax.tree.map(lambda x: x[:, order], each),
            (theirs[1], theirs[3]["hit"], theirs[3]["delivered"], _observe(theirs[0], PARAMS)),
            atol=1e-3,
        )


def test_nobody_starts_in_contact_or_at_their_station(starts):
    assert min(x.min() for i in range(FLOORS) for x in gaps(instance(starts, i)).values()) > 0.1
    assert _observe(starts, PARAMS)["goal"][..., 2].min() > PARAMS.dock_radius
    assert len(np.unique(starts.dock)) == 32


def test_a_robot_that_delivers_gets_another_job(starts):
    goals = np.array(
        [ENV.floors[x].docks[k] for x, k in zip(starts.layout, starts.dock[:, 0], strict=True)]
    )
    x, y = starts.robots.x.copy(), starts.robots.y.copy()
    x[:, 0], y[:, 0] = goals.T
    there = starts.replace(robots=starts.robots.replace(x=x, y=y))
    obs, after, reward, terminated, info = _step_env(
        KEYS, there, np.zeros((FLOORS, 6, 2), "f"), PARAMS
    )
    done = np.asarray(info["delivered"][:, 0])
    assert (done | info["collided"][:, 0]).all() and done.mean() > 0.8 and not terminated.any()
    assert (reward[done, 0] == 100).all() and info["agent_terminated"][:, 0].all()
    assert (after.dock[done, 0] != starts.dock[done, 0]).all() and after.in_service[done, 0].all()
    assert (obs["goal"][done, 0, 2] > PARAMS.dock_radius).all()
    np.testing.assert_array_equal(after.robots.x[done, 0], x[done, 0])


def test_a_robot_that_collides_stands_for_the_stated_time_and_comes_back_on_clear_ground(crowded):
    params, forward = PARAMS.replace(recovery_seconds=0.5), np.ones((FLOORS, 6, 2), "f")
    obs, state, _, _, info = _step_env(KEYS, crowded, forward, params)
    out, stopped = np.array(info["collided"]), np.asarray(state.robots.x)
    assert not obs["goal"][out].any()
    for step in range(1, 25):
        keys = jax.random.split(jax.random.key(step), FLOORS)
        obs, state, reward, _, info = jax.device_get(_step_env(keys, state, forward, params))
        assert not (
            reward[out].any() or info["agent_active"][out].any() or info["collided"][out].any()
        )
        back = out & state.in_service
        assert back.any() == (step >= 10) or step > 11
        for index in np.flatnonzero(back.any(1)):
            assert min(x[back[index]].min() for x in gaps(instance(state, index)).values()) > 0.1
        out &= ~back
        np.testing.assert_array_equal(state.robots.x[out], stopped[out])
    assert not out.any()


def test_more_robots_than_fit_are_refused_with_the_number_that_does():
    settings = {"map": "\n".join(["." * 7] * 7), "num_pedestrians": 0, "num_forklifts": 0}
    with pytest.raises(ValueError, match=r"room for num_robots=\d+ at most") as error:
        jaxwh.make("WarehouseFleet-v0", num_robots=64, **settings)
    most = int(str(error.value).split("num_robots=")[1].split()[0])
    with pytest.raises(ValueError, match="at most"):
        jaxwh.make("WarehouseFleet-v0", num_robots=most + 1, **settings)
    env, params = jaxwh.make("WarehouseFleet-v0", num_robots=most, **settings)
    robots = jax.jit(lambda key: env.initial_state(key, params).robots)(KEY)
    at = points(robots.x, robots.y)
    assert most > 4 and np.sort(abs(at[:, None] - at))[:, 1].min() > 2 * ROBOT
    with pytest.raises(ValueError, match="from 1 to 64"):
        jaxwh.make("WarehouseFleet-v0", num_robots=65)


def test_two_robots_that_keep_to_their_orca_half_planes_stay_apart():
    """The method's theorem, and that the planes ask for no more than it needs."""
    rng, count, horizon = np.random.default_rng(0), 4000, 2.0
    p = rng.uniform(0.7, 3, count) * np.exp(2j * np.pi * rng.random(count))
    va, vb = rng.uniform(-1.5, 1.5, (2, count, 2)) @ [1, 1j]
    a = orca.Movers(0.0, 0.0, va.real, va.imag, ROBOT, 0.5)
    b = orca.Movers(p.real, p.imag, vb.real, vb.imag, ROBOT, 0.5)

    def on_the_edge(own, other, v):
        nx, ny, least = map(np.asarray, orca.half_planes(own, other, horizon))
        return v + (least - nx * v.real - ny * v.imag) * (nx + 1j * ny)

    relative = on_the_edge(a, b, va) - on_the_edge(b, a, vb)
    nearest = np.clip((p * relative.conj()).real / abs(relative) ** 2, 0, horizon)
    np.testing.assert_allclose(abs(p - nearest * relative), 2 * ROBOT, atol=1e-3)


def test_orcas_velocity_is_the_solution_of_its_quadratic_program():
    rng, solve = np.random.default_rng(0), jax.jit(orca.nearest_allowed)
    for _ in range(40):
        normal, inside = np.exp(2j * np.pi * rng.random(6)), rng.uniform(-0.9, 0.9, 2)
        rows = np.stack([normal.real, normal.imag], 1)
        least, wanted = rows @ inside - rng.uniform(0, 1, 6), rng.uniform(-1, 1, 2)
        limits = {"type": "ineq", "fun": lambda v, r=rows, c=least: [*(r @ v - c), 2.25 - v @ v]}
        best = minimize(
            lambda v, w=wanted: (v - w) @ (v - w), inside, constraints=limits, tol=1e-10
        ).x
        ours = solve(*wanted, orca.HalfPlanes(*jnp.float32([*rows.T, least])), 1.5)
        np.testing.assert_allclose(ours, best, atol=2e-3)
