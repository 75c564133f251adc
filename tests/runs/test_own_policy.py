"""`Run.from_policy`, in comparisons, exports and the sizing of fleets."""

import dataclasses
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import jaxwh
from jaxwh.core.errors import InputError
from jaxwh.envs.classic.cartpole import CartPole
from jaxwh.reports.sources import open_sources
from jaxwh.reports.warehouse.sizing import measure_shifts
from jaxwh.reports.warehouse.sizing_result import Shifts
from jaxwh.wrappers import ActionRepeat, ProgressShaping, WithState, Wrapper

KEY, from_policy = jax.random.key(0), jaxwh.Run.from_policy
STORED = Path(__file__).parent / "released" / "format-10"
SMALL = {"layouts": "fixed", "num_pedestrians": 0, "num_forklifts": 0, "num_beams": 8}


def lean(key, obs):
    return (obs[2] > 0).astype(int)


def steer(key, obs):
    return 0.5 + 0.4 * obs["goal"][1] * jnp.array([-1.0, 1.0])


class Accelerating:
    """Its n-th decision of an episode is n tenths of the top speed, straight ahead."""

    def init(self, key):
        return jnp.int32(1)

    def act(self, key, count, obs):
        return jnp.full(2, count / 10), count + 1


@dataclasses.dataclass(frozen=True)
class Mirrored(Wrapper):
    def get_obs(self, state, params=None, key=None):
        return -self.env.get_obs(state, params, key)


@dataclasses.dataclass(frozen=True)
class OwnPole(CartPole):
    pass


def test_it_keeps_the_id_and_the_settings_of_its_env():
    env, params = jaxwh.make("CartPole-v0", gravity=12.0)
    run = from_policy(env, params, lean)
    assert repr(run) == "<Run mine: your own policy on CartPole-v0>" and run.metrics == []
    assert jaxwh.make(run.config.env_id, **run.config.settings) == (env, params)
    (changed,) = open_sources([run], {"length": 1.0, "trust_code": True})
    assert changed.params == params.replace(length=1.0) and run.params == params
    subclassed = from_policy(OwnPole(), None, lean)
    assert subclassed.env_id.endswith("test_own_policy:OwnPole")
    assert open_sources([subclassed], {"length": 1.0})[0].env == OwnPole()
    for env_id in ("gymnax:CartPole-v1", "gymnasium:FrozenLake-v1"):
        foreign = from_policy(*jaxwh.make(env_id), lambda key, obs: 0)
        (shorter,) = open_sources([foreign], {"max_steps_in_episode": 9})
        assert (shorter.env_id, shorter.params.max_steps_in_episode) == (env_id, 9)


def test_a_wrapper_of_the_users_stays_on_the_env():
    env, params = jaxwh.make("CartPole-v1")
    run = from_policy(ActionRepeat(Mirrored(env), 2), params, lean)
    mine, baseline = open_sources([run, "baseline:random"], {"length": 1.0})
    assert (run.env, mine.env, baseline.env) == (Mirrored(env), Mirrored(env), env)


def test_it_keeps_the_weights_that_a_module_had():
    def act(layer, key, obs):
        return layer(obs)[:1]

    layer, made = nnx.Linear(3, 1, rngs=nnx.Rngs(0)), jaxwh.make("Pendulum-v1")
    before = from_policy(*made, jax.tree_util.Partial(act, layer))
    layer.bias[...] += 1
    after = from_policy(*made, jax.tree_util.Partial(act, layer))
    assert [x.policy(KEY, np.zeros(3, np.float32))[0] for x in (before, after)] == [0, 1]
    assert before.weights_sha256 != after.weights_sha256


def test_what_cannot_work_is_refused_with_its_cause(tmp_path):
    class Local(CartPole):
        pass

    class Growing(Accelerating):
        def act(self, key, count, obs):
            return 0, jnp.stack([count, count])

    env, params = jaxwh.make("CartPole-v1")
    for arguments, message in (
        ((env, lean, params), "the arguments are env, params and policy"),
        ((env, params, 3), "a policy is a function"),
        ((env, params, lambda obs: 0), "takes 1 positional argument"),
        ((env, params, lambda key, obs: obs[:2]), r"an action of shape \(\), got \(2,\)"),
        ((env, params, lambda key, obs: int(obs[0] > 0)), "is traced by JAX"),
        ((env, params, Growing()), r"recurrent state of shape \(\), and act one of shape \(2,\)"),
        ((env, params, lean, "a/b"), "no slash"),
        ((env, params, lean, "baseline:mine"), "choose another name"),
    ):
        with pytest.raises(InputError, match=message):
            from_policy(*arguments)
    with pytest.raises(InputError, match="Local cannot be built again"):
        jaxwh.compare([from_policy(Local(), params, lean), "baseline:random"], length=1.0)
    with pytest.raises(InputError, match=r"give jaxwh\.Run\.from_policy"):
        jaxwh.compare([lean, "baseline:random"])
    privileged = from_policy(WithState(env), params, lambda key, obs: lean(key, obs["obs"]))
    for run, message in (
        (lean, r"give jaxwh\.Run\.from_policy"),
        (privileged, "reads the simulator's state"),
        (from_policy(env, params, jaxwh.random_policy(env, params)), "draws random numbers"),
    ):
        with pytest.raises(InputError, match=message):
            jaxwh.export_onnx(run, tmp_path / "a.onnx")
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_a_comparison_scores_it_as_evaluate_does_under_its_wrappers():
    stored = jaxwh.load(STORED, trust_code=True)
    env, params = ActionRepeat(stored.env, 2), stored.params
    sources = [from_policy(env, params, lean, name="lean"), STORED, "baseline:random"]
    result = jaxwh.compare(sources, episodes=8, gravity=20.0)
    wanted = jaxwh.evaluate(env, params.replace(gravity=20.0), lean, KEY, 8)["mean_return"]
    assert result.names[0] == "lean" and result.conditions.shared["gravity"] == 20
    assert result.figures[0]["mean_return"].value == pytest.approx(wanted)


@pytest.mark.slow
def test_its_defaults_follow_a_new_robot_and_its_choices_stay():
    env, params = jaxwh.make("WarehouseLidar-v0", **SMALL, top_speed=0.7)
    robot = jaxwh.Robot(radius=0.2, top_speed=1.0, wheel_track=0.25)
    run = from_policy(env, params, steer)
    (changed,) = open_sources([run], {"robot": robot})
    wanted = jaxwh.make("WarehouseLidar-v0", **SMALL, top_speed=0.7, robot=robot)
    assert (changed.env, changed.params) == wanted and changed.params.wheel_track == 0.25
    with pytest.raises(InputError, match="this policy observes"):
        open_sources([run], {"num_beams": 16})


@pytest.mark.slow
def test_a_recurrent_policy_is_exported_for_ros(tmp_path):
    import onnxruntime

    env, params = jaxwh.make("WarehouseLidar-v0", **SMALL | {"num_beams": 32})
    wrapped = ProgressShaping(ActionRepeat(env, 4), 1.0, 1.0)
    run = from_policy(wrapped, params, Accelerating())
    assert jaxwh.export_onnx(run, tmp_path / "a.onnx", ros=True)["period"] == 0.2
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    memory = np.zeros((1, session.get_inputs()[-1].shape[1]))
    inputs = {"ranges": np.full((1, 360), 5), "angles": np.radians(np.arange(-180, 180))}
    inputs |= {"goal": [[3, 0]], "velocity": [[0, 0]]}
    for count in (1, 2, 3):
        given = {k: np.asarray(x, np.float32) for k, x in (inputs | {"memory": memory}).items()}
        command, memory = session.run(["cmd_vel", "next_memory"], given)
        np.testing.assert_allclose(command, [[count / 10 * params.top_speed, 0]], atol=1e-6)


@pytest.mark.slow
def test_a_fleet_is_sized_as_if_its_robots_shared_the_policy(tmp_path):
    settings = SMALL | {"top_speed": 1.0}
    run = from_policy(*jaxwh.make("WarehouseLidar-v0", **settings), Accelerating())
    sizing = jaxwh.size_fleet([run], sizes=[2], minutes=0.5, episodes=2, protective_stop=False)
    orders, params = jaxwh.make("WarehouseOrders-v0", **settings, num_robots=2, waypoint=0.0)
    assert (sizing.names, sizing.env, sizing.params) == (["mine"], orders, params)
    shared = jaxwh.shared_policy(orders, Accelerating())
    wanted = measure_shifts(orders, params, shared, jax.random.key(0), 2, Shifts(0.5, 0.5, 0.5))
    metres = sizing.answers[0].capacity[2].episodes["metres"]
    np.testing.assert_allclose(metres, wanted.episodes["metres"], rtol=1e-5)
    assert metres.sum() > 0

    fleet, params = jaxwh.make("WarehouseFleet-v0", **settings, num_robots=2)
    (larger,) = open_sources([from_policy(fleet, params, shared)], {"num_robots": 3})
    assert larger.policy.agents == 3
    with pytest.raises(InputError, match=r"give jaxwh\.shared_policy"):
        from_policy(fleet, params, steer)
    joint = from_policy(fleet, params, lambda key, obs: jnp.ones((2, 2)))
    with pytest.raises(InputError, match="controls all 2 agents at once"):
        jaxwh.size_fleet([joint], sizes=[2, 3])
    with pytest.raises(InputError, match="an exported model controls one"):
        jaxwh.export_onnx(joint, tmp_path / "a.onnx")


def test_it_keeps_numpy_weights_that_are_later_changed_in_place():
    weights = np.float32([0, 0, 1, 1])
    policy = jax.tree_util.Partial(lambda w, key, obs: (obs @ w > 0).astype(int), weights)
    run = from_policy(*jaxwh.make("CartPole-v1", max_steps_in_episode=50), policy)
    weights *= -1
    assert jaxwh.evaluate(run.env, run.params, run.policy, KEY, 4)["mean_return"] == 50
