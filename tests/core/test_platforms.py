"""The code that an accelerator gets, run on a CPU, must agree with the CPU's own."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxwh
from jaxwh.config.resolve import resolve
from jaxwh.core import fusion
from jaxwh.core.platforms import accelerator_code, by_platform
from jaxwh.core.sparse import Gathering, sparse_cond
from jaxwh.learners.returns import running_returns

KEY = jax.random.key(0)
PLAN = "E.........\n..........\n..######..\n..........\n.........D"


def assert_both_agree(function, *args, atol=1e-5):
    on_cpu = jax.jit(function)(*args)
    with accelerator_code():
        forced = jax.jit(function)(*args)
    chex.assert_trees_all_close(forced, on_cpu, rtol=1e-4, atol=atol)
    return on_cpu


def lowered_for(platform, function, *args):
    return jax.jit(function).trace(*args).lower(lowering_platforms=(platform,)).as_text()


def test_the_platform_that_is_compiled_for_chooses_and_no_cache_hides_a_forced_choice():
    choose = jax.jit(lambda x: by_platform(x, cpu=jnp.sin, accelerator=jnp.exp))
    assert "exponential" not in lowered_for("cpu", choose, 1.0)
    assert "sine" not in lowered_for("cuda", choose, 1.0)
    assert choose(0.0) == 0
    with accelerator_code():
        assert choose(0.0) == 1
    assert choose(0.0) == 0


@pytest.mark.parametrize(
    "hint", [fusion.compute_once, fusion.in_own_kernel, fusion.pack_contiguously]
)
def test_a_hint_costs_an_accelerator_nothing(hint):
    batched, x = jax.vmap(hint, 1), jnp.arange(6.0).reshape(3, 2)
    assert "divide" in lowered_for("cpu", batched, x)
    assert "divide" not in lowered_for("cuda", batched, x) + lowered_for("tpu", batched, x)
    np.testing.assert_array_equal(assert_both_agree(batched, x), x.T)


def test_a_hint_works_in_a_users_shard_map():
    spec, x = jax.P("batch"), jnp.arange(8.0)
    mesh = jax.sharding.Mesh(jax.devices(), "batch")
    hinted = jax.shard_map(fusion.in_own_kernel, mesh=mesh, in_specs=spec, out_specs=spec)
    np.testing.assert_array_equal(jax.jit(hinted)(x), x)
    mixed = jax.shard_map(
        lambda x: sum(fusion.compute_once((x, jnp.ones(2)))),
        mesh=mesh,
        in_specs=spec,
        out_specs=spec,
    )
    np.testing.assert_array_equal(jax.jit(mixed)(x), x + 1)


@pytest.mark.parametrize("length", [5, 8, 64])
def test_the_least_of_each_row(length):
    x = np.random.default_rng(length).normal(size=(50, length)).astype("f4")
    np.testing.assert_array_equal(assert_both_agree(fusion.least, x), x.min(-1))


def test_rare_work_in_place_of_a_constant():
    x = jnp.arange(1100)
    got = assert_both_agree(
        jax.vmap(lambda x: sparse_cond(x % 3 > 0, jnp.square, (x,), 7, 64, 8)), x
    )
    np.testing.assert_array_equal(got, np.where(x % 3 > 0, x * x, 7))


@pytest.mark.parametrize("gathering", [Gathering(), Gathering(accelerator_passes=4)])
def test_rare_work(gathering):
    x = jnp.arange(1100)
    rare = jax.vmap(lambda x: sparse_cond(x % 9 == 0, jnp.square, (x,), -x, *gathering))
    got = assert_both_agree(rare, x)
    np.testing.assert_array_equal(got, np.where(x % 9 == 0, x * x, -x))


@pytest.mark.parametrize("length", [1, 2, 13, 32])
def test_returns_and_no_nan_reaches_across_an_ending(length):
    draw = np.random.default_rng(length)
    reward, value, next_value = draw.normal(size=(3, length, 50)).astype("f4")
    terminated, truncated = draw.random((2, length, 50)) < 0.08
    reward[length // 2, :10] = np.nan

    def estimates(reward):
        advantage = jaxwh.gae(reward, value, next_value, terminated, truncated, 0.9, 0.8)
        returns = jaxwh.discounted_returns(reward, terminated, truncated, 0.9, next_value)
        running = running_returns(value[0], reward, terminated, 0.9)
        return jax.tree.map(lambda x: jnp.nan_to_num(x, nan=1e3), (advantage, returns, running))

    assert_both_agree(estimates, reward)


@pytest.mark.filterwarnings("ignore:.*too far for the time allowed")
def test_steps_on_a_map_with_noisy_sensors_and_they_have_no_scatter():
    sensors = {"num_beams": 64, "camera_height": 6, "camera_width": 8, "lidar_noise": 0.1}
    floor = {"map": PLAN, "cell_size": 1.5, "waypoint": 1.2, "max_steps_in_episode": 3}
    env, params = jaxwh.make("Warehouse-v0", num_pedestrians=2, **sensors, **floor)

    def play(params):
        steps = jaxwh.rollout(env, params, jaxwh.random_policy(env, params), KEY, 32, 5)
        return steps.obs | {"camera": steps.obs["camera"] / 1e4}  # to within one shade

    assert_both_agree(play, params, atol=1.5e-4)
    assert "scatter" in lowered_for("cpu", play, params)
    assert "scatter" not in lowered_for("cuda", play, params)


@pytest.mark.parametrize("gravity", [10.0, np.nan])
def test_an_update_with_memory_held_actions_and_truncations(gravity):
    sizes = {"num_envs": 8, "num_steps": 8, "num_minibatches": 2, "num_epochs": 1, "memory_size": 4}
    changes = {f"ppo.{name}": x for name, x in sizes.items()} | {"ppo.hidden_sizes": (8,)}
    changes |= {"aids.action_repeat": 5, "max_steps_in_episode": 12, "ppo.memory_cell": "mingru"}
    ppo, params = resolve("Pendulum-v1", changes).trainer()

    def update(state, params):
        state, metrics = ppo.update(state, params)
        return state.agent, state.opt_state, state.failed_update, metrics["value_loss"]

    state = ppo.init(KEY, params)
    agent, _, failed, _ = assert_both_agree(update, state, params.replace(g=gravity))
    assert failed == np.isnan(gravity)
    unchanged = jax.tree.all(jax.tree.map(np.array_equal, agent, state.agent))
    assert unchanged == np.isnan(gravity)
