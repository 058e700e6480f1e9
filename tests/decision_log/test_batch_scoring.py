import polars as pl
import pytest

import softscore
from softscore.decision_log.batch_scoring import LogEntry, ScoringRequest, score_requests
from softscore.model.scoring_options import ScoringOptions


def test_score_requests_gives_each_request_its_result_when_scored_alone(model, applications):
    edge_cases = [
        {"annual_income": "plenty"},
        {"first_credit_line": "03/04/1999"},
        {"first_credit_line": "13/04/1999"},
        {"home": "x" * 2000},
        {"home": ["rent"]},
    ]
    rows = [application | {"card_utilization": 1} for application in applications[:60]]
    rows += [applications[0] | changes for changes in edge_cases]
    results = score_requests(model, [ScoringRequest(row) for row in rows])
    for row, result in zip(rows, results, strict=True):
        (expected,) = score_requests(model, [ScoringRequest(row)])
        if isinstance(result, LogEntry):
            assert result.decision == expected.decision == model.score_one(row)
        else:
            assert str(result) == str(expected)
            assert result.column in row
    is_scored = [isinstance(result, LogEntry) for result in results[60:]]
    assert is_scored == [False, False, True, False, False]


def test_quote_policy_declines_replaces_quotes_only_in_approvals(model, applications):
    requests = [ScoringRequest(application) for application in applications[:300]]

    def get_decisions(quote_policy):
        entries = score_requests(model, requests, ScoringOptions(quote_policy=quote_policy))
        return [entry.decision for entry in entries]

    all_quoted = get_decisions("all")
    declines_quoted = get_decisions("declines")
    assert all_quoted != declines_quoted
    assert any('"' in str(decision.reasons) for decision in declines_quoted)
    for quoted, unquoted in zip(all_quoted, declines_quoted, strict=True):
        if quoted != unquoted:
            assert quoted.decision == "approve"
            assert quoted.pd == unquoted.pd
            assert set(unquoted.codes) - set(quoted.codes) == {"description:whole_text"}


@pytest.mark.integration
def test_score_requests_maps_booleans_to_the_fields_labels(tape_without_profile, fast_recipe):
    noisy_default = (pl.col("status") == "Charged Off") ^ (pl.col("credit_score") % 4 == 0)
    tape = tape_without_profile.with_columns(
        car=pl.when(noisy_default).then(pl.lit("N")).otherwise(pl.lit("Y")),
        phone=noisy_default.cast(pl.Int32),
    )
    model = softscore.train(tape, fast_recipe, target="status", allow=["car", "phone"])
    row = tape.row(0, named=True)
    (entry,) = score_requests(model, [ScoringRequest(row | {"car": False, "phone": True})])
    assert entry.decision == model.score_one(row | {"car": "N", "phone": 1})
