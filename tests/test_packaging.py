"""An install without extras, and the files that describe a release."""

import re
import subprocess
import sys
import tomllib
import types
from pathlib import Path

import gymnasium
import jax
import pytest
import yaml

import jaxwh
from jaxwh.core.errors import InputError
from jaxwh.core.suites import SUITES

ROOT = Path(__file__).parents[1]
OPTIONAL = "imageio", "imageio_ffmpeg", "onnx", "onnxruntime", "pygame"


@pytest.fixture
def without_extras(monkeypatch):
    for module in OPTIONAL:
        monkeypatch.setitem(sys.modules, module, None)


def test_every_public_name_and_command_imports_without_extras():
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({OPTIONAL})); from jaxwh import *; "
        "import pkgutil, jaxwh.cli as cli; "
        "[pkgutil.resolve_name(x.name) for x in pkgutil.iter_modules(cli.__path__, 'jaxwh.cli.')]"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("words", "extra"),
    [
        ("export no/such/run --out a.onnx", "export"),
        ("render no/such/run --out a.mp4", "video"),
        ("render gymnasium:FrozenLake-v1 --out a.gif", "window"),
    ],
)
def test_a_command_names_the_missing_extra_first(
    words, extra, without_extras, jaxwh_says, tmp_path, monkeypatch
):
    monkeypatch.setattr("jaxwh.render.clips.record_episode", None)  # no episode is played
    status, _, said = jaxwh_says(*words.split())
    assert status == 2 and said.endswith(f"pip install 'jaxwh[{extra}]'\n")
    assert said.count("\n") == 1 and not any(tmp_path.iterdir())


def test_a_function_names_the_missing_extra_first(without_extras, tmp_path):
    with pytest.raises(InputError, match=r"pip install 'jaxwh\[export\]'"):
        jaxwh.export_onnx("no/such/run", tmp_path / "a.onnx")
    with pytest.raises(InputError, match=r"pip install 'jaxwh\[video\]'"):
        jaxwh.render.save_episode(*jaxwh.make("CartPole-v1"), None, None, tmp_path / "a.mp4")
    with pytest.raises(InputError, match=r"pip install 'jaxwh\[window\]'"):
        gymnasium.make("jaxwh/CartPole-v1", render_mode="human")


def test_a_window_says_that_pygame_is_in_the_way_of_pygame_ce(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygame", types.ModuleType("pygame"))
    with pytest.raises(InputError, match="pip uninstall pygame"):
        gymnasium.make("jaxwh/CartPole-v1", render_mode="human")


def test_a_gif_needs_no_extra(without_extras, tmp_path):
    env, params = jaxwh.make("CartPole-v1", max_steps_in_episode=3)
    policy, path = jaxwh.random_policy(env, params), tmp_path / "a.gif"
    jaxwh.render.save_episode(env, params, policy, jax.random.key(0), path)
    assert path.read_bytes().startswith(b"GIF89a")


def test_the_large_packages_are_extras():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras, large = project["optional-dependencies"], "imageio|onnx|pygame"
    assert not re.search(large, " ".join(project["dependencies"]))
    assert all(re.match(large, x) for name in ("export", "video", "window") for x in extras[name])
    assert extras["all"] == ["jaxwh[export,video,window]"]


def test_the_citation_has_the_current_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == jaxwh.__version__


def test_the_workflow_runs_the_targets_of_the_ci_script():
    workflow = yaml.safe_load((ROOT / ".github" / "workflows" / "ci.yml").read_text())
    targets = re.findall(r"^make (\S+)", (ROOT / ".ci" / "run").read_text(), re.MULTILINE)
    assert workflow["jobs"]["make"]["strategy"]["matrix"]["target"] == targets


@pytest.mark.parametrize("extra", SUITES)
def test_a_missing_suite_is_named_with_its_extra(extra, jaxwh_says, monkeypatch):
    monkeypatch.setitem(sys.modules, SUITES[extra].package, None)
    status, _, said = jaxwh_says("train", f"{extra}:any")
    assert status == 2 and said.endswith(f"pip install 'jaxwh[{extra}]'\n")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert extra in project["optional-dependencies"]
