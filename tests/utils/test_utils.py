import os

import pytest

from softscore import SoftscoreError
from softscore.utils.atomic_write import write_atomically
from softscore.utils.config import ConfigModel, map_stored_keys, resolve_config_path
from softscore.utils.disk_cache import get_or_create_entry
from softscore.utils.parallel import map_parallel, prefetch, split_row_chunks


class ExampleConfig(ConfigModel):
    model_config = map_stored_keys(max_rows="most")

    max_rows: int = 1


def test_parse_config_uses_only_stored_keys():
    config = ExampleConfig.parse_config({"most": 2}, "a.toml")
    assert config.max_rows == 2
    assert config.to_toml() == "most = 2\n"
    with pytest.raises(SoftscoreError, match=r"a\.toml: max_rows: no such setting"):
        ExampleConfig.parse_config({"max_rows": 2}, "a.toml")


def test_resolve_config_path_suggests_most_similar_name_first(tmp_path):
    for name in ("alpha", "bureau"):
        (tmp_path / f"{name}.toml").touch()
    assert resolve_config_path("bureau", tmp_path, "recipe") == tmp_path / "bureau.toml"
    with pytest.raises(SoftscoreError, match=r'no recipe "burea".*"bureau", "alpha"'):
        resolve_config_path("burea", tmp_path, "recipe")


def test_write_atomically_keeps_old_file_after_error(tmp_path):
    path = tmp_path / "scores.csv"
    with write_atomically(path) as staging_path:
        staging_path.write_text("old")
    with pytest.raises(OSError, match="disk full"), write_atomically(path) as staging_path:
        staging_path.write_text("new")
        raise OSError("disk full")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.usefixtures("empty_cache")
def test_disk_cache_evicts_least_recently_used_entry(monkeypatch):
    monkeypatch.setenv("SOFTSCORE_CACHE_GB", "0.00000025")

    def get_entry(key):
        return get_or_create_entry(key, 100, lambda path: (path / "file").write_bytes(bytes(100)))

    first = get_entry("first")
    second = get_entry("second")
    os.utime(first, (1, 1))
    os.utime(second, (2, 2))
    get_entry("first")
    get_entry("third")
    assert sorted(path.name for path in first.parent.iterdir()) == ["first", "third"]


@pytest.mark.parametrize("row_count", [0, 1000, 1001, 123_457])
def test_split_row_chunks_covers_each_row_once(row_count):
    chunks = split_row_chunks(row_count)
    rows = range(row_count)
    assert [row for chunk in chunks for row in rows[chunk]] == list(rows)
    assert max(len(rows[chunk]) for chunk in chunks) <= 8000


def test_map_parallel_and_prefetch_preserve_order():
    assert map_parallel(str, range(20)) == [str(number) for number in range(20)]
    assert list(prefetch(iter([0, None, 2]))) == [0, None, 2]
