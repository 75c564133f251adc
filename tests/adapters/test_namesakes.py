"""Programs written for Gymnasium's own envs, run on theirs and on ours."""

import copy

import gymnasium
import numpy as np
import pytest
from scipy import stats

import jaxwh

HALL = ("." * 120 + "\n") * 8
EMPTY = {"map": HALL, "num_beams": 1, "num_pedestrians": 0, "num_forklifts": 0}


def both(env_id, **arguments):
    return [gymnasium.make(prefix + env_id, **arguments) for prefix in ("jaxwh/", "")]


def assert_steps_alike(envs, start, action):
    for env in envs:
        env.reset(seed=0)
        env.unwrapped.state = np.array(start)
    for _ in range(3):
        ours, theirs = (env.step(action) for env in envs)
        np.testing.assert_allclose(np.hstack(ours[:4]), np.hstack(theirs[:4]), atol=1e-5)
        np.testing.assert_allclose(*(np.array(env.unwrapped.state) for env in envs), atol=1e-5)
        if theirs[2]:
            break


@pytest.mark.parametrize(
    ("env_id", "constants", "start", "action"),
    [
        ("CartPole-v1", {"length": 2.0, "polemass_length": 0.2, "gravity": 5}, [1, 0, 0.1, 0], 1),
        ("Pendulum-v1", {"m": 2.0, "l": 0.5, "g": 3.0}, [1, -2], [1.5]),
        ("Acrobot-v1", {"LINK_MASS_2": 2.0, "dt": 0.1}, [1, 0.5, 0, 1], 2),
        ("MountainCar-v0", {"force": 0.01}, [-0.2, 0.01], 0),
        ("MountainCarContinuous-v0", {"power": 0.01}, [0.4, 0.02], [1.0]),
    ],
)
def test_the_state_and_the_constants_can_be_set(env_id, constants, start, action):
    envs = both(env_id)
    for name, value in constants.items():
        assert getattr(envs[0].unwrapped, name) == pytest.approx(
            0.2 if name == "polemass_length" else getattr(envs[1].unwrapped, name)
        )
        for env in envs:
            env.set_wrapper_attr(name, value)
    assert_steps_alike(envs, start, action)


def test_sutton_and_bartos_reward():
    assert_steps_alike(both("CartPole-v1", sutton_barto_reward=True), [0, 0, 0.18, 1], 0)


def test_a_state_can_be_saved_unpacked_and_put_back():
    env = gymnasium.make("jaxwh/Pendulum-v1", render_mode="rgb_array").unwrapped
    env.reset(seed=0)
    saved, picture, first = copy.deepcopy(env.state), env.render(), env.step([1.0])[0]
    env.reset()
    env.state = saved
    np.testing.assert_array_equal(env.render(), picture)
    np.testing.assert_array_equal(env.step([1.0])[0], first)
    env.state = saved.replace(theta=0.25)
    theta, theta_dot = env.state
    assert (theta, theta_dot) == (0.25, saved.theta_dot)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("length", -1.0, "length must be"),
        ("total_mass", 5.0, "cannot be set"),
        ("kinematics_integrator", "semi-implicit", "cannot be set"),
        ("sutton_barto_reward", True, "give options to make"),
        ("state", [0, 1], "for x, x_dot, theta, theta_dot"),
    ],
)
def test_what_could_have_no_effect_is_refused(name, value, message):
    env = gymnasium.make("jaxwh/CartPole-v1")
    env.reset(seed=0)
    with pytest.raises(ValueError, match=message):
        setattr(env.unwrapped, name, value)


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        ("CartPole-v1", {"low": 0.1, "high": 0.2}),
        ("Acrobot-v1", {"high": 1}),
        ("MountainCar-v0", {"low": -1.0, "high": 0.0}),
        ("MountainCarContinuous-v0", {"low": 0.25, "high": 0.25}),
        ("Pendulum-v1", {"x_init": 0.2, "y_init": 2.0}),
    ],
)
def test_resets_options_move_the_starts_as_gymnasiums_do(env_id, options):
    single, theirs = both(env_id)
    ours = gymnasium.make_vec(f"jaxwh/{env_id}", 500).reset(seed=0, options=options)[0]
    expected = np.array([theirs.reset(seed=seed, options=options)[0] for seed in range(500)])
    assert stats.ks_2samp(ours, expected).pvalue.min() > 1e-3
    np.testing.assert_allclose(single.reset(seed=3, options=options)[0], ours[3], atol=1e-6)
    for faulty in ({"lo": 0}, {"low": 2, "high": 1}, {"y_init": -1}):
        with pytest.raises(ValueError, match="option"):
            single.reset(options=faulty)


def test_a_batch_takes_constants_and_a_state_as_gymnasiums_does():
    envs = [gymnasium.make_vec(prefix + "CartPole-v1", 3) for prefix in ("jaxwh/", "")]
    for each in envs:
        each.reset(seed=0)
        each.unwrapped.force_mag, each.unwrapped.state = 3.0, np.arange(12).reshape(4, 3) / 100
    np.testing.assert_allclose(*(each.step(np.array([0, 1, 1]))[0] for each in envs), atol=1e-6)


def test_taxi_has_gymnasiums_text_info_and_table():
    envs, rng = both("Taxi-v4", render_mode="ansi"), np.random.default_rng(0)
    assert envs[0].unwrapped.P == envs[1].unwrapped.P
    for index in range(0, 500, 3):
        assert [env.reset()[1]["prob"] for env in envs] == [1, 1]
        for env in envs:
            env.unwrapped.s = index
        assert envs[0].render() == envs[1].render()
        action = int(rng.integers(6))
        ours, theirs = (env.step(action) for env in envs)
        assert ours[:4] == theirs[:4] and ours[4]["prob"] == theirs[4]["prob"]
        assert envs[0].render() == envs[1].render() and envs[0].unwrapped.s == theirs[0]


@pytest.mark.parametrize(("limit", "metres"), [({}, 45), ({"max_episode_steps": 500}, 22.5)])
def test_make_draws_the_trips_on_a_map_that_make_vec_does(limit, metres):
    env = gymnasium.make("jaxwh/WarehouseLidar-v0", **EMPTY, **limit)
    batch = gymnasium.make_vec("jaxwh/WarehouseLidar-v0", 40, **EMPTY, **limit).reset(seed=0)[0]
    goals = np.array([env.reset(seed=seed)[0]["goal"] for seed in range(40)])
    np.testing.assert_allclose(goals, batch["goal"], atol=1e-4)
    assert 0.8 * metres < goals[:, 2].max() <= metres
    again = gymnasium.make(env.spec)
    np.testing.assert_array_equal(again.reset(seed=7)[0]["goal"], goals[7])


def steps_until_truncated(env, action):
    env.reset(seed=0)
    return next((step for step in range(1, 400) if np.all(env.step(action)[3])), None)


@pytest.mark.parametrize(("asked", "expected"), [(None, 50), (20, 20), (300, 300), (-1, None)])
def test_max_episode_steps_holds_beside_params(asked, expected):
    arguments = {"params": jaxwh.make("MountainCar-v0", max_steps_in_episode=50)[1]}
    arguments |= {"max_episode_steps": asked} if asked else {}
    env = gymnasium.make("jaxwh/MountainCar-v0", **arguments)
    envs = gymnasium.make_vec("jaxwh/MountainCar-v0", 1, **arguments)
    assert steps_until_truncated(env, 1) == steps_until_truncated(envs, [1]) == expected


def test_the_unwrapped_env_has_no_limit_and_a_grids_can_be_lengthened():
    assert steps_until_truncated(gymnasium.make("jaxwh/MountainCar-v0").unwrapped, 1) is None
    grid = gymnasium.make("jaxwh/GridWorld-v0", max_episode_steps=350)
    assert steps_until_truncated(grid, 0) == 350
