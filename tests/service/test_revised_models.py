"""Counter-offers over HTTP, and a served model whose policy is changed."""

import shutil
import time

import softscore


def test_counter_offer_is_given_on_request_logged_and_erased(client, model, applications):
    application, expected = next(
        (application, offer)
        for application in applications
        if (offer := model.score_one(application, False, counter_offers=True).counter_offer)
    )
    bodies = [{"application": application}, {"application": application, "counter_offers": True}]
    responses = [
        client.post(
            "/v1/score/batch", json={"applications": bodies}, headers={"Idempotency-Key": "a"}
        )
        for _ in range(2)
    ]
    assert responses[0].json() == responses[1].json()
    without_offer, with_offer = responses[0].json()["decisions"]
    assert without_offer["counter_offer"] is None
    assert with_offer["counter_offer"] == vars(expected)
    accepted = client.post("/v1/score", json={"application": application | expected.changes})
    assert accepted.json()["decision"] == "approve"
    path = f"/v1/decisions/{with_offer['decision_id']}"
    assert client.get(path).json()["counter_offer"] == vars(expected)
    client.delete(path)
    assert client.get(path).json()["counter_offer"] is None


def test_service_reloads_a_revised_model_and_replays_its_parent(
    open_client, model_directory, applications, tmp_path
):
    served_directory = shutil.copytree(model_directory, tmp_path / "served")
    client = open_client(served_directory)
    body = {"application": applications[0]}
    before = client.post("/v1/score", json=body).json()
    revised = softscore.set_policy(model_directory, {"cut_off": 0.001}, served_directory)
    deadline = time.monotonic() + 60
    while client.get("/v1/model").json()["model_id"] != revised.id:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    after = client.post("/v1/score", json=body).json()
    assert (after["pd"], after["decision"]) == (before["pd"], "decline")
    for response in (before, after):
        replay = client.get(f"/v1/decisions/{response['decision_id']}/replay")
        assert replay.json()["status"] == "same"
