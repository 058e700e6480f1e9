import pytest

from softscore import SoftscoreError
from softscore.utils.disk_cache import get_or_create_entry


def test_disk_cache_rejects_entry_above_its_size_limit(empty_cache, monkeypatch):
    def write_states(directory):
        (directory / "states").write_bytes(bytes(3000))

    monkeypatch.setenv("SOFTSCORE_CACHE_GB", "0.0000025")
    with pytest.raises(SoftscoreError, match="Raise SOFTSCORE_CACHE_GB"):
        get_or_create_entry("key", 3000, write_states)
    assert not list(empty_cache.rglob("states"))


def test_interrupted_write_leaves_no_cache_entry(empty_cache):
    def write_partially(directory):
        (directory / "states").write_text("half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        get_or_create_entry("key", 10, write_partially)
    assert not list(empty_cache.rglob("states"))
