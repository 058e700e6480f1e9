"""The service under load, while it is killed, loses its database or reloads its model."""

import contextlib
import itertools
import sqlite3
import threading
from pathlib import Path

import httpx
import pytest
from servers import wait_until

import softscore
from softscore.api.decision_log import compare_challengers

pytestmark = pytest.mark.integration

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"


@contextlib.contextmanager
def generate_load(service, applications, client_count):
    """Post applications from several threads, and yield the growing list of their responses.

    A request that failed in transport appears as None.
    """
    responses = []
    stop_event = threading.Event()

    def post_until_stopped(client_index):
        for application in itertools.cycle(applications[client_index::client_count]):
            if stop_event.is_set():
                return
            try:
                responses.append(
                    service.client.post("/v1/score", json={"application": application})
                )
            except httpx.TransportError:
                responses.append(None)
                stop_event.wait(0.05)

    threads = [
        threading.Thread(target=post_until_stopped, args=[index]) for index in range(client_count)
    ]
    for thread in threads:
        thread.start()
    try:
        yield responses
    finally:
        stop_event.set()
        for thread in threads:
            thread.join()


def get_successful_bodies(responses):
    return [response.json() for response in list(responses) if response and response.is_success]


@contextlib.contextmanager
def simulate_outage(database_url, request):
    """Crash the PostgreSQL server, or hold an exclusive lock on the SQLite file."""
    if "://" in database_url:
        postgres = request.getfixturevalue("postgres")
        postgres.crash()
        try:
            yield
        finally:
            postgres.start()
    else:
        with contextlib.closing(sqlite3.connect(database_url, timeout=30)) as connection:
            connection.execute("BEGIN EXCLUSIVE")
            yield


def test_outage_returns_503_and_no_response_is_lost_after_kill(
    start_service, model_directory, database_url, applications, request
):
    service = start_service(model_directory, "--log", database_url)
    with generate_load(service, applications, client_count=8) as responses:
        wait_until(lambda: len(responses) > 100)
        with simulate_outage(database_url, request):
            wait_until(lambda: any(response.status_code == 503 for response in responses[-20:]))
            assert service.client.get("/health").is_success
            assert service.client.get("/ready").status_code == 503
            success_count = len(get_successful_bodies(responses))
        wait_until(lambda: len(get_successful_bodies(responses)) > success_count + 100)
        assert {response.status_code for response in responses} == {200, 503}
        service.kill()

    with softscore.open_log(database_url) as log, log.database.transaction() as connection:
        logged_pds = dict(connection.exec_driver_sql("SELECT id, pd FROM decisions").all())
    for body in get_successful_bodies(responses):
        assert logged_pds[body["decision_id"]] == body["pd"]


def test_workers_reload_models_and_shadow_every_request(
    start_service, model, tape, fast_recipe, applications, tmp_path
):
    champion_directory = tmp_path / "champion"
    challenger_directory = tmp_path / "challenger"
    simple_model = softscore.train(tape, fast_recipe)
    model.save(champion_directory)
    simple_model.save(challenger_directory)
    service = start_service(
        champion_directory, "--workers", 2, "--challenger", challenger_directory
    )

    def get_recent_model_ids():
        return {body["model_id"] for body in get_successful_bodies(responses[-200:])}

    def get_reload_error():
        return service.client.get("/v1/model").json()["swap_refused"] or ""

    with generate_load(service, applications, client_count=4) as responses:
        wait_until(lambda: len(responses) > 100)
        simple_model.save(champion_directory)
        wait_until(lambda: get_recent_model_ids() == {simple_model.id})
        model.save(champion_directory)
        wait_until(lambda: get_recent_model_ids() == {model.id})
        incompatible_model = softscore.load(STORED_DIRECTORY / "network-format-4/model")
        incompatible_model.save(champion_directory)
        wait_until(lambda: "ratio_1" in get_reload_error())

    bodies = get_successful_bodies(responses)
    assert len(bodies) == len(responses)
    replay = service.client.get(f"/v1/decisions/{bodies[0]['decision_id']}/replay").json()
    assert replay["status"] == "same"
    decision_counts = [
        float(line.split()[-1])
        for line in service.client.get("/metrics").text.splitlines()
        if line.startswith("softscore_decisions_total")
    ]
    assert sum(decision_counts) == len(responses)

    # Only the supervisor is killed. Its workers finish their shadow scores and close the log.
    service.process.kill()
    wait_until(lambda: not (tmp_path / "decisions.db-wal").exists())
    with softscore.open_log(tmp_path / "decisions.db") as log:
        comparisons = {
            comparison["model_id"]: comparison for comparison in compare_challengers(log)
        }
    assert comparisons.keys() == {model.id, simple_model.id}
    assert sum(comparison["decisions"] for comparison in comparisons.values()) == len(responses)
    assert 0.7 < comparisons[model.id]["agreement"] < 1
    assert comparisons[simple_model.id]["agreement"] == 1
