"""The two tiers of tests: unit tests, which `--unit` selects, and integration tests."""

import os
import re
import sys

import pytest

INTEGRATION_FIXTURES = {"postgres", "encoder_name", "data_directory", "run_cli_subprocess"}
INTEGRATION_LIBRARIES = {"torch", "onnxruntime", "playwright", "pyspark"}
_MODULE_MARK = re.compile(r"^pytestmark = .*pytest\.mark\.integration", re.MULTILINE)


def pytest_addoption(parser):
    parser.addoption("--unit", action="store_true", help="Leave the integration tests out.")


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "integration: slow, or needs torch, a browser, Java, a server or real data"
    )
    if config.getoption("--unit"):
        config.option.markexpr = "not integration"


def pytest_ignore_collect(collection_path, config):
    """With `--unit`, don't import a module of integration tests: it may import torch."""
    is_candidate = config.getoption("--unit") and collection_path.match("test_*.py")
    if is_candidate and _MODULE_MARK.search(collection_path.read_text("utf-8")):
        return True
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for test in items:
        if INTEGRATION_FIXTURES.intersection(test.fixturenames):
            test.add_marker(pytest.mark.integration)


@pytest.fixture(autouse=True)
def _check_unit_imports(request):
    """With `--unit`, fail the test that imports a library of the integration tier."""
    yield
    if request.config.getoption("--unit"):
        imported = INTEGRATION_LIBRARIES.intersection(sys.modules)
        INTEGRATION_LIBRARIES.difference_update(imported)  # Report each library once.
        assert not imported, f"A unit test imported {imported}. Mark it as integration."


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"A skip fails in CI: {report.longrepr[2]}"
    return report
