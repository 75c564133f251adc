"""Four virtual CPU devices, and one compilation cache for this run of the tests alone."""

import os
import shutil
import tempfile

import pytest

# Workers, and the commands that tests start, inherit it.
_OWN_CACHE = "JAX_COMPILATION_CACHE_DIR" not in os.environ
if _OWN_CACHE:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp(prefix="jaxwh-tests-")
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"


def pytest_configure():
    import jax  # which reads those variables

    jax.config.update("jax_num_cpu_devices", 4)


def pytest_unconfigure():
    if _OWN_CACHE:
        shutil.rmtree(os.environ["JAX_COMPILATION_CACHE_DIR"])


@pytest.fixture
def jaxwh_says(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder: `(status, stdout, stderr)`."""
    from jaxwh.cli.main import main

    monkeypatch.chdir(tmp_path)
    return lambda *words: (main([str(word) for word in words]), *capsys.readouterr())
