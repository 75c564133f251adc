"""Figures and saved episodes, against SciPy and against sums over a plain rollout."""

import dataclasses
import functools
import itertools

import jax
import numpy as np
import pytest
from floor_plan import points
from scipy import stats
from toys import Everything, Fuse, ToyParams, always

import jaxwh
from jaxwh.batch.recording import watch
from jaxwh.envs.warehouse.baselines import route_follower
from jaxwh.envs.warehouse.types import Hit
from jaxwh.render import record_episode
from jaxwh.reports import intervals
from jaxwh.wrappers import WithState

KEY = jax.random.key(0)


@pytest.mark.parametrize(("hits", "count"), [(0, 1), (0, 50), (7, 20), (1900, 2000), (30, 30)])
def test_a_rates_interval_is_wilsons(hits, count):
    expected = stats.binomtest(hits, count).proportion_ci(method="wilson")
    got = intervals.rate(np.arange(count) < hits)
    np.testing.assert_allclose(got, [hits / count, *expected], atol=1e-6)


def test_a_means_interval_is_students():
    values = np.random.default_rng(0).normal(size=9)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    np.testing.assert_allclose(intervals.mean(values), [values.mean(), *expected])
    np.testing.assert_equal(intervals.mean(values[:1]), (values[0], np.nan, np.nan))
    assert np.isnan(intervals.mean(values[:0])).all()


@functools.cache
def follower():
    bare, params = jaxwh.make("WarehouseLidar-v0", layouts="fixed", max_steps_in_episode=370)
    return WithState(bare), params, route_follower(bare)


def circling_fleet():
    people = {"num_pedestrians": 4, "num_forklifts": 0}
    env, params = jaxwh.make(
        "WarehouseFleet-v0", layouts="fixed", num_robots=3, num_beams=1, **people
    )
    return env, params.replace(max_steps_in_episode=300), always([[0.0, 0.3]] * 3)


def test_each_episodes_measures_are_those_of_its_states():
    (env, params, policy), count = follower(), 60
    bare = env.unwrapped
    played = jaxwh.assess(env, params, policy, KEY, count)
    steps = jax.device_get(jaxwh.rollout(env, params, policy, KEY, count, 370, keep_state=True))
    each, state = played.episodes, steps.state
    robot, people = (points(part.x, part.y) for part in (state.robot, state.pedestrians))
    near = abs(people - robot[..., None]) < 0.55 + 0.3
    moving = abs(state.robot.left_speed + state.robot.right_speed) / 2 > 0.3
    for index, last in enumerate(np.argmax(steps.terminated | steps.truncated, 0)):
        assert each["hit"][index] == steps.info["hit"][last, index]
        assert each["seconds"][index] == pytest.approx(0.05 * (last + 1))
        path = np.r_[robot[: last + 1, index], points(each["final_x"], each["final_y"])[index]]
        assert each["metres"][index] == pytest.approx(abs(np.diff(path)).sum(), abs=0.01)
        straight = abs(points(*bare.floor.docks[state.dock[0, index]]) - path[0]) - 0.6
        assert straight - 0.1 < each["shortest_metres"][index] < 1.25 * straight
        passes = sum(
            close and any(moving[t, index] for t in times)
            for person in near[: last + 1, index].T
            for close, times in itertools.groupby(range(last + 1), person.__getitem__)
        )
        assert each["near_misses"][index] == passes - (each["hit"][index] == 4)

    for index in range(5):
        state = record_episode(env, params, policy, KEY, index).states
        robot, people = (points(part.x, part.y) for part in (state.robot, state.pedestrians))
        gaps = abs(people - robot[:, None])[1:].min(1) - 0.55
        assert each["least_distance_to_person"][index] == pytest.approx(
            max(gaps.min(), 0), abs=1e-5
        )
        assert each["seconds_near_people"][index] == pytest.approx(0.05 * (gaps < 0.5).sum())
        left, right = state.robot.left_speed, state.robot.right_speed
        acceleration = np.diff(left + right) / 2 / 0.05
        rides = acceleration, np.diff(acceleration, prepend=0) / 0.05, np.diff(right - left) / 0.025
        for name, ride in zip(("acceleration", "jerk", "turn_acceleration"), rides, strict=True):
            assert each[f"rms_{name}"][index] == pytest.approx(np.sqrt(np.mean(ride**2)), rel=1e-4)

    figures = {name: estimate.value for name, estimate in played.figures.items()}
    for name in ("delivery_rate", "collision_rate", "timeout_rate", "mean_return"):
        assert 0 != figures[name] == pytest.approx(played.scores[name], rel=1e-4)
    kinds = sum(x for name, x in figures.items() if name.endswith("_collision_rate"))
    assert kinds == pytest.approx(figures["collision_rate"]) and figures["near_misses"] > 0
    assert 0.97 * figures["delivery_rate"] < figures["spl"] <= figures["delivery_rate"]
    assert 16 < figures["seconds_to_deliver"] < 18.5
    hundreds_of_km, hit = each["metres"].sum() / 1e5, each["hit"]
    assert figures["collisions_per_100km"] == pytest.approx((hit > 0).sum() / hundreds_of_km)
    assert figures["people_hit_per_100km"] == pytest.approx((hit == 4).sum() / hundreds_of_km)
    assert (
        figures["collided_moving_rate"] == figures["collision_rate"]
        and 1 < figures["impact_speed"] <= 1.5
    )
    standing = dataclasses.replace(played, episodes=each | {"was_moving": np.zeros(count, bool)})
    assert standing.figures["run_into_rate"].value == np.isin(hit, [3, 4]).mean()


@pytest.mark.slow
@pytest.mark.parametrize("setup", [follower, circling_fleet])
def test_contacts_are_split_by_the_robots_velocity_towards_the_person(setup):
    (env, params, policy), count = setup(), 60
    params = params.replace(inattentive_share=1.0, pedestrian_speed=2.5)
    played = jaxwh.assess(env, params, policy, KEY, count)

    drove, contacts = np.zeros(count), np.zeros(count)
    for chunk in watch(env, params, policy, KEY, np.arange(count)):
        states = chunk.rows.before, chunk.rows.after
        robots = (x.robots if env.agent_shape else x.robot for x in states)
        start, end = (points(x.x, x.y).reshape(*chunk.live.shape, -1, 1) for x in robots)
        offset = points(states[1].pedestrians.x, states[1].pedestrians.y)[:, :, None] - end
        towards = (abs(offset + end - start) - abs(offset)) / 0.05
        hit = (chunk.rows.info["hit"] == Hit.PEDESTRIAN).reshape(offset.shape[:3])
        hit &= chunk.live[..., None]
        contacts[chunk.episode] += hit.sum((0, 2))
        drove[chunk.episode] += (hit & ((towards > 0.05) & (abs(offset) <= 0.55)).any(-1)).sum(
            (0, 2)
        )
    np.testing.assert_array_equal(played.episodes["drove_into_person"], drove)
    assert 0 < drove.sum() < contacts.sum()

    figures = {name: x.value for name, x in played.figures.items()}
    either, share = figures["pedestrian_collision_rate"], drove.sum() / contacts.sum()
    assert figures["drove_into_person_rate"] == pytest.approx(share * either)
    assert figures["walked_into_rate"] == pytest.approx((1 - share) * either)
    per_100km = figures["people_driven_into_per_100km"]
    assert per_100km == pytest.approx(share * figures["people_hit_per_100km"])


@pytest.mark.parametrize("env", [Fuse(short=3, long=60), Everything()])
def test_saved_episodes_are_the_first_of_a_rollout(env, tmp_path):
    params, path = ToyParams(max_steps_in_episode=40), tmp_path / "new" / "a.NPZ"
    policy = jaxwh.random_policy(env, params)
    jaxwh.save_trajectories(env, params, policy, KEY, 9, path)
    saved = dict(np.load(path, allow_pickle=False))
    steps = jaxwh.rollout(env, params, policy, KEY, 9, 40, keep_final_observation=True)
    lasts = np.argmax(steps.terminated | steps.truncated, 0)
    np.testing.assert_array_equal(saved["lengths"], lasts + 1)

    def named(name, tree):
        for place, x in jax.tree.leaves_with_path({name: tree}):
            yield saved[jax.tree_util.keystr(place, simple=True, separator="/")], np.asarray(x)

    for index, last in enumerate(lasts):
        for name in ("obs", "action", "reward", "terminated", "truncated"):
            for got, x in named(name, getattr(steps, name)):
                np.testing.assert_array_equal(got[saved["episode"] == index], x[: last + 1, index])
        for got, x in named("final_obs", steps.info["final_observation"]):
            np.testing.assert_array_equal(got[index], x[last, index])


def test_too_many_images_are_refused_before_any_is_drawn(tmp_path):
    env, params = jaxwh.make("Warehouse-v0")
    with pytest.raises(ValueError, match="save at most 452 to a file"):
        jaxwh.save_trajectories(env, params, None, KEY, 1000, tmp_path / "a.npz")
