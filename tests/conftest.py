"""Four virtual CPU devices, and less time spent tracing and compiling, which is most of it."""

import gc
import io
import os
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

import pytest

# Workers, and the commands that tests start, inherit these. To test with XLA's own settings, as a
# user has them, set XLA_FLAGS to nothing.
_QUICK_TO_COMPILE = "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
if version("jaxlib").startswith("0.10."):  # XLA aborts on a flag that it no longer knows
    _QUICK_TO_COMPILE += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", _QUICK_TO_COMPILE)

# One cache, for this run of the tests alone.
_OWN_CACHE = "JAX_COMPILATION_CACHE_DIR" not in os.environ
if _OWN_CACHE:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp(prefix="jaxwh-tests-")
os.environ["JAXWH_CACHE_DIR"] = os.path.join(os.environ["JAX_COMPILATION_CACHE_DIR"], "jaxwh")
os.environ["XDG_DATA_HOME"] = os.environ["JAXWH_CACHE_DIR"]  # for the notes of trusted modules
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"

# These start first, so that one worker does not end with minutes of work while the other is idle.
_LONGEST_FILES = "test_robot_guide.py", "test_open_examples.py", "test_training_aids.py"


def pytest_configure():
    import jax  # which reads those variables

    jax.config.update("jax_num_cpu_devices", 4)
    gc.set_threshold(200_000, 50, 1000)  # JAX's caches hold millions of objects for it to scan


def pytest_collection_modifyitems(items):
    """`make test-slow` gets the files that slow.txt names, and tests that begin with its lines."""
    slow = tuple(Path(__file__).with_name("slow.txt").read_text("utf-8").splitlines())
    for item in items:
        if item.name.startswith(slow) or item.path.name in slow:
            item.add_marker("slow")
    items.sort(key=lambda item: item.path.name not in _LONGEST_FILES)


def pytest_unconfigure():
    if _OWN_CACHE:
        shutil.rmtree(os.environ["JAX_COMPILATION_CACHE_DIR"])


@pytest.fixture(autouse=True, scope="module")
def _share_learning_curves():
    """Rendering its curve takes most of a small run's time, so a module's runs share a picture.

    Every run's figure is still built from its own metrics.
    """
    from jaxwh.render import curves

    pictures = {}

    class RenderedOnce(curves.Figure):
        def savefig(self, file, **options):
            if (size := tuple(self.get_size_inches())) not in pictures:
                super().savefig(picture := io.BytesIO(), **options)
                pictures[size] = picture.getvalue()
            (file.write_bytes if isinstance(file, Path) else file.write)(pictures[size])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(curves, "Figure", RenderedOnce)
        yield


@pytest.fixture
def jaxwh_says(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder: `(status, stdout, stderr)`."""
    from jaxwh.cli.main import main

    monkeypatch.chdir(tmp_path)
    return lambda *words: (main([str(word) for word in words]), *capsys.readouterr())
