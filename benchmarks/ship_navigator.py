"""Put a run of `--preset navigator` into the package, as `pretrained:navigator`.

python benchmarks/ship_navigator.py RUN
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np

import jaxwh
from jaxwh.runs import checkpoint, metrics, record
from jaxwh.runs.fine_tuning import FINE_TUNING_FILE

FOLDER = Path(jaxwh.__file__).parent / "pretrained" / "navigator"
ROWS = 100  # of its metrics
# For one robot on one floor, in minutes, and gently enough to keep what it knows.
FINE_TUNING = {
    "aids.mix": "",
    "aids.random_robots": False,
    "aids.penalty_anneal": 0.0,
    "ppo.total_steps": 25_000_000,
    "ppo.num_envs": 1024,
    "ppo.learning_rate": 2e-4,
    "ppo.entropy_coef": 0.002,
    "ppo.entropy_decay": 0.0,
}


def ship(source):
    run = jaxwh.load(source)
    shutil.rmtree(FOLDER, ignore_errors=True)
    last = Path(checkpoint.CHECKPOINTS, str(run.trained_updates), "state.npz")
    with np.load(source / last) as saved:
        names = [x for x in saved if x.startswith(("agent/", "return_moments/", "progress/"))]
        checkpoint.write_arrays(FOLDER / last, {name: saved[name] for name in names})
    facts = record.read_record(source)
    if origin := facts["config"]["init_from"]:
        origin["path"] = Path(origin["path"]).name  # the rest is particular to one machine
        shutil.copy(source / checkpoint.INITIAL_FILE, FOLDER)
    record.write_record(FOLDER, facts)
    for row in run.metrics[:: -max(len(run.metrics) // ROWS, 1)][::-1]:
        metrics.append_metrics(FOLDER, row)
    (FOLDER / FINE_TUNING_FILE).write_text(json.dumps(FINE_TUNING, indent=2) + "\n", "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    ship(parser.parse_args().run)
