"""A real notebook kernel, reached over a local file and not a port."""

import nbformat
from nbclient import NotebookClient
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


def test_a_notebook_shows_progress_short_values_and_an_episode(tmp_path):
    book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    config = Config({"KernelManager": {"transport": "ipc", "ip": str(tmp_path / "k")}})
    NotebookClient(book, config=config, resources={"metadata": {"path": tmp_path}}).execute()
    training, (scores,), (episode,) = (cell.outputs for cell in book.cells[1:])
    bar, run = (each.data["text/plain"] for each in training if "data" in each)
    assert "100%" in bar and run == "<Run a: ppo on CartPole-v1, 4,096 steps>"
    assert "Mine is not defined in a file" in "".join(each.get("text", "") for each in training)
    assert len(scores.data["text/plain"]) < 300
    assert episode.data["text/html"].startswith('<img src="data:image/gif')
