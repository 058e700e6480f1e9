import polars as pl
import pytest

from softscore import SoftscoreError
from softscore.data.dataset.loan_status import (
    BAD,
    BLANK,
    GOOD,
    OPEN,
    VOID,
    check_bad_values,
    parse_statuses,
)
from softscore.data.tape.profile import OutcomeSpec


@pytest.mark.parametrize(
    ("bad_value", "good_value", "declared_bad"),
    [
        ("Charged Off", "Fully Paid", ()),
        (1, 0, ()),
        ("1.0", "0.0", ()),
        (True, False, ()),
        ("Yes", " no", ()),
        (2, 1, ("2",)),
        (0, 1, ("0",)),
    ],
)
def test_parse_statuses_accepts_common_encodings(load_table, bad_value, good_value, declared_bad):
    table = load_table(pl.DataFrame({"status": [bad_value, good_value, good_value, None]}))
    statuses, _ = parse_statuses(table, OutcomeSpec(column="status", bad=declared_bad))
    assert statuses.tolist() == [BAD, GOOD, GOOD, BLANK]


@pytest.mark.parametrize(
    ("header", "values", "expected_message"),
    [
        ("status", [1, 1, 2], r'"1" \(2 rows\), "2"'),
        ("repaid", [True, False, False], "may or may not mean default"),
        ("status", [True, True, False], r'"true" \(2 rows\)'),
    ],
)
def test_parse_statuses_asks_for_bad_if_ambiguous(load_table, header, values, expected_message):
    table = load_table(pl.DataFrame({header: values}))
    with pytest.raises(SoftscoreError, match=f"{expected_message}.*Pass bad=") as raised:
        parse_statuses(table, OutcomeSpec(column=header))
    assert "Pass --bad" in raised.value.cli_message


def test_parse_statuses_never_takes_an_unclear_value_as_repaid(load_table):
    values = ["Charged Off", "Bankrupt", "Fully Paid", "XQ", "30 DPD", "Declined"]
    table = load_table(pl.DataFrame({"status": values}))
    with pytest.raises(SoftscoreError, match=r'default: "XQ" \(1 rows\)\. Of the others'):
        parse_statuses(table, OutcomeSpec(column="status", bad=("Charged Off",)))
    statuses, outcome = parse_statuses(table, OutcomeSpec(column="status", good=("xq",)))
    assert statuses.tolist() == [BAD, BAD, GOOD, GOOD, OPEN, VOID]
    assert outcome.bad == ("Bankrupt", "Charged Off")
    assert outcome.good == ("xq", "Fully Paid")


def test_naming_the_good_one_of_two_values_settles_the_other(load_table):
    table = load_table(pl.DataFrame({"status": [1, 0, 1]}))
    statuses, _ = parse_statuses(table, OutcomeSpec(column="status", good=("1",)))
    assert statuses.tolist() == [GOOD, BAD, GOOD]


def test_other_columns_can_decide_the_status(load_table):
    frame = pl.DataFrame({"status": [0, 0, 0], "cause": ["Buyback", "Declined", None]})
    outcome = OutcomeSpec(
        column="status", bad_if={"cause": ("buyback",)}, void_if={"cause": ("declined",)}
    )
    assert parse_statuses(load_table(frame), outcome)[0].tolist() == [BAD, VOID, GOOD]


def test_check_bad_values_rejects_misspelled_value(load_table):
    table = load_table(pl.DataFrame({"status": ["Charged Off", "Fully Paid"]}))
    check_bad_values(table, "status", ["CHARGED OFF"])
    with pytest.raises(SoftscoreError, match='No loan has "Chargd Off"'):
        check_bad_values(table, "status", ["Chargd Off"])
