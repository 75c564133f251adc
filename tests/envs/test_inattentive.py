"""People who never give way to a robot."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from floor_plan import points
from scipy import stats

import jaxwh
from jaxwh.envs.warehouse.world.attention import attentive
from jaxwh.wrappers import RandomParams

KEY = jax.random.key(0)
FEW = {"num_pedestrians": 3, "num_forklifts": 0, "num_beams": 1}
HALL = {"layouts": "fixed"}


@functools.partial(jax.jit, static_argnums=(0, 2))
def starts(env, params, count):
    return jax.vmap(env.initial_state, (0, None))(jax.random.split(KEY, count), params)


@functools.partial(jax.jit, static_argnums=0)
def tracks(env, state, params):
    """Complex [env, time, people] positions, round a robot that stands."""

    def step(state, key):
        state, *_ = env.transition(key, state, jnp.zeros_like(state.last_action), params)
        return state, state.pedestrians.x + 1j * state.pedestrians.y

    return jax.vmap(lambda x: jax.lax.scan(step, x, jax.random.split(KEY, 30))[1])(state)


def test_that_share_of_people_walk_as_if_the_robot_were_not_there():
    env, params = jaxwh.make("WarehouseLidar-v0", **HALL, **FEW, pause_rate=0.0)
    state = starts(env, params, 200)
    people = state.pedestrians
    ahead = points(people.x, people.y)[:, 0] + 0.7 * np.exp(1j * np.array(people.heading[:, 0]))

    def walk(robot=ahead, **changes):
        pose = state.robot.replace(x=np.float32(robot.real), y=np.float32(robot.imag))
        return np.array(tracks(env, state.replace(robot=pose), params.replace(**changes)))

    none, some, everyone = (
        abs(walk(inattentive_share=share)[..., 0] - ahead[:, None]).min(1) <= 0.55
        for share in (0.0, 0.25, 1.0)
    )
    assert not none.any() and everyone.mean() > 0.7
    assert some[everyone].mean() == pytest.approx(0.25, abs=0.08)
    np.testing.assert_array_equal(walk(inattentive_share=1.0), walk(robot=ahead + 90))
    np.testing.assert_array_equal(walk(inattentive_share=1.0), walk(pedestrian_sight=0.0))


def test_inattention_is_independent_of_pace_lane_and_other_people():
    env, params = jaxwh.make("Warehouse-v0", **HALL, inattentive_share=0.3)
    people = starts(env, params, 500).pedestrians
    careless = ~np.array(jax.vmap(attentive, (0, None))(people, params))
    assert careless.mean() == pytest.approx(0.3, abs=0.025)
    quintile = np.digitize(people.pace, [0.85, 0.95, 1.05, 1.15])
    for other in (quintile, np.array(people.lane), np.roll(careless, 1, 1)):
        table = stats.contingency.crosstab(careless.ravel(), other.ravel()).count
        assert stats.chi2_contingency(table).pvalue > 0.001


def test_the_share_can_be_randomised_and_applies_to_the_scenarios():
    cast = {"num_pedestrians": 4, "num_forklifts": 1, "only_layout": 3}
    bare, params = jaxwh.make("WarehouseLidar-v0", layouts="scenarios", **cast)
    state = starts(RandomParams(bare, {"inattentive_share": (0, 1)}), params, 1000)
    share = np.array(state.drawn["inattentive_share"])
    heeds = jax.vmap(lambda x, y: attentive(x, params.replace(inattentive_share=y)))
    careless = ~np.array(heeds(state.pedestrians, share))[:, 0]
    assert careless[share < 0.5].mean() == pytest.approx(0.25, abs=0.06)
    assert careless[share > 0.5].mean() == pytest.approx(0.75, abs=0.06)
    np.testing.assert_allclose(state.pedestrians.pace[:, 0], 1, atol=1e-4)


@pytest.mark.parametrize("share", [-0.1, 25])
def test_a_share_is_from_0_to_1(share):
    with pytest.raises(ValueError, match="inattentive_share must be"):
        jaxwh.make("WarehouseLidar-v0", **HALL, inattentive_share=share)
