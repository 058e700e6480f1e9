"""The service applies the text rule and the knock-out rules as batch scoring does."""

import json

from policy_models import fit_policy_model, make_policy_applications


def test_service_gives_batch_decisions_and_notes(
    open_client, tape_with_predictive_text, holdout_tape, tmp_path
):
    model = fit_policy_model(tape_with_predictive_text)
    model.save(tmp_path / "model")
    client = open_client(tmp_path / "model")
    applications = make_policy_applications(holdout_tape)
    expected = model.score(applications)
    requests = [{"application": row} for row in json.loads(applications.write_json())]

    decisions = client.post("/v1/score/batch", json={"applications": requests}).json()["decisions"]

    assert [response["decision"] for response in decisions] == expected["decision"].to_list()
    assert [response["notes"] or None for response in decisions] == expected["notes"].to_list()
    assert decisions[4]["codes"][0] == "defaults:rule_above_0"
    referral = next(response for response in decisions if "desperate" in response["notes"])
    replay = client.get(f"/v1/decisions/{referral['decision_id']}/replay").json()
    assert (replay["status"], replay["decision"]) == ("same", "refer")
    request_schema = client.get("/openapi.json").json()["components"]["schemas"]["Scoring"]
    assert "defaults" in request_schema["properties"]["application"]["required"]
