import dataclasses
import runpy
from pathlib import Path

import pytest

import jaxwh
from jaxwh.config import schema
from jaxwh.config.resolve import resolve
from jaxwh.envs.classic.cartpole import CartPole


@dataclasses.dataclass(frozen=True)
class Commented(CartPole):
    after: str = "# é"  # a comment after it
    # A comment above it,
    # on two lines.
    above: int = 0
    without: int = 0


def test_a_fields_comment_is_its_help_text():
    texts = schema.help_texts(resolve(f"{__name__}:Commented"))
    wanted = ["a comment after it", "A comment above it, on two lines.", ""]
    assert [texts[name] for name in ("after", "above", "without")] == wanted
    assert "time limit" in texts["max_steps_in_episode"]  # from the base class


@pytest.mark.parametrize(
    ("aids", "is_unused"),
    [
        ({"aids.mix": "num_forklifts=2"}, True),
        ({"aids.mix": "num_roamers=2"}, False),
        ({"aids.any_robot": True, "aids.random_robots": True, "aids.reciprocal": ""}, False),
    ],
)
def test_a_setting_has_an_effect_if_any_training_episode_uses_it(aids, is_unused):
    config = resolve("WarehouseLidar-v0", {"layouts": "fixed", "waypoint": 1.2, **aids})
    assert ("roamer_attraction" in schema.unused_settings(config)) == is_unused


def test_the_reference_is_current_and_explains_every_setting():
    script = runpy.run_path(str(Path(jaxwh.__file__).parents[1] / "docs" / "settings_reference.py"))
    text = script["markdown"]()
    assert text == script["PAGE"].read_text("utf-8"), "run python docs/settings_reference.py"
    assert [line for line in text.splitlines() if line.endswith("|  |")] == []
