"""Compile cartpole.c for this machine, and step it."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np

STATE = np.dtype([("obs", np.float32, 4), ("time", np.int32), ("random", np.uint32)])


@functools.cache
def _library():
    source = Path(__file__).with_name("cartpole.c")
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "cartpole.so")
        flags = "-O3", "-march=native", "-fno-math-errno", "-shared", "-fPIC"
        subprocess.check_call(["cc", *flags, source, "-o", built, "-lm"])
        return ctypes.CDLL(str(built))


class CartPoles:
    """`count` environments, which start upright. `run` releases the GIL."""

    def __init__(self, count, seed=0):
        self.state = np.zeros(count, STATE)
        self.state["random"] = np.random.default_rng(seed).integers(1, 2**32, count)
        self.obs, self.rewards = np.zeros((count, 4), np.float32), np.zeros(count, np.float32)
        self.endings = np.zeros((count, 2), bool)  # terminated and truncated
        self._run = _library().run

    def run(self, actions):
        """Take the actions [steps, count]. The outputs are then those of the last step."""
        actions = np.ascontiguousarray(actions, np.int32)
        outputs = (x.ctypes for x in (self.obs, self.rewards, self.endings))
        self._run(self.state.ctypes, len(self.state), len(actions), actions.ctypes, *outputs)
