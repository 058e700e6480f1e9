import numpy as np
import polars as pl
import pytest

from softscore.data.tape.field_inference import (
    infer_category_field,
    infer_date_field,
    infer_number_field,
)
from softscore.data.tape.loans import UNSEEN_LEVEL
from softscore.data.tape.schema import Schema


def parse_field(table, field):
    return Schema(fields=(field,)).parse_table(table).values[:, 0]


def test_infer_number_field_finds_word_and_numeric_sentinels(load_table):
    cells = [*map(str, range(600, 700)), *["No hit"] * 10, "-999"]
    table = load_table(pl.DataFrame({"score": cells}))
    field = infer_number_field(table, "score", ())
    assert field.sentinel_values == (field.word_sentinels["no hit"], -999)
    assert parse_field(table, field)[[0, 100, 110]].tolist() == [600, *field.sentinel_values]


def test_infer_number_field_maps_declared_sentinels_to_first(load_table):
    table = load_table(pl.DataFrame({"months": ["12 months", "98", "96"]}))
    field = infer_number_field(table, "months", (96, 98))
    assert field.unit == "month"
    assert parse_field(table, field).tolist() == [12, 96, 96]


def test_infer_number_field_keeps_declared_sentinels_apart(load_table):
    table = load_table(pl.DataFrame({"balance": [5, 99_999_998, 99_999_999, -7, -9]}))
    field = infer_number_field(table, "balance", (), (99_999_998, 99_999_999, -7))
    assert len(set(field.sentinel_values)) == 3
    assert parse_field(table, field).tolist() == [5, *field.sentinel_values, -9]


def test_infer_number_field_merges_rarest_of_too_many_sentinels(load_table):
    codes = np.repeat(np.arange(9992, 10_000), np.arange(1, 9))
    table = load_table(pl.DataFrame({"months": [*range(60), *codes.tolist()]}))
    field = infer_number_field(table, "months")
    assert sorted(field.sentinel_values) == list(range(9994, 10_000))
    np.testing.assert_array_equal(parse_field(table, field)[60:], np.maximum(codes, 9994))


def test_infer_number_field_takes_most_frequent_unit(load_table):
    cells = ["1 year", "5 days", "3 weeks", "12 months", "12 months"]
    assert infer_number_field(load_table(pl.DataFrame({"term": cells})), "term").unit == "month"


def test_infer_category_field_pools_protected_and_drops_rare_levels(load_table):
    labels = ["car"] * 9 + ["Medical"] * 7 + ["other"] * 5 + ["boat", None]
    table = load_table(pl.DataFrame({"purpose": labels}))
    field = infer_category_field(table, "purpose", pool_protected=True)
    assert field.levels == ("car", "other")
    expected = [0] * 9 + [1] * 12 + [UNSEEN_LEVEL, np.nan]
    np.testing.assert_array_equal(parse_field(table, field), expected)
    assert "medical" in infer_category_field(table, "purpose", pool_protected=False).levels


@pytest.mark.parametrize(("day_first", "expected_monthly"), [(True, True), (False, False)])
def test_infer_date_field_stores_bound_day_order(load_table, day_first, expected_monthly):
    table = load_table(pl.DataFrame({"date": ["01/02/2011", "01/03/2011"]}), day_first=day_first)
    field = infer_date_field(table, "date")
    assert field.day_first is day_first
    assert field.monthly is expected_monthly
