"""The warehouse's preset learns: a short run, under XLA's own settings in CI."""

import jax

import jaxwh


def test_a_short_run_of_the_lidar_preset_learns_to_deliver(tmp_path):
    run = jaxwh.train("WarehouseLidar-v0", tmp_path, settings={"ppo.total_steps": 8_000_000})
    env, params = jaxwh.make("WarehouseLidar-v0", layouts="test")
    scores = jaxwh.evaluate(env, params, run.policy, jax.random.key(0), 500)
    # A random policy never delivers, and the route follower, which has the map, does in 45%.
    assert scores["delivery_rate"] > 0.55
