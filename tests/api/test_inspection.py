import numpy as np
import polars as pl
import pytest
from simulated_cases import simulate_loans

import softscore
from softscore import SoftscoreError
from softscore.data.inference.profile_writer import format_profile
from softscore.data.tape.profile import load_builtin_profiles, load_profile


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(1)
    return simulate_loans(800).with_columns(
        pl.Series("Giới tính", rng.choice(["Nam", "Nữ"], 800)),
        pl.Series('odd "header"\n# with = syntax', rng.normal(size=800)),
        grade=pl.Series(rng.choice(list("ABCD"), 800)),
        channel=pl.Series(rng.integers(1, 4, 800)),
        x9=pl.col("bad") * pl.col("amount") * 0.4,
    )


@pytest.mark.parametrize(
    "options", [{}, {"allow": "grade", "category": "channel", "ignore": "inquiries"}]
)
def test_training_with_the_written_profile_gives_the_same_model(
    loans, fast_recipe, tmp_path, options
):
    softscore.inspect(loans, tmp_path / "profile.toml", target="bad", **options)
    model = softscore.train(loans, fast_recipe, profile=tmp_path / "profile.toml")
    assert model.id == softscore.train(loans, fast_recipe, target="bad", **options).id
    assert "x9" not in model.used_columns


def test_command_prints_role_type_and_evidence(loans, run_cli_in_process, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "250")
    loans.write_parquet(tmp_path / "loans.parquet")
    result = run_cli_in_process("inspect", tmp_path / "loans.parquet", "--out", tmp_path / "p.toml")
    lines = {line.split("  ")[0]: line for line in result.stdout.splitlines()}
    assert all(text in lines["Giới tính"] for text in ("protected", "category", "means sex"))
    assert "a suspected leak" in lines["x9"]
    assert load_profile(tmp_path / "p.toml").outcome.column == "bad"


def test_edited_profile_is_not_replaced(loans, tmp_path):
    path = tmp_path / "profile.toml"
    for _ in range(2):
        softscore.inspect(loans, path, target="bad")
    edited_text = path.read_text("utf-8").replace('"income",', "")
    path.write_text(edited_text, "utf-8")
    with pytest.raises(SoftscoreError, match="may hold your edits"):
        softscore.inspect(loans, path, target="bad")
    assert path.read_text("utf-8") == edited_text


def test_open_question_is_written_to_the_profile_and_stops_training(fast_recipe, tmp_path):
    loans = simulate_loans(800).with_columns(x1=5 - 4 * pl.col("bad"))
    path = tmp_path / "profile.toml"
    (question,) = softscore.inspect(loans, path, target="bad").questions
    assert "sample weights" in str(question)
    with pytest.raises(SoftscoreError, match='leaves "x1" undecided'):
        softscore.train(loans, fast_recipe, profile=path)
    assert not softscore.inspect(loans, profile=path, weight="x1").questions


@pytest.mark.parametrize("profile", load_builtin_profiles(), ids=lambda profile: profile.title)
def test_builtin_profile_survives_being_written(profile, tmp_path):
    (tmp_path / "profile.toml").write_text(format_profile(profile, {}, {}, ["Text."]), "utf-8")
    assert load_profile(tmp_path / "profile.toml") == profile
