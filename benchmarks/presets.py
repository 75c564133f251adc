"""Train presets on several seeds, each in a process of its own, and score them. Unix only.

python benchmarks/presets.py Pendulum-v1 Acrobot-v1 --seeds 5
python benchmarks/presets.py Warehouse-v0 --seeds 1 --set lidar=false --score-on layouts=test
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time

JAXWH = [sys.executable, "-m", "jaxwh"]


def flags(settings):
    return [word for setting in settings for word in ("--set", setting)]


def train_and_score(env_id, seed, arguments):
    with tempfile.TemporaryDirectory() as scratch:
        folder = os.path.join(arguments.keep or scratch, f"{re.sub('[:/]', '-', env_id)}-{seed}")
        started = time.perf_counter()
        command = [*JAXWH, "train", env_id, "--seed", str(seed), "--out", folder]
        command += ["--algo", arguments.algo, *flags(arguments.set)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"training {env_id} failed on seed {seed}")
        seconds = time.perf_counter() - started
        fresh = ["--episodes", str(arguments.episodes), "--seed", str(1000 + seed), "--json"]
        fresh += flags(arguments.score_on)
        scores = json.loads(subprocess.check_output([*JAXWH, "eval", folder, *fresh]))
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    wanted = "_rate", "delivery_rate_interval", "to_deliver", "_per_hour", "mean_return", "_steps"
    shown = {name: x for name, x in scores.items() if name.endswith(wanted)}
    cost = {"seconds": round(seconds), "peak_gb": round(peak_bytes / 1e9, 2)}
    return {"env": env_id, "seed": seed, **shown, **cost}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env_ids", nargs="+")
    parser.add_argument("--algo", default="ppo")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--episodes", type=int, default=1000)
    settings = {"nargs": "+", "default": [], "metavar": "NAME=VALUE"}
    parser.add_argument("--set", **settings, help="changes to the preset")
    parser.add_argument("--score-on", **settings, help="changes to the env, for scoring only")
    parser.add_argument("--keep", metavar="DIR", help="where to keep the run folders")
    arguments = parser.parse_args()
    for env_id in arguments.env_ids:
        for seed in range(arguments.seeds):
            print(json.dumps(train_and_score(env_id, seed, arguments)), flush=True)


if __name__ == "__main__":
    main()
