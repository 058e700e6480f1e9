import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from softscore import SoftscoreError
from softscore.data.readers.cell_parsing import ParseOptions, to_date
from softscore.data.tape.loading import read_tape

AMBIGUOUS_CSV = "a;b;c\n1,234;01/02/2011;13/02/2011\n2,500;03/04/2011;01/02/2011\n"


def format_first_date(days):
    return to_date(days[0]).isoformat()


@pytest.mark.parametrize("preceding_row_count", [1, 100])
def test_cell_error_names_file_line_column_and_value(read_content, preceding_row_count):
    content = "id,Rate\n" + '"a\nb",1.5\n' * preceding_row_count + "c,2%\nd,abc\n"
    line_number = 2 * preceding_row_count + 3
    expected = f'loans.csv, line {line_number}, column "Rate": "abc" is not a number'
    with pytest.raises(SoftscoreError, match=expected) as raised:
        read_content(content).table.parse_numbers("rate")
    assert raised.value.column == "Rate"


def test_ambiguous_number_names_decimal_option(read_content):
    with pytest.raises(SoftscoreError, match=r'decimal="\." or decimal=","') as raised:
        read_content(AMBIGUOUS_CSV).table.parse_numbers("a")
    assert '--decimal "." or --decimal ","' in raised.value.cli_message
    assert raised.value.http_message.endswith("Write it without a thousands separator.")
    assert read_content(AMBIGUOUS_CSV, decimal=",").table.parse_numbers("a")[0] == 1.234


def test_ambiguous_date_names_day_first_option(read_content):
    with pytest.raises(SoftscoreError, match="day_first=True or day_first=False") as raised:
        read_content(AMBIGUOUS_CSV).table.parse_dates("b")
    assert "--day-first or --month-first" in raised.value.cli_message
    assert raised.value.http_message.endswith("Write it as YYYY-MM-DD.")


def test_parse_dates_infers_day_order_from_column(read_content):
    table = read_content(AMBIGUOUS_CSV).table
    assert table.resolve_day_first("c") is True
    assert format_first_date(table.parse_dates("c")[1:]) == "2011-02-01"


def test_parse_dates_rejects_mixed_day_orders(load_table):
    table = load_table(pl.DataFrame({"date": ["13/02/2011", "02/13/2011"]}))
    with pytest.raises(SoftscoreError, match="mixes day-first and month-first"):
        table.parse_dates("date")


@pytest.mark.parametrize(
    ("option", "default", "expected"),
    [
        (None, True, "2011-02-01"),
        (None, False, "2011-01-02"),
        (True, None, "2011-02-01"),
        (False, True, "2011-01-02"),
    ],
)
def test_bound_day_order_overrides_default(read_content, option, default, expected):
    table = read_content(AMBIGUOUS_CSV, day_first=option).table
    assert format_first_date(table.parse_dates("b", default)) == expected


def test_parse_options_survive_concatenate_and_take(load_table):
    frame = pl.DataFrame({"date": ["01/02/2011"]})
    table = load_table([frame, frame], day_first=True).take(np.array([1]))
    assert table.resolve_day_first("date") is True
    assert format_first_date(table.parse_dates("date")) == "2011-02-01"


def test_each_stacked_file_keeps_its_decimal_mark(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1.500,2.5\n")
    (tmp_path / "b.csv").write_text("x;y\n1.500;2,5\n")
    table = read_tape([tmp_path / "a.csv", tmp_path / "b.csv"], ParseOptions()).table
    assert table.parse_numbers("x").tolist() == [1.5, 1500]


@given(
    value=st.floats(-1e20, 1e20),
    template=st.sampled_from(["{!r}", "{:.3f}", "{:+e}", "{:012.1f}", " {:,.2f}"]),
)
def test_parse_numbers_is_independent_of_row_count(load_table, value, template):
    cell = template.format(value)
    from_one_row = load_table(pl.DataFrame({"x": [cell]})).parse_numbers("x")[0]
    from_many_rows = load_table(pl.DataFrame({"x": [cell] * 100})).parse_numbers("x")[0]
    assert from_one_row == from_many_rows == pytest.approx(value, rel=1e-6, abs=0.051)
