import pytest


@pytest.fixture(scope="session")
def declined_applications(model, holdout_tape):
    return holdout_tape.filter(model.score(holdout_tape)["decision"] == "decline")


@pytest.fixture(scope="session")
def safest_application(model, holdout_tape):
    """The score approves it without its text, so an adverse text is among its reasons."""
    return holdout_tape.row(model.score(holdout_tape, reasons=False)["pd"].arg_min(), named=True)
