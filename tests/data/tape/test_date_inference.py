import datetime as dt

import numpy as np
import polars as pl
import pytest

from softscore import SoftscoreError
from softscore.data.tape.date_inference import infer_date_format
from softscore.data.tape.type_inference import infer_column_type

ENCODERS = {
    "sas": lambda date: (date - dt.date(1960, 1, 1)).days,
    "excel": lambda date: (date - dt.date(1899, 12, 30)).days,
    "yymmdd": lambda date: int(f"{date:%y%m%d}"),
    "ddmmyy": lambda date: int(f"{date:%d%m%y}"),
    "yyyymm": lambda date: int(f"{date:%Y%m}"),
    "yyyymmdd": lambda date: int(f"{date:%Y%m%d}"),
    "mmddyyyy": lambda date: int(f"{date:%m%d%Y}"),
}


def draw_dates(first_year, year_count=4):
    offsets = np.random.default_rng(0).integers(0, 365 * year_count, 300).tolist()
    return [dt.date(first_year, 1, 1) + dt.timedelta(offset) for offset in offsets]


def encode_dates(dates, date_format):
    return list(map(ENCODERS[date_format], dates))


@pytest.mark.parametrize("first_year", [1983, 1998, 2004, 2016])
@pytest.mark.parametrize("date_format", ENCODERS)
def test_decision_date_format_is_inferred(load_table, date_format, first_year):
    numbers = encode_dates(draw_dates(first_year), date_format)
    table = load_table(pl.DataFrame({"approval_date": numbers}))
    assert infer_column_type(table, "approval_date") == "date"
    assert infer_date_format(table, "approval_date") == date_format


@pytest.mark.parametrize("date_format", ["sas", "excel", "yymmdd"])
def test_birth_date_format_is_inferred(load_table, date_format):
    dates = draw_dates(1945, 50)
    table = load_table(pl.DataFrame({"date_of_birth": encode_dates(dates, date_format)}))
    assert infer_column_type(table, "date_of_birth") == "date"
    assert infer_date_format(table, "date_of_birth") == date_format


def test_ambiguous_day_count_names_both_options(load_table):
    table = load_table(pl.DataFrame({"Review date": encode_dates(draw_dates(1972), "excel")}))
    with pytest.raises(SoftscoreError, match="1972 to 1975 as excel or 2032 to 2035") as raised:
        infer_date_format(table, "review_date")
    assert '--date-format "Review date=sas"' in raised.value.cli_message
    bound_table = table.with_date_formats({"review_date": "sas"})
    assert bound_table.parse_dates("review_date").min() > 60 * 365


@pytest.mark.parametrize(
    "other_column",
    [
        {"fiscal_year": [date.year for date in draw_dates(1972)]},
        {"issue_date": encode_dates(draw_dates(1990), "excel")},
        {"issue_date": [date.isoformat() for date in draw_dates(1990)]},
    ],
)
def test_other_column_settles_ambiguous_day_count(load_table, other_column):
    dates = draw_dates(1972)
    table = load_table(pl.DataFrame({"review_date": encode_dates(dates, "excel"), **other_column}))
    date_formats = {"review_date": infer_date_format(table, "review_date")}
    days = table.with_date_formats(date_formats).parse_dates("review_date")
    np.testing.assert_array_equal(days, np.array(dates, "datetime64[D]").astype(float))


def test_unknown_date_format_is_not_read_as_number(load_table):
    ordinal_days = [int(f"{date:%Y%j}") for date in draw_dates(2015)]
    table = load_table(pl.DataFrame({"application_date": ordinal_days}))
    assert infer_column_type(table, "application_date") == "date"
    with pytest.raises(SoftscoreError, match="no known format"):
        infer_date_format(table, "application_date")


@pytest.mark.parametrize(
    ("header", "numbers", "expected"),
    [
        ("days_since_open_date", range(4000, 16_000, 37), "number"),
        ("open_date", range(0, 9000, 37), "number"),
        ("approval_date", range(2001, 2020), "number"),
        ("funded_at", range(4000, 20_000, 500), "number"),
        ("x1", range(13_000, 15_000, 7), "number"),
        ("x1", range(190_000, 210_000, 101), "number"),
        ("x1", encode_dates(draw_dates(2015), "yyyymmdd"), "date"),
        ("x1", encode_dates(draw_dates(1995), "yymmdd"), "date"),
        ("listed_on", encode_dates(draw_dates(2015), "excel"), "date"),
    ],
)
def test_header_and_values_decide_whether_numbers_are_dates(load_table, header, numbers, expected):
    assert infer_column_type(load_table(pl.DataFrame({header: list(numbers)})), header) == expected
