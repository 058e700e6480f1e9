import numpy as np
import polars as pl
import pytest

from softscore import SoftscoreError
from softscore.data.readers.cell_parsing import ParseOptions
from softscore.data.tape.application import build_application_table
from softscore.data.tape.loans import FieldSpec
from softscore.data.tape.one_hot import find_one_hot_groups, pool_protected_flags
from softscore.data.tape.profile import Profile
from softscore.data.tape.schema import Schema

SCHEMA = Schema(
    fields=(
        FieldSpec(key="debt", name="Debt", kind="number"),
        FieldSpec(key="income", name="Income", kind="number", sentinel_values=(-1,)),
        FieldSpec(key="owner", name="Owner", kind="category", levels=("y", "n")),
        FieldSpec(key="dti", name="DTI", kind="ratio", ratio_operands=("debt", "income")),
    )
)


@pytest.mark.parametrize(
    ("application", "expected"),
    [
        ({"DEBT": "$50", "income": 200, "owner": True}, [50, 200, 0, 0.25]),
        ({"DEBT": 50, "income": -1, "owner": False}, [50, -1, 1, np.nan]),
    ],
)
def test_parse_table_encodes_application(application, expected):
    table = build_application_table(application, SCHEMA, SCHEMA.is_input_column, ParseOptions())
    np.testing.assert_array_equal(SCHEMA.parse_table(table).values, [expected])


def test_stored_fields_accept_respelled_flags(load_table):
    stored_fields = [
        {"key": "phone", "name": "phone", "kind": "number"},
        {"key": "owner", "name": "owner", "kind": "category", "levels": ["true", "false"]},
        {"key": "code", "name": "code", "kind": "category", "levels": [".00", "2"]},
    ]
    schema = Schema.model_validate({"fields": stored_fields})
    frame = pl.DataFrame({"phone": ["Yes", "N"], "owner": [1, 0], "code": [".00", "2"]})
    assert schema.parse_table(load_table(frame)).values.tolist() == [[1, 0, 0], [0, 1, 1]]
    with pytest.raises(SoftscoreError, match='"No" is not a number'):
        schema.parse_table(load_table(frame.with_columns(phone=pl.Series(["No", "5300"]))))


def test_check_required_columns_names_missing_header():
    with pytest.raises(SoftscoreError, match='The tape lacks "Income"') as raised:
        SCHEMA.check_required_columns(["debt", "owner"], "The tape")
    assert raised.value.column == "Income"


def test_drop_columns_drops_dependent_ratio_and_cached_properties():
    assert list(SCHEMA.required_columns) == ["debt", "income", "owner"]
    schema = SCHEMA.drop_columns(["income"])
    assert [field.key for field in schema.fields] == ["debt", "owner"]
    assert list(schema.required_columns) == ["debt", "owner"]


def test_protected_one_hot_flag_is_scored_as_other(load_table):
    keys = ["use_car", "use_medical", "use_other"]
    table = load_table(pl.DataFrame(np.eye(3), schema=keys))
    schema = Schema(fields=tuple(FieldSpec(key=key, name=key, kind="number") for key in keys))
    loans = schema.parse_table(table)
    assert find_one_hot_groups(loans, {}) == {"use": [0, 1, 2]}
    pooled_schema = pool_protected_flags(schema, loans, table, Profile())
    assert list(pooled_schema.required_columns) == ["use_car", "use_other"]
    assert pooled_schema.parse_table(table).values.tolist() == [[1, 0], [0, 1], [0, 1]]
