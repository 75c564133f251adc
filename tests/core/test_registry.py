import pytest
from toys import Fuse, Walk

import jaxwh
from jaxwh.core import registry


def test_make_sends_options_to_the_env_and_numbers_to_the_params():
    env, params = jaxwh.make("WarehouseLidar-v0", num_forklifts=3, lidar_range=8.0)
    assert (env.num_forklifts, params.lidar_range) == (3, 8.0)
    assert env != jaxwh.make("WarehouseLidar-v0")[0]


def test_an_id_is_registered_once(monkeypatch):
    monkeypatch.setattr(registry, "SPECS", {})
    jaxwh.register("Fuse-v0", Fuse)
    jaxwh.register("Walk-v0", "toys:Walk")
    assert jaxwh.registered() == ["Fuse-v0", "Walk-v0"]
    assert jaxwh.make("Fuse-v0", long=7)[0] == Fuse(long=7)
    assert jaxwh.make("Walk-v0")[0] == Walk()
    with pytest.raises(ValueError, match="is taken"):
        jaxwh.register("Fuse-v0", Walk)


@pytest.mark.parametrize(
    ("env_id", "settings", "message"),
    [
        ("cartpole", {}, "did you mean 'CartPole-v1'"),
        ("WarehouseLidar-v0", {"num_beam": 3}, "did you mean 'num_beams'"),
        ("WarehouseLidar-v0", {"num_beams": 0}, "num_beams must be a whole number from 1"),
        ("WarehouseLidar-v0", {"num_forklifts": 8}, "from 0 to 7"),
        ("WarehouseLidar-v0", {"num_pedestrians": 2.5}, "num_pedestrians must be a whole"),
        ("WarehouseLidar-v0", {"top_speed": 50}, "at most 6"),
        ("CartPole-v1", {"gravity": float("nan")}, "gravity must be a finite number"),
        ("CartPole-v1", {"max_steps_in_episode": 2**31}, "max_steps_in_episode must be"),
    ],
)
def test_mistakes_are_named(env_id, settings, message):
    with pytest.raises(ValueError, match=message):
        jaxwh.make(env_id, **settings)
