import json

import pytest

import softscore
from softscore.decision_log.batch_scoring import score_requests


@pytest.fixture(scope="session")
def applications(holdout_tape):
    """The rows of `holdout_tape`, as a client would send them in JSON."""
    return json.loads(holdout_tape.write_json())


@pytest.fixture
def log(database_url):
    """An empty log, on each kind of database."""
    with softscore.open_log(database_url, create=True) as decision_log:
        yield decision_log


@pytest.fixture
def sqlite_log(tmp_path):
    """An empty log at `tmp_path / "decisions.db"`, which is the command line's default."""
    with softscore.open_log(tmp_path / "decisions.db", create=True) as decision_log:
        yield decision_log


@pytest.fixture(scope="session")
def score_and_log():
    def write_decisions(log, model, requests):
        log.store_model(model)
        return log.write_entries(score_requests(model, requests))

    return write_decisions
