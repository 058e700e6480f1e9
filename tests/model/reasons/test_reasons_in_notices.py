import polars as pl
import pytest

import softscore
from softscore import SoftscoreError


def test_notice_contains_reasons_and_escapes_user_text(model, declined_applications):
    text = (
        "I have fallen behind on a few bills {{ 7*7 }} <3 &. "
        "Please help, I just need a second chance."
    )
    decision = model.score_one(declined_applications.row(0, named=True) | {"description": text})
    bureau = {"name": "Example Bureau", "address": "2 Side Street", "phone": "555-0199"}

    notice = softscore.notice(decision, {"name": "<b>Us", "bureaus": [bureau]}, to=["<i>You"])

    unwrapped_text = " ".join(notice.text.split())
    assert all(reason in unwrapped_text for reason in decision.reasons)
    for expected_phrase in ("Equal Credit Opportunity", "60 days", "555-0199"):
        assert expected_phrase in unwrapped_text
        assert expected_phrase in notice.html
    assert "&lt;b&gt;Us" in notice.html
    assert "<i>" not in notice.html
    assert "[The credit bureau]" in softscore.notice(decision).html


def test_notice_rejects_approved_application(model, holdout_tape):
    application = holdout_tape.row(model.score(holdout_tape)["pd"].arg_min(), named=True)
    with pytest.raises(SoftscoreError, match="Only a decline"):
        softscore.notice(model.score_one(application))


def test_notices_command_writes_one_file_per_decline(
    run_cli_in_process, model_directory, model, holdout_tape, tmp_path
):
    # An id must not be able to move its file out of the output directory.
    applications = holdout_tape.head(60).with_columns(
        simulated_loan_id="../" + pl.col("simulated_loan_id")
    )
    applications.write_csv(tmp_path / "new.csv")
    command = ("notices", model_directory, "new.csv", "--out", "notices")

    result = run_cli_in_process(*command, "--to", "home")

    expected_row_numbers = (model.score(applications)["decision"] == "decline").arg_true() + 1
    row_numbers = [int(path.name.split("-")[0]) for path in tmp_path.glob("notices/*.txt")]
    assert sorted(row_numbers) == expected_row_numbers.to_list()
    assert "the lender's name" in result.stdout
    assert "is in use" in run_cli_in_process(*command).stderr
