"""The cache of arrays on disk."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from jaxwh.core.cache import cached_arrays, source_digest


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    """Gets an entry, checks it, and returns how many times one has been computed so far."""
    monkeypatch.setenv("JAXWH_CACHE_DIR", str(tmp_path / "cache"))
    computed = []

    def fetch(key="1"):
        wanted = np.full(1000, int(key))
        got = cached_arrays("kind", key, lambda: computed.append(key) or {"x": wanted})
        np.testing.assert_array_equal(got["x"], wanted, strict=True)
        return len(computed)

    return fetch


def test_jobs_that_start_together_compute_an_entry_once(fetch):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fetch, "1111")) == [1] * 4
    assert fetch("2") == 2


@pytest.mark.parametrize(
    "spoil", [lambda x: b"", lambda x: x[:500], lambda x: x[:4000] + b"\7" + x[4001:]]
)
def test_a_damaged_entry_is_replaced(fetch, tmp_path, spoil):
    fetch()
    (path,) = tmp_path.rglob("*.npz")
    path.write_bytes(spoil(path.read_bytes()))
    assert (fetch(), fetch()) == (2, 2)


def test_a_cache_that_cannot_be_written_is_done_without(fetch, tmp_path):
    (tmp_path / "cache").write_text("not a folder")
    assert (fetch(), fetch()) == (1, 2)


def test_only_the_four_entries_that_were_used_last_are_kept(fetch, tmp_path):
    for key in "123415":
        fetch(key)
        for path in tmp_path.rglob("*.npz"):  # a file's clock may be too coarse to order them
            os.utime(path, (0, path.stat().st_mtime - 10))
    assert len(list(tmp_path.rglob("*.npz"))) == 4 and (fetch("1"), fetch("2")) == (5, 6)


def test_a_digest_follows_every_source_file(tmp_path):
    (tmp_path / "inner").mkdir()
    digests = set()
    for text in ("a = 1", "a = 2"):
        (tmp_path / "inner" / "module.py").write_text(text)
        digests.add(source_digest.__wrapped__(tmp_path))
    assert len(digests) == 2
