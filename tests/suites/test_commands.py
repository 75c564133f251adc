"""The suites' ids in the commands, and their env objects in the functions."""

import json

import jax
import jax.numpy as jnp
import jumanji
import numpy as np
import onnxruntime
import pytest
from brax import envs
from brax.envs.wrappers import training
from craftax.craftax_env import make_craftax_env_from_name
from jumanji.wrappers import AutoResetWrapper
from mujoco import mjx
from mujoco_playground import registry, wrapper
from PIL import Image

import jaxwh
from jaxwh.config.resolve import preset_spec
from jaxwh.core.errors import InputError
from jaxwh.core.registry import option_defaults
from jaxwh.render.episode import Episode
from jaxwh.render.painters import new_painter
from jaxwh.reports.conditions import Conditions

KEY = jax.random.key(0)
SMALL = "ppo.num_envs=4", "ppo.num_steps=4", "ppo.num_minibatches=1", "ppo.hidden_sizes=8"


class Drift(envs.Env):
    """A point that moves by its action. Only a critic may see its position."""

    observation_size, action_size, backend = None, 1, "none"

    def __init__(self, gain=1.0):
        self.gain = gain

    def reset(self, rng):
        obs = {"state": jnp.zeros(1), "privileged_state": jax.random.uniform(rng, (1,))}
        return envs.State(None, obs, jnp.zeros(()), jnp.zeros(()), {"moved": jnp.zeros(())})

    def step(self, state, action):
        state.metrics.update(moved=self.gain * action[0])  # in place, as Brax's own envs do
        place = state.obs["privileged_state"] + self.gain * action
        obs = {"state": action, "privileged_state": place}
        return state.replace(obs=obs, reward=self.gain * action[0])


def forwards(key, obs):
    return jnp.ones(1)


@pytest.mark.parametrize(
    ("env_id", "settings"),
    [
        ("brax:inverted_pendulum", ("backend=spring",)),
        ("jumanji:Snake-v1", ("num_rows=6", "num_cols=6")),
    ],
)
def test_a_run_is_trained_scored_drawn_and_exported(env_id, settings, jaxwh_says, tmp_path):
    settings = *settings, *SMALL, "max_steps_in_episode=3"
    words = "--total-steps", 32, "--devices", 1, "--out", "run", "--set", *settings
    assert jaxwh_says("train", env_id, *words)[0] == 0
    scores = json.loads(jaxwh_says("eval", "run", "--episodes", 4, "--json")[1])
    assert scores["mean_length"] <= 3 and scores.get("info/masked_actions", 0) == 0
    assert jaxwh_says("render", "run", "--out", "end.png")[0] == 0
    assert len(Image.open(tmp_path / "end.png").getcolors(2**20)) > 10
    assert jaxwh_says("export", "run", "--out", "policy.onnx")[0] == 0
    assert onnxruntime.InferenceSession(tmp_path / "policy.onnx").get_outputs()
    assert f'"{env_id.partition(":")[0]}":' in (tmp_path / "run" / "run.json").read_text()


def test_a_subclass_is_checked_and_swept_by_its_import_path(jaxwh_says, tmp_path):
    name = f"{__name__}:Drift"
    assert jaxwh_says("check", name, "--set", "max_steps_in_episode=9")[0] == 0
    settings = *SMALL, "gain=2", "ppo.critic_sees_state=true", "max_steps_in_episode=3"
    words = "--total-steps", 16, "--seeds", 2, "--episodes", 2, "--out", "sweep"
    assert jaxwh_says("sweep", name, *words, "--devices", 1, "--set", *settings)[0] == 0
    run = jaxwh.load(min((tmp_path / "sweep").rglob("run.json")).parent)
    assert run.env.env.gain == 2


def test_only_a_critic_sees_the_privileged_state():
    env, params = jaxwh.make(Drift())
    obs, state = env.reset(KEY, params)
    assert list(obs) == list(env.observation_space(params).spaces) == ["state"]
    assert env.state_features(state, params) == state.obs["privileged_state"]


def test_an_env_object_is_taken_wherever_an_env_is(tmp_path):
    theirs = training.wrap(Drift(gain=2.0), episode_length=5)
    scores = jaxwh.evaluate(theirs, None, forwards, KEY, 3)
    assert scores["mean_return"] == 10 and scores["timeout_rate"] == 1
    assert (jaxwh.rollout(theirs, None, forwards, KEY, 2, 2).info["moved"] == 2).all()
    assert jaxwh.random_policy(theirs, None)(KEY, None).shape == (1,)
    assert jaxwh.render.record_episode(theirs, None, forwards, KEY).frame(5).ndim == 3
    assert jaxwh.wrappers.ActionRepeat(theirs, 2).unwrapped == jaxwh.make(theirs)[0]
    assert jaxwh.Run.from_policy(theirs, None, forwards).env_id == f"{__name__}:Drift"
    jaxwh.save_trajectories(theirs, None, forwards, KEY, 2, tmp_path / "a.npz")
    ppo = jaxwh.PPO(theirs, jaxwh.PPOConfig(num_envs=4, num_steps=4, total_steps=16))
    assert "loss" in jax.eval_shape(ppo.train, KEY)[1]


def test_each_suites_own_wrappers_are_replaced():
    snake = AutoResetWrapper(jumanji.make("Snake-v1", time_limit=7))
    assert jaxwh.make(snake)[1].max_steps_in_episode == 7 == snake.unwrapped.time_limit
    craftax = make_craftax_env_from_name("Craftax-Classic-Symbolic-v1", auto_reset=True)
    env, params = jaxwh.make(craftax, day_length=50)
    assert (params.max_steps_in_episode, params.day_length) == (10_000, 50)
    assert "achievements/collect_wood" in env.summed_info
    on_warp = registry.load("CartpoleBalance")
    env, params = jaxwh.make(wrapper.wrap_for_brax_training(on_warp, episode_length=9))
    assert params.max_steps_in_episode == 9
    assert (env.env.mjx_model.impl, on_warp.mjx_model.impl) == (mjx.Impl.JAX, mjx.Impl.WARP)


def test_the_picture_of_a_model_follows_its_joints():
    env, params = jaxwh.make("playground:CartpoleBalance")
    shapes = jax.eval_shape(env.reset, KEY, params)[1]
    states = jax.tree.map(lambda x: np.zeros((2, *x.shape), x.dtype), shapes)
    states.data.qpos[1, 1] = np.pi  # the pole hangs down
    painter = new_painter(env, Episode(1, states, None, np.zeros(1), "", {}, params))
    up, down = (np.asarray(painter.frame(index), int)[40:] for index in (0, 1))
    is_orange = lambda pixels: pixels[..., 0] - pixels[..., 2] > 50  # noqa: E731
    rows_up, rows_down = (np.nonzero(is_orange(x))[0].mean() for x in (up, down))
    assert rows_down > rows_up + 20


@pytest.mark.parametrize(
    ("env_id", "preset"),
    [("jumanji:Maze-v0", "jumanji"), ("brax:inverted_pendulum",) * 2, ("brax:fast", "brax")],
)
def test_a_task_has_its_own_preset_or_its_suites(env_id, preset):
    assert preset_spec(jaxwh.make(env_id)[0], env_id, None).id == preset


def test_nested_options_reach_playgrounds_config():
    options = option_defaults("playground:Go1JoystickFlatTerrain")
    config = registry.get_default_config("Go1JoystickFlatTerrain")
    assert options["reward_config__scales__torques"] == config.reward_config.scales.torques
    env, params = jaxwh.make("playground:CartpoleBalance", ctrl_dt=0.02)
    assert env.env.n_substeps == 2 and env.step_seconds(params) == 0.02


def test_compare_names_a_suites_options():
    made = (jaxwh.make("jumanji:Snake-v1", num_rows=5, time_limit=limit) for limit in (8, 9))
    runs = [jaxwh.Run.from_policy(*x, jaxwh.random_policy(*x)) for x in made]
    conditions = Conditions.of(runs)
    assert conditions.shared == {"num_rows": 5}
    assert conditions.differing == {"time_limit": [8, 9], "max_steps_in_episode": [8, 9]}


def test_the_mask_of_an_env_object_is_found():
    snake = jumanji.make("Snake-v1")
    obs = snake.observation_spec.generate_value()._asdict() | {"action_mask": np.arange(4) == 2}
    assert jaxwh.allowed_actions(snake, obs).tolist() == [False, False, True, False]


def randomized():
    env = Drift()
    env.sys = None
    return training.DomainRandomizationVmapWrapper(env, lambda sys: (sys, None))


class Own(envs.Wrapper):
    pass


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jaxwh.make("brax:Ant"), "did you mean 'brax:ant'"),
        (lambda: jaxwh.make("jumanji:Snake"), "did you mean 'jumanji:Snake-v1'"),
        (lambda: jaxwh.make("brax:reacher", backend="bullet"), "made with backend='bullet'"),
        (lambda: jaxwh.make("jumanji:Snake-v1", max_steps_in_episode=5000), "set time_limit"),
        (lambda: jaxwh.make(Own(training.wrap(Drift()))), "AutoResetWrapper beneath Own"),
        (lambda: jaxwh.make(training.wrap(Drift(), action_repeat=2)), "ActionRepeat"),
        (lambda: jaxwh.make(training.wrap(randomized())), "leave out the randomization_fn"),
        (lambda: jaxwh.make("brax:"), "brax:ant, brax:fast"),
        (
            lambda: jaxwh.Run.from_policy(Drift(2), None, forwards).with_settings({"gain": 3}),
            "given as an object",
        ),
    ],
)
def test_bad_input_is_explained(make, message):
    with pytest.raises(InputError, match=message):
        make()
