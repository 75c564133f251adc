"""Roaming people over seeded episodes, against brute-force geometry."""

import functools
import math

import floor_plan
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from floor_plan import PERSON, ROBOT, corners, distance_to_polygon, points

import jaxwh
from jaxwh.core.trees import as_32_bit

ROAMERS, WALKERS, EPISODES, STEPS = 6, 2, 32, 500
PEOPLE = {"num_roamers": ROAMERS, "num_pedestrians": WALKERS, "num_forklifts": 1, "num_beams": 1}
# Cells of 1 m: a hall with a post and a sealed room, and a side room behind a door.
PLAN = [
    "..............#....",
    "..............#....",
    "...####.......#....",
    "...#..#............",
    "...####.......#....",
    "..............#....",
    "..........#...#....",
    "..............#....",
]
FLOORS = {
    "halls": ("WarehouseLidar-v0", {"layouts": "test"}),
    "fleet on a map": ("WarehouseFleet-v0", {"map": "\n".join(PLAN), "num_robots": 2}),
}

pytestmark = pytest.mark.filterwarnings("ignore:.*its largest part")


@functools.partial(jax.jit, static_argnums=0)
def _play(env, params, throttle):
    def step(state, key):
        action = jnp.zeros_like(state.last_action)
        if not env.agent_shape:  # straight at the dock, through anything
            cos, sin, _ = env.get_obs(state, params)["goal"]
            action = throttle * (jnp.maximum(cos, 0) + sin * jnp.array([-0.5, 0.5]))
        return as_32_bit(env.transition(key, state, action, params)[0]), state

    def episode(key):
        start = as_32_bit(env.initial_state(key, params))
        return jax.lax.scan(step, start, jax.random.split(key, STEPS))[1]

    return jax.vmap(episode, out_axes=1)(jax.random.split(jax.random.key(0), EPISODES))


@functools.cache
def play(floor, throttle=0.0, **changes):
    """The env, and its states [time, episode], which go on after any collision."""
    env_id, settings = FLOORS[floor]
    env, params = jaxwh.make(env_id, **settings, **PEOPLE, roamer_group_size=3.0)
    return env, jax.device_get(_play(env, as_32_bit(params.replace(**changes)), throttle))


def places(state):
    """Complex [time, episode, people], and NaN for anyone who is off the floor."""
    people = state.pedestrians
    return np.where(people.pace > 0, points(people.x, people.y), np.nan)


def velocities(state):
    return points(state.pedestrians.vx, state.pedestrians.vy)[..., WALKERS:]


def from_robots(state):
    """Complex [time, episode, robots, people]."""
    robots = state.robots if hasattr(state, "robots") else state.robot
    at = points(robots.x, robots.y).reshape(STEPS, EPISODES, -1, 1)
    return places(state)[..., None, :] - at


def fixtures(env, layout):
    """The polygon that people must stay inside, and those that they must stay out of."""
    if not env.is_mapped:
        return corners(*env.floors[layout].bounds), floor_plan.fixtures(env.floors[layout])
    row, column = np.nonzero(np.array([list(line) for line in PLAN[::-1]]) == "#")
    return corners(9.5, 4, 9.5, 4), corners(column + 0.5, row + 0.5, 0.5, 0.5)


@pytest.mark.parametrize("floor", FLOORS)
@pytest.mark.slow
def test_they_touch_nothing(floor):
    env, state = play(floor)
    people = places(state)
    assert np.isnan(people[0]).mean() < 0.1
    for episode, layout in enumerate(state.layout[0]):
        walls, solids = fixtures(env, layout)
        own = people[::3, episode, state.pedestrians.pace[0, episode] > 0]
        assert distance_to_polygon(own, walls).max() < -PERSON
        assert distance_to_polygon(own[..., None], solids).min() > PERSON
        assert not (env.is_mapped and (abs(own - (5 + 4.5j)) < 1).any())  # the sealed room
    first, second = np.triu_indices(WALKERS + ROAMERS, 1)
    assert 2 * PERSON < np.nanmin(abs(people[..., first] - people[..., second])) < 0.6
    assert PERSON < np.nanmin(distance_to_polygon(people, floor_plan.forklifts(state))) < 0.4
    assert PERSON + ROBOT < np.nanmin(abs(from_robots(state)[..., WALKERS:])) < 0.7


@pytest.mark.parametrize("floor", FLOORS)
@pytest.mark.slow
def test_they_never_jump_and_nobody_is_stuck(floor):
    _, state = play(floor)
    people = places(state)
    steps = np.nan_to_num(np.diff(people[..., WALKERS:], axis=0))
    np.testing.assert_allclose(steps / 0.05, velocities(state)[1:], atol=1e-3)
    assert abs(steps).max() / 0.05 < 2
    # In the last 15 s, whoever was not pausing for most of it has got somewhere.
    roamed = np.ptp(people[200:].real, axis=0) + np.ptp(people[200:].imag, axis=0)
    assert not (roamed < 0.5)[state.pedestrians.paused[200:].mean(0) < 0.5].any()
    assert np.nanmedian(roamed[:, WALKERS:]) > 6


@pytest.mark.slow
def test_they_walk_at_any_speed_in_any_direction_and_stop_and_turn_abruptly():
    _, state = play("halls")
    velocity = velocities(state)
    walking = velocity[abs(velocity) > 0.2]
    assert np.histogram(abs(walking), np.linspace(0.4, 2, 5))[0].min() > 0.1 * walking.size
    directions, _ = np.histogram(np.angle(walking), 16, (-math.pi, math.pi))
    assert directions.min() > 0.02 * walking.size
    before, after = velocity[:-12], velocity[12:]  # 0.6 s apart
    brisk = abs(before) > 1
    assert 0.02 < (abs(after[brisk]) < 0.4).mean() < 0.2
    turned = (abs(after) > 0.5) & ((after * before.conj()).real < 0)
    assert 0.02 < turned[brisk].mean() < 0.2


@pytest.mark.slow
def test_groups_have_the_size_that_is_asked_for_and_stay_together():
    def companions(**changes):
        """The mean number of others within 2 m who have the same pace, after 10 s."""
        _, state = play("halls", **changes)
        people, pace = places(state)[200], state.pedestrians.pace[0]
        near = abs(people[:, None] - people[..., None]) < 2
        return (near & (pace[:, None] == pace[..., None]))[:, WALKERS:].sum(-1).mean() - 1

    # Each joins the one before with probability 2/3, so two who are k apart do with (2/3)^k.
    expected = sum(2 * (ROAMERS - k) * (2 / 3) ** k for k in range(1, ROAMERS)) / ROAMERS
    assert 0.6 * expected < companions() < 1.1 * expected
    assert companions(roamer_group_size=1.0) <= 0


@pytest.mark.slow
def test_they_start_clear_of_the_robot_and_meet_it_from_every_side():
    def encounters(attraction):
        """Counts by kind of those who come within 1.5 m of a robot that drives at 0.6 m/s."""
        _, state = play("halls", 0.4, inattentive_share=1.0, roamer_attraction=attraction)
        facing = np.exp(1j * state.robot.heading)[..., None]
        offset, velocity = (
            from_robots(state)[:, :, 0, WALKERS:] / facing,
            velocities(state) / facing,
        )
        assert np.nanmin(abs(offset[0])) > 2.2 + ROBOT
        meets = (abs(offset) < 1.5) & (abs(np.roll(offset, 1, 0)) >= 1.5) & (abs(velocity) > 0.2)
        course = abs(np.angle(velocity)) / math.pi
        kinds = course > 0.75, abs(course - 0.5) < 0.25, (course < 0.25) & (offset.real < 0)
        return np.array([(meets & kind).sum() for kind in kinds]) / EPISODES

    head_on, crossing, overtaking = usual = encounters(0.5)
    assert head_on > 0.8 and crossing > 0.5 and overtaking > 0.2
    assert usual.sum() > 1.3 * encounters(0.0).sum()


@pytest.mark.parametrize("floor", FLOORS)
@pytest.mark.slow
def test_only_inattentive_people_walk_into_a_parked_robot(floor):
    def touching(**changes):
        return (abs(from_robots(play(floor, **changes)[1])) < PERSON + ROBOT).any((0, 2))

    walkers, roamers = np.split(touching(inattentive_share=1.0), [WALKERS], -1)
    assert not touching().any() and roamers.mean() > 0.15
    assert walkers.any() or floor == "halls"  # whose entrance is off the lanes


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_roamers": 65}, "num_roamers must be"),
        ({"num_roamers": 1, "layouts": "scenarios"}, "do not support roamers"),
        (
            {"num_roamers": 1, "map": "\n".join(["." * 9] * 2), "cell_size": 0.4},
            "no room for people",
        ),
        ({"roamer_group_size": 0.5, "layouts": "fixed"}, "roamer_group_size must be"),
        ({"roamer_attraction": 2, "layouts": "fixed"}, "roamer_attraction must be"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        jaxwh.make("WarehouseLidar-v0", **settings)
