import numpy as np
import polars as pl
import pytest

from softscore.data.inference.concept_defaults import add_concept_defaults
from softscore.data.inference.field_labels import expand_header
from softscore.data.readers.raw_table import RawTable, RowOrigin, to_column_key
from softscore.data.tape.profile import Profile

ROW_COUNT = 1200
UNIFORM = np.random.default_rng(0).random(ROW_COUNT)
LABELS = (np.random.default_rng(1).random(ROW_COUNT) < 0.2).astype(float)


def complete_profile(columns, **profile_keys):
    headers = {to_column_key(header): header for header in columns}
    series = {key: pl.Series(columns[header]) for key, header in headers.items()}
    table = RawTable.from_columns(series, headers, RowOrigin("test"), np.arange(ROW_COUNT))
    profile = add_concept_defaults(table, Profile(fields=("*",), **profile_keys), LABELS)
    assert add_concept_defaults(table, profile, LABELS) == profile
    return profile


@pytest.mark.parametrize(
    ("header", "scale", "expected_direction", "expected_unit"),
    [
        ("annual_income", 90_000, "falls", "money"),
        ("ingresos", 90_000, "falls", "money"),
        ("utilization", 100, "rises", "percent"),
        ("utilization", 1, "rises", None),
        ("days_employed", 5000, "falls", "days"),
        ("days_employed", -5000, "rises", "days"),
        ("age_oldest_tr", 400, "falls", "months"),
        ("MaxDelqEver", 9, None, "code"),
        ("x7", 100, None, None),
    ],
)
def test_direction_and_unit_follow_header_and_values(
    header, scale, expected_direction, expected_unit
):
    profile = complete_profile({header: UNIFORM * scale})
    assert profile.monotone.get(header.lower()) == expected_direction
    assert profile.units.get(header.lower()) == expected_unit


def test_declared_entries_are_kept():
    profile = complete_profile(
        {"income": UNIFORM * 9000}, monotone={"income": "free"}, labels={"income": "pay"}
    )
    assert profile.monotone == {"income": "free"}
    assert profile.labels == {"income": "pay"}


def test_contradicted_concept_is_discarded_unless_it_is_an_adverse_event():
    columns = {"bureau_score": 500 + 100 * (UNIFORM + LABELS), "bankruptcies": 1 - LABELS}
    assert complete_profile(columns).monotone == {"bankruptcies": "rises"}


def test_columns_of_one_concept_get_different_labels():
    counts = (UNIFORM * 5).round()
    headers = ["NumInqLast6M", "NumInqLast12M", "num_inq_last_12_m"]
    labels = complete_profile(dict.fromkeys(headers, counts)).labels
    assert len(set(labels.values())) == 3
    assert labels["numinqlast6m"] == "number of inquiries in the last 6 months"


@pytest.mark.parametrize(
    ("header", "levels"),
    [
        ("employment_length", ["6 months", "< 1 year", "1 year", "2-9 years", "10+ years"]),
        ("employment_length", ["upto1year", "upto5years", "morethan5years"]),
        ("income_range", ["$0", "$1-24,999", "$25,000-49,999", "$100,000+"]),
        ("bankruptcy", ["no", "yes"]),
    ],
)
def test_bands_and_flags_are_ordered(header, levels):
    cells = np.random.default_rng(0).choice([*levels, "other"], ROW_COUNT)
    profile = complete_profile({header: cells}, categories=(header,))
    assert profile.level_orders[header] == tuple(levels)
    assert header in profile.monotone


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("PercentTradesWBalance", "percentage of accounts with a balance"),
        ("cards_cnt", "number of cards"),
        ("Attr7", "Attr7"),
    ],
)
def test_expand_header(header, expected):
    assert expand_header(header) == expected
