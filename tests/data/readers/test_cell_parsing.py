import datetime as dt
import math
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from softscore.data.readers.cell_parsing import (
    CellParseError,
    find_valid_day_orders,
    normalize_text,
    parse_date,
    parse_label,
    parse_number,
    to_date,
)
from softscore.data.readers.cell_vocabulary import load_cell_vocabulary
from softscore.data.readers.date_decoding import DateFormat


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" 10.65%", 10.65), ("$12,000", 12000), ("-$5", -5), ("(40)", -40), (" 36 months", 36),
        ("10+ years", 10), ("< 1 year", 0.5), ("1.234,5", 1234.5), ("12,5", 12.5), (".17", 0.17),
        ("1 234,50 €", 1234.5), ("1'200", 1200), ("1,20,000", 120000), ("1E3", 1000),
        ("0,107", 0.107),
    ],
)  # fmt: skip
def test_parse_number_accepts_common_formats(text, expected):
    assert parse_number(text).value == pytest.approx(expected)


@pytest.mark.parametrize("decimal_mark", [".", ",", None])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Rp 16.700.000", 16_700_000), ("Rp 5.700", 5700), ("Rp5,700", 5700), ("Rp. 5.700,-", 5700),
        ("52.200.000 đ", 52_200_000), ("500.000₫", 500_000), ("VND 500,000", 500_000),
        ("R$ 1.234,56", 1234.56), ("R$ 1.500", 1500), ("Rs. 1,20,000/-", 120_000), ("Rs.500", 500),
        ("₹12,34,567.50", 1_234_567.5), ("1 200,50 zł", 1200.5), ("kr. 1.200", 1200),
        ("5000元", 5000), ("￥5,000", 5000), ("3.5万元", 35_000), ("15 triệu đồng", 15_000_000),
        ("CHF 1\N{RIGHT SINGLE QUOTATION MARK}200.\N{EN DASH}", 1200), ("1.500 €", 1500),
        ("S/. 950", 950), ("(R 500)", -500), ("-PLN 20", -20), ("$.50", 0.5), ("$1,500 MXN", 1500),
    ],
)  # fmt: skip
def test_parse_number_reads_currency_under_any_decimal_mark(text, expected, decimal_mark):
    assert parse_number(text, decimal_mark).value == pytest.approx(expected)


@pytest.mark.parametrize("text", ["KWD 1.250", "$1.250", "1.250 triệu"])
def test_parse_number_asks_for_decimal_mark_if_currency_does_not_decide(text):
    with pytest.raises(CellParseError, match="decimal point or a decimal comma"):
        parse_number(text, None)


@pytest.mark.parametrize(
    ("text", "expected_unit"),
    [
        ("36 meses", "month"), ("36 mois", "month"), ("36 Monate", "month"), ("36个月", "month"),
        ("36 tháng", "month"), ("36 tahun", "year"), ("36 años", "year"), ("36 dias", "day"),
    ],
)  # fmt: skip
def test_parse_number_reads_time_unit_in_other_languages(text, expected_unit):
    assert parse_number(text)[:2] == (36, expected_unit)


def test_cell_vocabulary_is_normalized():
    vocabulary = load_cell_vocabulary()
    words = [*vocabulary.currencies, *vocabulary.time_units, *vocabulary.multipliers]
    words += [*vocabulary.month_numbers, *vocabulary.quantity_words]
    assert [word for word in words if word != normalize_text(word)] == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (".00", "0"), ("0,00", "0"), ("1.00", "1"), ("1,0", "1"), ("-2.", "-2"), ("01", "1"),
        ("1,000", "1,000"), ("1.5", "1.5"), (".", "."),
    ],
)  # fmt: skip
def test_parse_label_normalizes_whole_numbers(text, expected):
    assert parse_label(text) == expected


@pytest.mark.parametrize("text", ["", " n/a ", "NULL", "None"])
def test_parse_number_returns_nan_for_missing_tokens(text):
    assert math.isnan(parse_number(text).value)


@pytest.mark.parametrize(
    "text",
    ["abc", "12 apples", "1.2.3", "5-10", "(4", "12m", "R1", "A500", "5N", "€5 USD", "5-", "$5%"],
)
def test_parse_number_rejects_other_text(text):
    with pytest.raises(CellParseError, match="is not a number"):
        parse_number(text)


def test_parse_number_uses_decimal_mark_only_if_ambiguous():
    assert [parse_number("1,234", mark).value for mark in ".,"] == [1234, 1.234]
    assert [parse_number("12,5", mark).value for mark in (".", ",", None)] == [12.5] * 3
    with pytest.raises(CellParseError, match="decimal point or a decimal comma"):
        parse_number("1,234", None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Dec-2011", "2011-12-31"), ("Dec-11", "2011-12-31"), ("11-Dec", "2011-12-31"),
        ("Nov-68", "1968-11-30"), ("2011-02", "2011-02-28"), ("40878", "2011-12-01"),
        ("40878.75", "2011-12-01"), ("20111205", "2011-12-05"), ("12/22/11", "2011-12-22"),
        ("5 December 2011", "2011-12-05"), ("Dec 5, 2011", "2011-12-05"),
        ("2011-12-05T08:10:00Z", "2011-12-05"), ("2007-08-26 19:09:29.263000000", "2007-08-26"),
        ("2019年3月5日", "2019-03-05"), ("2019年3月", "2019-03-31"), ("05MAR2019", "2019-03-05"),
        ("05MAR19:10:30:00", "2019-03-05"), ("MAR2019", "2019-03-31"), ("2019m3", "2019-03-31"),
        ("5 de marzo de 2019", "2019-03-05"), ("março de 2019", "2019-03-31"),
        ("1er août 2019", "2019-08-01"), ("5. März 2019", "2019-03-05"), ("Okt-19", "2019-10-31"),
        ("ngày 5 tháng 3 năm 2019", "2019-03-05"), ("tháng 3/2019", "2019-03-31"),
        ("17 Agustus 2019", "2019-08-17"), ("March 5th, 2019", "2019-03-05"),
    ],
)  # fmt: skip
def test_parse_date_accepts_common_formats(text, expected):
    assert to_date(parse_date(text)).isoformat() == expected


@given(
    st.dates(dt.date(1940, 1, 1), dt.date(2030, 1, 1)),
    st.sampled_from(["%d/%m/%Y", "%d.%m.%Y", "%d-%b-%Y", "%F"]),
)
def test_parse_date_inverts_strftime(date, date_format):
    assert to_date(parse_date(date.strftime(date_format), day_first=True)) == date


@given(st.dates(dt.date(1974, 1, 1), dt.date(2026, 12, 31)))
def test_parse_date_inverts_each_numeric_format(date):
    sas_days = (date - dt.date(1960, 1, 1)).days
    unix_seconds = int(dt.datetime.combine(date, dt.time(9), dt.UTC).timestamp())
    encodings = [
        ("sas", sas_days), ("sas", sas_days * 86_400), ("unix", unix_seconds),
        ("unix", unix_seconds * 1000), ("excel", (date - dt.date(1899, 12, 30)).days + 0.75),
        ("yymmdd", int(f"{date:%y%m%d}")), ("ddmmyy", int(f"{date:%d%m%y}")),
        ("mmddyyyy", int(f"{date:%m%d%Y}")), ("yyyymmdd", float(f"{date:%Y%m%d}")),
        ("sas", date.isoformat()), ("yymmdd", f"{date:%Y%m%d}"),
    ]  # fmt: skip
    for date_format, cell in encodings:
        assert to_date(parse_date(str(cell), date_format=date_format)) == date


@given(st.text("0123456789.,-+e $%()/:²decmonthsrp年月", max_size=12) | st.text(max_size=12))
def test_parsers_raise_only_cell_parse_error(text):
    find_valid_day_orders(text)
    for parse in (parse_number, parse_date):
        try:
            parse(text)
        except CellParseError as error:
            assert str(error).startswith("is not a")


@given(st.text("0123456789.,-", max_size=14), st.sampled_from(get_args(DateFormat)))
def test_parse_date_with_format_raises_only_cell_parse_error(text, date_format):
    try:
        parse_date(text, date_format=date_format)
    except CellParseError as error:
        assert date_format in str(error)
