"""A real notebook kernel, reached over a local file and not a port."""

import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image
from traitlets.config import Config

CELLS = (
    "import jax, jaxwh, flax.linen as nn\n"
    "class Mine(nn.Module):\n"
    "    @nn.compact\n"
    "    def __call__(self, obs): return nn.Dense(4)(obs)",
    "run = jaxwh.train('CartPole-v1', 'a', encoder=Mine(),"
    " settings={'ppo.total_steps': 4096})\nrun",
    "jaxwh.evaluate(run.env, run.params, run.policy, jax.random.key(0))",
    "jaxwh.render.record_episode(run.env, run.params, run.policy, jax.random.key(0))",
)
EXAMPLES = Path(__file__).parents[2] / "examples"
# Two updates of a small network, in a world that is quick to compile.
SMALL = {
    "layouts": "fixed",
    "num_pedestrians": 0,
    "num_forklifts": 0,
    "num_beams": 8,
    "max_steps_in_episode": 12,
    "ppo.memory_size": 0,
    "ppo.num_envs": 8,
    "ppo.num_steps": 4,
    "ppo.num_minibatches": 1,
    "ppo.total_steps": 256,
}


def execute(book, folder):
    config = Config({"KernelManager": {"transport": "ipc", "ip": str(folder / "k")}})
    NotebookClient(book, config=config, resources={"metadata": {"path": folder}}).execute()


def test_the_example_trains_a_robot_and_saves_a_gif(tmp_path):
    book = nbformat.read(EXAMPLES / "first_robot.ipynb", as_version=4)
    cells = {cell.id: cell for cell in book.cells}
    # The cell that installs is tagged so that it is skipped.
    assert (EXAMPLES / cells["install"].source.split()[-1] / "pyproject.toml").is_file()
    cells["settings"].source += f"\nsettings |= {SMALL}"
    execute(book, tmp_path)
    printed = "".join(each.text for each in cells["score"].outputs if each.name == "stdout")
    assert re.fullmatch(r"delivered 0\.0%, collided \d+\.\d%\n", printed)  # 12 steps are too few
    assert Image.open(tmp_path / "robot.gif").n_frames > 1


def test_a_notebook_shows_progress_short_values_and_an_episode(tmp_path):
    book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    execute(book, tmp_path)
    training, (scores,), (episode,) = (cell.outputs for cell in book.cells[1:])
    bar, run = (each.data["text/plain"] for each in training if "data" in each)
    assert "100%" in bar and run == "<Run a: ppo on CartPole-v1, 4,096 steps>"
    assert "Mine is not defined in a file" in "".join(each.get("text", "") for each in training)
    assert len(scores.data["text/plain"]) < 300
    assert episode.data["text/html"].startswith('<img src="data:image/gif')
