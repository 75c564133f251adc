"""PPO in every kind of space, on one-step tasks with a known best answer."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special
from toys import Everything, Toy, ToyState

import jaxwh
from jaxwh import spaces
from jaxwh.networks.distributions import MultiCategorical
from jaxwh.networks.vision import ConvNet, channels_last, is_image

KEY = jax.random.key(0)


def spot(shape, rows, columns):
    """Shows a cue as the colour of one pixel, anywhere in a uint8 image."""

    def show(cue, key):
        row, column = jax.random.randint(key, (2,), 0, jnp.array([rows, columns]))
        image = jnp.zeros((rows, columns, 3), jnp.uint8).at[row, column, cue].set(255)
        return image if shape[-1] == 3 else jnp.moveaxis(image, -1, 0)

    return spaces.Box(0, 255, shape, jnp.uint8), show


# A cue from 0 to 2, as an observation in each space, and as the action that answers it.
CUES = {
    "Discrete": (spaces.Discrete(3), lambda cue, key: cue),
    "MultiDiscrete": (spaces.MultiDiscrete([2, 3]), lambda cue, key: jnp.stack([cue % 2, 2 - cue])),
    "MultiBinary": (spaces.MultiBinary(3), lambda cue, key: jax.nn.one_hot(cue, 3, dtype="int8")),
    "image": spot((7, 6, 3), 7, 6),
    "channels first": spot((3, 12, 12), 12, 12),
}
CUES["Tuple in a Dict"] = (
    spaces.Dict({"noise": spaces.Box(0, 1, (2,)), "parts": spaces.Tuple([CUES["image"][0]])}),
    lambda cue, key: {"noise": jax.random.uniform(key, 2), "parts": (CUES["image"][1](cue, key),)},
)


@dataclasses.dataclass(frozen=True)
class Answer(Toy):
    sees: str = "Discrete"
    acts: str = "Discrete"

    def observation_space(self, params=None):
        return CUES[self.sees][0]

    def action_space(self, params=None):
        return CUES[self.acts][0]

    def initial_state(self, key, params):
        return ToyState(time=jnp.int32(0), value=jax.random.randint(key, (), 0, 3))

    def transition(self, key, state, action, params):
        return state, jnp.all(action == CUES[self.acts][1](state.value, key)), jnp.asarray(True), {}

    def get_obs(self, state, params=None, key=None):
        return CUES[self.sees][1](state.value, key)


@pytest.mark.parametrize(
    ("sees", "acts"),
    [
        ("MultiBinary", "MultiDiscrete"),
        ("MultiDiscrete", "MultiBinary"),
        ("channels first", "Discrete"),
        ("Tuple in a Dict", "Discrete"),
    ],
)
def test_ppo_finds_the_answer(sees, acts):
    env = Answer(sees, acts)
    ppo = jaxwh.PPO(env, jaxwh.PPOConfig(20_000, 128, 4, hidden_sizes=(32,), conv_channels=(8,)))
    state, _ = jax.jit(ppo.train)(KEY)
    assert ("vision_0" in state.agent.weights["params"]) == ("Multi" not in sees)
    assert jaxwh.evaluate(env, None, ppo.policy(state), KEY, 300)["mean_return"] > 0.98
    action = ppo.policy(state, deterministic=False)(KEY, env.reset(KEY)[0])
    assert env.action_space().contains(action) and action.dtype == env.action_space().dtype


def test_an_action_of_several_kinds_is_refused():
    with pytest.raises(
        ValueError, match="a policy acts in Box, Discrete, MultiDiscrete and MultiBinary"
    ):
        jaxwh.PPO(Everything(), jaxwh.PPOConfig(64, 8, 8)).init(KEY)


def test_the_convolutions_are_xlas():
    images, net = jax.random.normal(KEY, (2, 18, 15, 3)), ConvNet((4, 5))
    weights = jax.tree.map(lambda x: x + 0.1, net.init(KEY, images))
    x = jnp.pad(images, [(0, 0), (0, 0), (0, 1), (0, 0)])
    for layer, (size, stride) in zip(weights["params"].values(), [(2, 2), (3, 1)], strict=True):
        kernel = layer["kernel"].reshape(size, size, x.shape[-1], -1)
        layout = "NHWC", "HWIO", "NHWC"
        x = jax.lax.conv_general_dilated(x, kernel, (stride, stride), "VALID", None, None, layout)
        x = jax.nn.relu(x + layer["bias"])
    np.testing.assert_allclose(net.apply(weights, images), x.reshape(2, -1), atol=1e-4)


def test_a_stack_of_images_is_one_image_with_more_channels():
    space, stack = spaces.Box(0, 1, (2, 6, 7, 3)), np.random.default_rng(0).random((4, 2, 6, 7, 3))
    assert is_image(space) and not is_image(spaces.Box(0, 1, (4, 2, 64)))
    expected = np.concatenate([stack[:, 0], stack[:, 1]], axis=-1)
    np.testing.assert_allclose(channels_last(space, stack), expected, rtol=1e-6)


def test_several_choices_are_independent_categoricals():
    logits = np.array([0.5, -1.0, 2.0, 0.0, 1.0])
    choices = MultiCategorical.from_flat(jnp.asarray(logits), (2, 3))
    joint = np.outer(special.softmax(logits[:2]), special.softmax(logits[2:]))
    assert choices.log_prob(jnp.array([1, 2])) == pytest.approx(np.log(joint[1, 2]), rel=1e-5)
    assert choices.entropy() == pytest.approx(special.entr(joint).sum(), rel=1e-5)
    drawn = jax.vmap(choices.sample)(jax.random.split(KEY, 20_000))
    shares = np.bincount(drawn[:, 0] * 3 + drawn[:, 1]) / len(drawn)
    np.testing.assert_allclose(shares, joint.ravel(), atol=0.01)
