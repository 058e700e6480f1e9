"""Compare values with the files in tests/snapshots/expected, or rewrite those files."""

import json
from pathlib import Path

import pytest

EXPECTED_DIRECTORY = Path(__file__).parents[1] / "snapshots/expected"


def pytest_addoption(parser):
    parser.addoption(
        "--update-snapshots",
        action="store_true",
        help="Rewrite the snapshots of the selected tests, after a deliberate change.",
    )


@pytest.fixture
def assert_snapshot(request):
    """Return a function that asserts that a value equals the snapshot file of a given name."""

    def assert_matches(file_name, actual, tolerance=0.0):
        path = EXPECTED_DIRECTORY / file_name
        is_json = path.suffix == ".json"
        if request.config.getoption("--update-snapshots"):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(actual, indent=1) + "\n" if is_json else actual, "utf-8")
        content = path.read_text("utf-8")
        if is_json:
            assert actual == _apply_tolerance(json.loads(content), tolerance)
        else:
            assert actual == content

    return assert_matches


def list_key_paths(document):
    """Return the sorted paths of a JSON document's leaves. A list's elements share one path."""
    return sorted(set(_iter_key_paths(document, "")))


def _iter_key_paths(node, path):
    if isinstance(node, dict) and node:
        for key, child in node.items():
            yield from _iter_key_paths(child, f"{path}.{key}" if path else key)
    elif isinstance(node, list) and node:
        for child in node:
            yield from _iter_key_paths(child, f"{path}[]")
    else:
        yield path.removesuffix("[]")


def _apply_tolerance(expected, tolerance):
    if isinstance(expected, dict):
        return {key: _apply_tolerance(child, tolerance) for key, child in expected.items()}
    if isinstance(expected, list):
        return [_apply_tolerance(child, tolerance) for child in expected]
    if isinstance(expected, float):
        return pytest.approx(expected, rel=tolerance, abs=tolerance)
    return expected
