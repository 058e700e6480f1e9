import numpy as np
import polars as pl
import pytest

from softscore import SoftscoreError
from softscore.data.tape.field_inference import infer_category_field, infer_number_field
from softscore.data.tape.pooling import pool_protected_values, spread_pooled_numbers
from softscore.data.tape.profile import Profile, load_profile
from softscore.data.tape.schema import Schema

ROW_COUNT = 500
IS_RETIRED = np.arange(ROW_COUNT) % 5 == 0


@pytest.fixture
def pool_frame(load_table):
    """A function that returns the pooled schema of a frame, and the loans that it parses."""

    def pool(frame, profile):
        table = load_table(frame)
        fields = [
            infer_category_field(table, key, pool_protected=True)
            if column.dtype == pl.String
            else infer_number_field(table, key)
            for key, column in table.columns.items()
            if key not in profile.protected
        ]
        schema = Schema(fields=tuple(fields))
        schema = pool_protected_values(schema, schema.parse_table(table), table, profile)
        return {field.key: field for field in schema.fields}, schema.parse_table(table)

    return pool


@pytest.fixture(scope="module")
def pensioner_frame():
    rng = np.random.default_rng(0)
    sectors = rng.choice(["trade", "building", "other"], ROW_COUNT)
    return pl.DataFrame(
        {
            "tenure": np.where(IS_RETIRED, 365_243, rng.integers(0, 9000, ROW_COUNT)),
            "salary": np.where(IS_RETIRED, np.nan, rng.lognormal(8, 0.4, ROW_COUNT)),
            "sector": np.where(IS_RETIRED, "z9", sectors),
            "occupation": pl.Series(sectors).set(pl.Series(IS_RETIRED), None),
            "has_work_phone": (~IS_RETIRED).astype(int),
            "months_since_late": np.where(rng.random(ROW_COUNT) < 0.6, -7, np.arange(ROW_COUNT)),
        }
    )


@pytest.mark.parametrize(
    ("source_column", "profile"),
    [
        (
            {"income_type": np.where(IS_RETIRED, "Pensioner", ["wages", "business"] * 250)},
            Profile(),
        ),
        ({"age": np.where(IS_RETIRED, 70, np.arange(500) % 40 + 20)}, Profile(protected=("age",))),
        ({}, Profile(pooled={"tenure": ("365243",)})),
    ],
)
def test_values_that_coincide_with_trait_are_pooled(
    pool_frame, pensioner_frame, source_column, profile
):
    fields, loans = pool_frame(pensioner_frame.hstack(pl.DataFrame(source_column)), profile)
    assert "has_work_phone" not in fields
    assert fields["sector"].pooled_levels == {"z9": "other"}
    assert fields["occupation"].pooled_levels == {"": "other"}
    assert fields["tenure"].sentinel_values == ()
    assert fields["months_since_late"].sentinel_values == (-7,)
    medians = pensioner_frame.filter(~IS_RETIRED).select("tenure", "salary").median().row(0)
    np.testing.assert_allclose(loans.values[IS_RETIRED, :2], [medians] * 100, rtol=0.01)
    assert (loans.values[IS_RETIRED, 3] == fields["occupation"].levels.index("other")).all()


def test_nothing_is_pooled_without_trait(pool_frame, pensioner_frame):
    frame = pensioner_frame.with_columns(sex=pl.Series(["f", "m"] * 250))
    fields, _ = pool_frame(frame, Profile(protected=("sex",)))
    assert list(fields) == pensioner_frame.columns
    assert not any(field.pooled_levels or field.pooled_value for field in fields.values())


def test_frequent_score_of_national_bureau_is_not_pooled(pool_frame):
    frame = pl.DataFrame(
        {
            "score": [1000, 1000, 1000, 800, 600, *[None] * 10] * 30,
            "country": (["ee"] * 5 + ["fi"] * 5 + ["es"] * 5) * 30,
        }
    )
    fields, _ = pool_frame(frame, Profile(protected=("country",)))
    assert fields["score"].pooled_value is None


def test_spread_pooled_numbers_follows_amounts_in_any_row_order(pool_frame, pensioner_frame):
    _, loans = pool_frame(pensioner_frame, Profile(pooled={"tenure": ("365243",)}))
    values = spread_pooled_numbers(loans).values
    np.testing.assert_array_equal(values[~IS_RETIRED], loans.values[~IS_RETIRED])
    quartiles = [np.quantile(values[rows, 0], [0.25, 0.75]) for rows in (IS_RETIRED, ~IS_RETIRED)]
    np.testing.assert_allclose(*quartiles, rtol=0.05)
    reversed_values = spread_pooled_numbers(loans.take(slice(None, None, -1))).values
    assert sorted(reversed_values.tolist()) == sorted(values.tolist())


def test_prosper_purposes_are_pooled_as_other(pool_frame):
    codes = ["1"] * 50 + ["7", "8", "11", "15", "20"] * 10
    frame = pl.DataFrame({"ListingCategory (numeric)": codes})
    _, loans = pool_frame(frame, load_profile("prosper"))
    assert loans.fields[0].levels == ("1", "7")
    assert loans.values[:, 0].tolist() == [0] * 50 + [1] * 50


def test_pooled_word_in_numeric_column_is_error(pool_frame, pensioner_frame):
    with pytest.raises(SoftscoreError, match='pools "retired" in "tenure"'):
        pool_frame(pensioner_frame, Profile(pooled={"tenure": ("retired",)}))
