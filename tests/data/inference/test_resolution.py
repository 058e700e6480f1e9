import numpy as np
import polars as pl
import pytest

from softscore import SoftscoreError
from softscore.data.dataset.column_overrides import ColumnOverrides
from softscore.data.dataset.column_roles import assign_roles
from softscore.data.dataset.leakage.findings import LeakageThresholds
from softscore.data.dataset.leakage.sample import ScreenSample
from softscore.data.dataset.leakage_detection import detect_leakage
from softscore.data.dataset.target import Target
from softscore.data.inference.resolution import resolve_profile
from softscore.data.tape.profile import OutcomeSpec, Profile

EVENT = (pl.col("status") == "Charged Off").cast(int)


@pytest.fixture(scope="module")
def table(load_table, tape_without_profile):
    return load_table(tape_without_profile)


def infer_roles(table, exclude_protected=True, **options):
    overrides = ColumnOverrides(**{"target": "status"} | options)
    profile = resolve_profile(table, None, overrides)
    return assign_roles(table, profile, {}, exclude_protected)


@pytest.fixture(scope="module")
def exclusion_reasons(load_table, tape_without_profile):
    """The reasons from role assignment and leakage detection, on a tape with unsafe columns."""
    rng = np.random.default_rng(0)
    row_count = len(tape_without_profile)
    frame = tape_without_profile.with_columns(
        same=7,
        nothing=pl.lit(None, pl.String),
        n=pl.int_range(pl.len()).shuffle(0),
        marital_married=pl.Series(rng.integers(0, 2, row_count)),
        x1=pl.Series(rng.choice(["Male", "Female"], row_count)),
        x2=pl.col("issue_date") + pl.duration(days=400),
        x3=pl.col("issue_date") - pl.duration(days=pl.col("age") * 365),
        x4=pl.col("recoveries"),
        title=pl.Series(rng.choice(["Mr", "Mrs"], row_count)),
        days_past_due=pl.Series(rng.integers(0, 3, row_count)),
        x5=pl.when((EVENT == 1) & (pl.int_range(pl.len()) % 3 == 0)).then(1.5),
        x6=pl.col("loan_amount") * (1.1 - 0.3 * EVENT),
        email=pl.format("{}@example.org", "loan_id"),
        complaint=pl.col("description"),
    )
    table = load_table(frame)
    roles = infer_roles(table)
    loans = roles.schema.parse_table(table)
    target = Target(frame.select(EVENT).to_series().to_numpy())
    keys = [field.key for field in loans.fields]
    sample = ScreenSample.draw(target, np.arange(row_count), np.arange(row_count), seed=0)
    findings = detect_leakage(loans, sample, keys, LeakageThresholds())
    return roles.exclusion_reasons | {finding.key: finding.reason for finding in findings}


@pytest.mark.parametrize(
    ("key", "expected_reason"),
    [
        ("same", "constant"), ("nothing", "empty"), ("n", "row number"), ("loan_id", "identifier"),
        ("gender", "protected"), ("age", "protected"), ("marital_married", "protected"),
        ("x1", "protected"), ("x3", "protected"), ("x2", "after the decision"),
        ("x4", "after the decision"), ("x6", "after the decision"),
        ("x5", "leak"), ("grade", "price"), ("interest_rate", "price"),
        ("title", "protected"), ("days_past_due", "after the decision"),
        ("email", "contact"), ("complaint", "complaint"), ("recoveries", "after the decision"),
    ],
)  # fmt: skip
def test_unsafe_column_is_excluded_with_reason(exclusion_reasons, key, expected_reason):
    assert expected_reason in exclusion_reasons[key]


def test_non_leaking_columns_are_kept(exclusion_reasons):
    expected_inputs = {"credit_score", "loan_amount", "term", "purpose", "first_credit_line"}
    assert not expected_inputs & set(exclusion_reasons)


def test_assign_roles_rejects_allowing_protected_column(table):
    with pytest.raises(SoftscoreError, match="protected trait"):
        infer_roles(table, allow=("gender",))
    assert "gender" in infer_roles(table, exclude_protected=False).schema.required_columns


def test_resolve_profile_suggests_similar_header(table):
    with pytest.raises(SoftscoreError, match='Did you mean "status"'):
        resolve_profile(table, None, ColumnOverrides(target="stats"))


def test_resolve_profile_asks_for_target(table):
    with pytest.raises(SoftscoreError, match="Pass `target`") as raised:
        resolve_profile(table, None, ColumnOverrides())
    assert "Pass --target" in raised.value.cli_message


def test_resolve_profile_rejects_misspelled_column_in_user_profile(table):
    profile = Profile(fields=("credit_scor",), outcome=OutcomeSpec(column="status"))
    with pytest.raises(SoftscoreError, match='Did you mean "credit_score"'):
        resolve_profile(table, profile, ColumnOverrides())
