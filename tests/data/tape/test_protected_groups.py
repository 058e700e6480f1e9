import numpy as np
import polars as pl
import pytest

from softscore.data.tape.profile import Profile
from softscore.data.tape.protected_groups import read_protected_groups

AGES = np.tile(np.arange(20, 80), 10)
DECISION_DAYS = np.full(len(AGES), np.datetime64("2019-12-15").astype(float))


def read_groups(load_table, header, cells, decision_days=None):
    table = load_table(pl.DataFrame({header: cells}))
    return read_protected_groups(table, Profile(protected=(header,)), decision_days)[header]


@pytest.mark.parametrize("unstated_cell", [None, "", "Unknown", "XNA", "prefer not to say"])
def test_unstated_trait_is_group(load_table, unstated_cell):
    groups = read_groups(load_table, "gender", ["F", "M", unstated_cell] * 40)
    assert groups.to_list() == ["f", "m", "not stated"] * 40


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("age", AGES),
        ("tuổi", AGES),
        ("x7", AGES),
        ("age_in_months", AGES * 12 + 3),
        ("days_birth", -AGES * 366),
        ("birth_year", 2019 - AGES),
        ("yob", (2019 - AGES) % 100),
        ("date_of_birth", [f"{2019 - age}-03-01" for age in AGES]),
        ("date_of_birth", (2019 - AGES) * 10_000 + 301),
    ],
)
def test_ages_are_split_at_62(load_table, header, cells):
    groups = read_groups(load_table, header, cells, DECISION_DAYS)
    assert groups.to_list() == np.where(AGES >= 62, "62 and over", "under 62").tolist()


def test_impossible_age_is_not_stated(load_table):
    groups = read_groups(load_table, "age", [*AGES.tolist(), 0, 999, -1])
    assert groups.tail(3).to_list() == ["not stated"] * 3


def test_birth_years_without_decision_dates_are_named_by_year(load_table):
    groups = read_groups(load_table, "birth_year", 2019 - AGES)
    expected = np.where(2019 - AGES < 1957, "born before 1957", "born in 1957 or later")
    assert groups.to_list() == expected.tolist()
