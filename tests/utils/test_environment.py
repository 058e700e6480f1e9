import os

import pytest

from softscore.utils.environment import preserve_environment


def test_preserve_environment_restores_only_matching_variables_after_error(monkeypatch):
    monkeypatch.setenv("EXAMPLE_CHANGED", "original")
    monkeypatch.setenv("EXAMPLE_DELETED", "original")
    monkeypatch.delenv("EXAMPLE_ADDED", raising=False)
    monkeypatch.setenv("UNRELATED_VARIABLE", "original")
    with pytest.raises(RuntimeError), preserve_environment("EXAMPLE_"):
        os.environ["EXAMPLE_CHANGED"] = "new"
        os.environ["EXAMPLE_ADDED"] = "new"
        os.environ["UNRELATED_VARIABLE"] = "new"
        del os.environ["EXAMPLE_DELETED"]
        raise RuntimeError
    assert os.environ["EXAMPLE_CHANGED"] == "original"
    assert os.environ["EXAMPLE_DELETED"] == "original"
    assert "EXAMPLE_ADDED" not in os.environ
    assert os.environ["UNRELATED_VARIABLE"] == "new"
