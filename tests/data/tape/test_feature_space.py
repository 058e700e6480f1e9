import numpy as np
import polars as pl
import pytest

from softscore.data.tape.credit_files import (
    CREDIT_FILE_KEY,
    SegmentRecords,
    SegmentSchema,
)
from softscore.data.tape.feature_space import FeatureSpace, InputKind
from softscore.data.tape.loans import REFERRER_KEY, FieldSpec, Loans
from softscore.data.tape.schema import RecordLink, ReferrerColumn, Schema, TextSpec

SCHEMA = Schema(
    fields=(
        FieldSpec(key="income", name="Income", kind="number"),
        FieldSpec(key="home", name="Home", kind="category"),
    ),
    texts=(TextSpec(key="story", name="Story", label="story"),),
    referral=ReferrerColumn(key="referred_by", name="Referred by"),
    records=RecordLink(key="id", dated=False, tables=()),
)


def test_feature_space_orders_inputs_by_kind():
    space = FeatureSpace.from_schema(SCHEMA)
    assert space.keys == ["income", "home", "story", REFERRER_KEY, CREDIT_FILE_KEY]
    assert space.headers == ["Income", "Home", "Story", "Referred by", CREDIT_FILE_KEY]
    assert [feature.index for feature in space] == list(range(len(space)))


def test_feature_space_locates_contribution_columns():
    space = FeatureSpace.from_schema(SCHEMA)
    expected_slices = [slice(0, 2), slice(2, 3), slice(3, 4), slice(4, 5)]
    assert [space.get_slice(kind) for kind in InputKind] == expected_slices
    assert space.non_field_slice == slice(2, 5)
    assert space.get_indices(["story", "income"]) == [2, 0]
    assert space.get_feature(CREDIT_FILE_KEY).contribution_slice == slice(4, 5)


def test_feature_space_has_empty_slice_for_absent_kind():
    space = FeatureSpace.from_schema(SCHEMA.drop_columns(["story", CREDIT_FILE_KEY]))
    assert not space.has_kind(InputKind.TEXT)
    assert space.keys[space.get_slice(InputKind.CREDIT_FILE)] == []
    assert space.get_index(REFERRER_KEY) == 2
    assert CREDIT_FILE_KEY not in space
    with pytest.raises(KeyError):
        space.get_index(CREDIT_FILE_KEY)


@pytest.mark.parametrize("dropped_keys", [[], ["home", REFERRER_KEY], ["story", CREDIT_FILE_KEY]])
def test_feature_space_of_loans_matches_their_schema(dropped_keys):
    segment = SegmentSchema("accounts", "account", "accounts", ())
    records = SegmentRecords(segment, np.empty((0, 0)), np.zeros(2, int), np.zeros((1, 2), int))
    loans = Loans(
        SCHEMA.fields,
        np.zeros((1, 2)),
        {"story": pl.Series([""])},
        records={"accounts": records},
        referrals=pl.DataFrame({"referrer": ["a"]}),
    )
    schema = SCHEMA.drop_columns(dropped_keys)
    space = FeatureSpace.from_loans(schema.select_inputs(loans))
    expected = [(feature.key, feature.kind) for feature in FeatureSpace.from_schema(schema)]
    assert [(feature.key, feature.kind) for feature in space] == expected
