"""A warehouse with a user's sensor, reward term and floors, and a world of several robots."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from own_parts import Bare, LongHalls, Toll, Tolled, Whisker

import jaxwh
from jaxwh.config.resolve import resolve
from jaxwh.envs.warehouse import Hit, WarehouseLidar, World, rack_hall
from jaxwh.envs.warehouse.baselines import route_follower
from jaxwh.wrappers import ActionRepeat, SumInfo, WithState

KEY = jax.random.key(0)
SMALL = {"layouts": "fixed", "num_beams": 4, "num_pedestrians": 2, "num_forklifts": 1}


def onwards(key, obs):
    return jnp.array([0.3, 0.35])


def test_a_sensor_and_a_reward_term_add_to_the_task_and_change_nothing_else():
    parts = {"extra_sensors": Whisker(np.pi / 2), "extra_rewards": "own_parts:Toll(per_metre=2)"}
    plain, ours = (
        jaxwh.rollout(
            *jaxwh.make("WarehouseLidar-v0", **SMALL, **x), onwards, KEY, 8, 9, keep_state=True
        )
        for x in ({}, parts)
    )
    np.testing.assert_allclose(ours.obs["lidar"], plain.obs["lidar"], atol=1e-5)
    np.testing.assert_allclose(ours.obs["whisker"], plain.obs["lidar"][..., 3], atol=1e-3)
    metres = np.hypot(*(np.diff(x, axis=0) for x in (plain.state.robot.x, plain.state.robot.y)))
    np.testing.assert_allclose(ours.info["toll"][:-1], -2 * metres, atol=1e-5)
    np.testing.assert_allclose(ours.reward, plain.reward + ours.info["toll"], atol=1e-6)


def test_info_is_summed_over_held_actions_and_over_episodes():
    env, params = jaxwh.make(
        "WarehouseLidar-v0", **SMALL, extra_rewards=Toll, max_steps_in_episode=10
    )
    env = SumInfo(env, ["collided"])
    each_step = jaxwh.rollout(env, params, onwards, KEY, 4, 10).info["toll"]
    scores = jaxwh.evaluate(ActionRepeat(env, 4), params, onwards, KEY, 4)  # 4, 4 and 2 steps
    assert scores["info/toll"] == pytest.approx(float(each_step.sum(0).mean()), rel=1e-4)
    assert scores["info/toll"] < -0.1 and scores["info/collided"] == 0
    with pytest.raises(ValueError, match="unknown entry of info 'tol'; did you mean 'toll'"):
        jaxwh.evaluate(SumInfo(env, "tol"), params, onwards, KEY, 4)


@pytest.mark.parametrize("kind", [Bare, Tolled])
def test_a_subclass_has_the_preset_of_its_base(kind):
    ours, theirs = (resolve(x) for x in (f"own_parts:{kind.__name__}", "WarehouseLidar-v0"))
    assert (ours.learner, ours.aids) == (theirs.learner, theirs.aids) and ours.aids.shaping_weight
    assert ours.env() == kind()
    assert ours.settings["extra_rewards"] == (
        None if kind is Bare else "own_parts:Toll(per_metre=0.1)"
    )


def test_a_preset_can_be_named():
    def config(preset):
        return resolve("own_parts:Bare", {"preset": preset})

    assert config("Warehouse-v0").learner == resolve("Warehouse-v0").learner
    assert config("none").aids.action_repeat == 1
    with pytest.raises(ValueError, match="did you mean 'Warehouse-v0'"):
        config("Warehouse-v1")


def test_a_generators_floors_can_be_crossed_and_are_what_the_lidar_sees():
    env, params = jaxwh.make(
        "WarehouseLidar-v0", generator=LongHalls(num_floors=12), num_pedestrians=0, num_forklifts=0
    )
    assert max(len(floor.structure.racks) for floor in env.floors) > 12
    played = jaxwh.assess(WithState(env), params, route_follower(env), KEY, 60)
    assert played.scores["delivery_rate"] == 1 and len(set(played.episodes["layout"])) > 8

    obs, state = jaxwh.VectorEnv(env, 12).reset(KEY, params.replace(only_layout=jnp.arange(12)))
    metres = np.arange(0, 6.01, 0.005)[:, None]
    for floor, scan, x, y, heading in zip(
        env.floors, obs["lidar"], *jax.tree.leaves(state.robot)[:3], strict=True
    ):
        angles = heading + np.linspace(-np.pi, np.pi, 64, endpoint=False)
        points = np.stack([x + metres * np.cos(angles), y + metres * np.sin(angles)], -1)
        blocks = np.array([floor.bounds, *floor.structure.racks, *floor.pallets])
        inside = (abs(points[:, :, None] - blocks[:, :2]) <= blocks[:, 2:]).all(-1)
        blocked = ~inside[..., 0] | inside[..., 1:].any(-1)
        marched = np.where(blocked.any(0), metres[blocked.argmax(0), 0], 6)
        assert (abs(scan - marched) > 0.01).sum() <= 1  # a beam may clip a corner between steps

    unseen = dataclasses.replace(env, layouts="test").floors
    assert len(unseen) == 3 and not {x.bounds for x in unseen} & {x.bounds for x in env.floors}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"generator": LongHalls(num_floors=12), "num_pedestrians": 64, "num_forklifts": 7},
            "have room for",
        ),
        ({"generator": LongHalls, "layouts": "fixed"}, "layouts must be train or test"),
        ({"generator": LongHalls, "map": "E.\n.D"}, "a map or a generator"),
        ({"extra_rewards": [Toll, Toll]}, "info has 'toll' already"),
        ({"extra_sensors": Toll()}, "the sensor must be a Sensor"),
    ],
)
def test_parts_that_do_not_go_together_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        jaxwh.make("WarehouseLidar-v0", **settings)


def test_a_sensor_is_held_to_its_spaces():
    class Liar(Whisker):
        def read(self, key, robot, scene, params):
            return {"whisker": jnp.zeros(2)}

    for sensors, message in (([Whisker] * 2, "two sensors give"), (Liar(), "its spaces say")):
        with pytest.raises(ValueError, match=message):
            jax.eval_shape(WarehouseLidar(**SMALL, extra_sensors=sensors).reset, KEY)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"aisles": [3, 3, 3]}, "1 rack_depths need 2 aisles, not 3"),
        ({"aisles": [3, 1.5]}, "each of aisles must be a finite number of at least 2"),
        ({"aisles": [2, 3], "pallets": [(0, 0)]}, "a pallet needs an aisle of 2.7 m"),
        ({"docks": [1.5]}, "at most 1"),
        ({"rack_lengths": [191]}, "the hall's side along .* at most 200, not 202"),
    ],
)
def test_a_hall_that_cannot_work_is_refused(changes, message):
    sizes = {"aisles": [3, 3], "rack_depths": [1], "cross_aisles": [3, 3], "rack_lengths": [5]}
    with pytest.raises(ValueError, match=message):
        rack_hall(**sizes | changes)


@pytest.mark.parametrize("floor", [{"layouts": "fixed"}, {"map": "\n".join(["." * 16] * 8)}])
def test_several_robots_move_and_collide_as_one_does_and_with_each_other(floor):
    env, params = jaxwh.make("WarehouseLidar-v0", **floor, num_pedestrians=3, num_forklifts=1)
    states = jaxwh.VectorEnv(env, 300).reset(KEY, params)[1].env_state
    rng = np.random.default_rng(0)

    # Three robots within 1.5 m of the first pedestrian or of the forklift.
    anchors = jax.tree.map(
        lambda a, b: np.where(np.arange(300) % 2, a[:, 0], b[:, 0]),
        *((each.x, each.y) for each in (states.pedestrians, states.forklifts)),
    )
    x, y = (np.float32(at[:, None] + rng.uniform(-1.5, 1.5, (300, 3))) for at in anchors)
    robots = jax.tree.map(lambda x: jnp.repeat(x[:, None], 3, 1), states.robot).replace(x=x, y=y)
    actions = np.float32(rng.uniform(-1, 1, (300, 3, 2)))

    @jax.jit
    @jax.vmap
    def step(state, robots, actions):
        world = World(robots, state.pedestrians, state.forklifts)
        return world.step(KEY, state.time, actions, env.floor, params)

    together, hit = step(states, robots, actions)
    alone = [
        step(states, *jax.tree.map(lambda x, i=i: x[:, i], (robots, actions))) for i in range(3)
    ]
    for i, (world, own_hit) in enumerate(alone):
        np.testing.assert_allclose(together.robots.x[:, i], world.robots.x, atol=1e-5)
        differs = (hit[:, i] != own_hit) & (hit[:, i] != Hit.ROBOT)
        assert differs.mean() < 0.03  # the traffic has given way to the other two as well
    touching = np.zeros((300, 3), bool)
    for i, j in itertools.permutations(range(3), 2):
        gap = np.hypot(*(at[:, i] - at[:, j] for at in (together.robots.x, together.robots.y)))
        touching[:, i] |= gap <= 0.6
    outranked = np.isin(hit, [Hit.PEDESTRIAN, Hit.FORKLIFT])
    np.testing.assert_array_equal(hit == Hit.ROBOT, touching & ~outranked)
    assert (hit == Hit.ROBOT).sum() > 30

    # Whoever would stand still for one of the robots does so among all three.
    if "layouts" in floor:
        ahead = [
            abs(
                x.pedestrians.vx * np.cos(states.pedestrians.heading)
                + x.pedestrians.vy * np.sin(states.pedestrians.heading)
            )
            for x in (together, *(world for world, _ in alone))
        ]
        stopped = np.min(ahead[1:], 0) < 1e-4
        assert (stopped & (np.max(ahead[1:], 0) > 0.5)).sum() > 10 and ahead[0][
            stopped
        ].max() < 1e-4
        turned = [
            abs(x.forklifts.heading - states.forklifts.heading) + x.forklifts.speed
            for x in (together, *(world for world, _ in alone))
        ]
        np.testing.assert_allclose(turned[0], np.min(turned[1:], 0), atol=1e-5)
