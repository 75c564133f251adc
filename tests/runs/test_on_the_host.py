"""`gymnasium:ID`: Python (non-JAX) environments."""

import json
import sys

import gymnasium
import jax
import numpy as np
import pytest
from PIL import Image
from small_run import rows

import jaxwh
from jaxwh.batch.host_batch import HostBatch
from jaxwh.core.host_env import gymnasium_seed
from jaxwh.learners.host_loop import HostLoop, first_state

KEY = jax.random.key(0)


class Climb(gymnasium.Env):
    """Observes 0, 1, 2, 2, ..., which is also the reward, and terminates after `length` steps."""

    observation_space = gymnasium.spaces.Dict(
        {"count": gymnasium.spaces.Box(0, 9, (1,), np.float64)}
    )
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, length=99):
        self.length, self.obs = length, {"count": np.zeros(1)}  # one array, changed in place

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = self.obs["count"][0] = 0
        return self.obs, {}

    def step(self, action):
        reward, self.time = self.time, self.time + 1
        self.obs["count"][0] = min(self.time, 2)
        return self.obs, reward, self.time == self.length, False, {}


gymnasium.register("Climb-v0", Climb, max_episode_steps=3)
SMALL = {"hidden_sizes": (32,), "learning_rate": 0.01, "gamma": 0.5, "num_envs": 4}
PPO = jaxwh.PPOConfig(4096, num_steps=16, normalize_rewards=False, **SMALL)
DQN = jaxwh.DQNConfig(3000, n_steps=2, learning_starts=50, minibatch_size=16, tau=0.1, **SMALL)


def trained(kind, config, **settings):
    env, params = jaxwh.make("gymnasium:Climb-v0", **settings)
    learner = kind(env, config)
    state = first_state(learner, KEY)
    with HostLoop(learner, params, state) as loop:
        for _ in range(learner.num_updates):
            state, metrics = loop.update(state)
    return learner, state, metrics, learner.preprocess({"count": np.arange(3.0)[:, None]})


@pytest.mark.parametrize(("length", "expected"), [(3, [1, 2, 2]), (99, [1.5, 3, 4])])
def test_ppo_bootstraps_only_at_a_truncation(length, expected):
    _, state, metrics, inputs = trained(jaxwh.PPO, PPO, length=length)
    np.testing.assert_allclose(state.agent.apply(inputs).value, expected, atol=0.05)
    assert (metrics["mean_return"], metrics["mean_length"]) == (3, 3)
    assert metrics["timeout_rate"] == (length > 3)


def test_the_step_after_an_ending_is_not_stored():
    dqn, state, _, inputs = trained(jaxwh.DQN, DQN)
    steps = jax.tree.map(lambda x: x[:6, 0].ravel().tolist(), state.buffer.steps)
    assert (steps.obs.vector, steps.next_obs.vector) == ([0, 1, 2] * 2, [1, 2, 2] * 2)
    assert steps.truncated == [False, False, True] * 2 and not any(steps.terminated)
    values = dqn.q_values(state.agent.weights, state.agent.normalised(inputs))
    np.testing.assert_allclose(values.max(-1), [1.5, 3, 4], atol=0.05)


def test_a_score_is_that_of_a_plain_gymnasium_loop():
    env, params = jaxwh.make("gymnasium:LunarLander-v3", enable_wind=True, gravity=-9.0)
    scores = jaxwh.evaluate(env, params, lambda key, obs: 2 * (obs[3] < -0.9), KEY, 20)
    for number in (0, 19):
        theirs, total, ended = (
            gymnasium.make("LunarLander-v3", enable_wind=True, gravity=-9.0),
            0,
            False,
        )
        obs, _ = theirs.reset(seed=gymnasium_seed(jax.random.fold_in(KEY, number)))
        while not ended:
            obs, reward, *endings, _ = theirs.step(2 * int(obs[3] < -0.9))
            total, ended = total + reward, any(endings)
        assert scores["returns"][number] == pytest.approx(total, abs=1e-2)


def test_the_commands_train_resume_score_draw_and_export(jaxwh_says, tmp_path):
    small = "continuous=true sac.rollouts_per_update=8 sac.learning_starts=64 sac.minibatch_size=8"
    train = f"train gymnasium:LunarLander-v3 --algo sac --out a --set {small}".split()
    assert jaxwh_says(*train, "--total-steps", 256)[0] == 0
    assert jaxwh_says(*train, "--extend-to", 512)[0] == 0
    assert [row["steps"] for row in rows(tmp_path / "a")] == list(range(64, 513, 64))
    with np.load(tmp_path / "a/checkpoints/8/state.npz") as saved:
        assert saved["buffer/filled"] == 64 and saved["buffer/steps/truncated"][31].all()
    assert "bit-identical" in jaxwh_says("reproduce", "a")[1]
    scores = json.loads(jaxwh_says("eval", "a", "--episodes", 1, "--json")[1])
    said = jaxwh_says("render", "a", "--out", "end.png")[1]
    assert f"after {scores['mean_length']:.0f} steps" in said and Image.open("end.png").size == (
        600,
        400,
    )
    assert (
        json.loads(jaxwh_says("export", "a", "--out", "a.onnx", "--json")[1])["largest_error"]
        < 1e-5
    )


def test_atari_has_the_usual_preprocessing_and_is_scored_unclipped():
    env, params = jaxwh.make("gymnasium:ALE/SpaceInvaders-v5", max_steps_in_episode=150)
    with HostBatch(env, 1, params) as envs:
        obs, steps = envs.reset(0), []
        while not (steps and steps[-1].truncated):
            steps.append(envs.step(np.ones(1, np.int32)))
    assert (obs.shape, obs.dtype) == ((1, 4, 84, 84), np.uint8) and 140 < len(steps) <= 150
    assert max(x.reward for x in steps) == 1 < max(x.task_reward for x in steps)
    np.testing.assert_array_equal(steps[-1].final_obs[0, :3], steps[-2].obs[0, 1:])
    assert (steps[-1].final_obs != steps[-1].obs).any()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train gymnasium:LunarLandr-v3", "did you mean 'LunarLander-v3'"),
        (
            "train gymnasium:Climb-v0 --set aids.frame_stack=2",
            "aids.frame_stack is for envs written",
        ),
        ("train gymnasium:Climb-v0 --set ppo.critic_sees_state=true", "cannot see its state"),
        ("train gymnasium:Climb-v0 --algo sac", "acts in a Box"),
        ("train gymnasium:LunarLander-v3 --set gravity=-20", "cannot be made with gravity=-20"),
        ("render gymnasium:Climb-v0 --out a.gif", "cannot be drawn"),
        ("render gymnasium:ALE/Boxing-v5 --out a.gif", "pip install 'jaxwh[atari]'"),
        ("bench gymnasium:Climb-v0", "is a Python (non-JAX) environment"),
        ("train gymnasium:ALE/Boxing-v5", "pip install 'jaxwh[atari]'"),
        ("train gymnasium:BipedalWalker-v3", "pip install 'jaxwh[box2d]'"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_cause(
    words, message, jaxwh_says, monkeypatch, tmp_path
):
    for module in ("ale_py", "gymnasium.envs.box2d.bipedal_walker"):
        monkeypatch.setitem(sys.modules, module, None)
    status, _, said = jaxwh_says(*words.split())
    assert status == 2 and message in said and not any(tmp_path.iterdir())


def test_an_id_that_jaxwh_has_too_is_its_own():
    assert jaxwh.make("gymnasium:CartPole-v1")[0] == jaxwh.make("CartPole-v1")[0]


class Fussy(Climb):
    """Its second reward is NaN. It changes its action in place, and takes no invalid one."""

    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def step(self, action):
        assert action in self.action_space
        action *= 2
        obs, reward, *rest = super().step(action)
        return obs, np.nan if reward else 0, *rest


def test_a_non_finite_reward_stops_training_and_never_reaches_the_env_as_an_action(jaxwh_says):
    gymnasium.register("Fussy-v0", Fussy)
    small = "sac.learning_starts=0 sac.hidden_sizes=4 sac.rollouts_per_update=8"
    status, _, said = jaxwh_says(*f"train gymnasium:Fussy-v0 --algo sac --set {small}".split())
    assert status == 1 and "rewards were not finite" in said
