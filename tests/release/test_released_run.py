"""A run that the release stopped goes on as the release went on with it."""

import shutil

import numpy as np
from pins import HERE, STOPPED_AT, UPDATES

import jaxwh


def test_resuming_gives_the_releases_own_weights(tmp_path):
    path = shutil.copytree(HERE / "stopped-run", tmp_path / "run")
    before = dict(np.load(path / "checkpoints" / str(STOPPED_AT) / "state.npz"))
    run = jaxwh.train("WarehouseLidar-v0", path, resume=True)
    ours = np.load(path / "checkpoints" / str(UPDATES) / "state.npz")
    theirs = np.load(HERE / "stopped-run.npz")
    assert run.trained_steps == theirs["progress/steps"] and len(run.metrics) == UPDATES
    learned = [name for name in theirs if name.startswith("agent/") and "bounds" not in name]
    for name in learned:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-4, atol=2e-5, err_msg=name)
    # Or weights that stood still would pass.
    assert min(abs(theirs[name] - before[name]).max() for name in learned) > 2e-4
