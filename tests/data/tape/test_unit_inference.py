import numpy as np
import polars as pl
import pytest

from softscore import SoftscoreError
from softscore.data.tape.field_inference import infer_number_field
from softscore.data.tape.schema import Schema
from softscore.data.tape.type_inference import infer_column_type, parse_amounts

NUMBERS = np.random.default_rng(0).integers(100, 400, 300)


def format_cells(*templates):
    return [
        templates[index % len(templates)].format(number) for index, number in enumerate(NUMBERS)
    ]


@pytest.mark.parametrize(
    ("header", "template", "factor", "offset"),
    [
        ("income", "{}k", 1e3, 0),
        ("income", "{},7tr", 1e6, 7e5),
        ("rent", "{} p.m.", 1, 0),
        ("x1", "{} p.m.", 1, 0),
        ("x1", "{}.5kg", 1, 0.5),
        ("income", "approx. {}", 1, 0),
        ("income", "${}k p.a.", 1e3, 0),
        ("income", "Rp {}.000/bln", 1e3, 0),
    ],
)
def test_amounts_with_one_unit_are_numbers(load_table, header, template, factor, offset):
    table = load_table(pl.DataFrame({header: format_cells(template)}))
    assert infer_column_type(table, header) == "number"
    expected = pytest.approx(NUMBERS * factor + offset)
    assert parse_amounts(table, header) == expected
    schema = Schema(fields=(infer_number_field(table, header),))
    assert schema.parse_table(table).values[:, 0] == expected


@pytest.mark.parametrize(
    ("header", "templates", "message"),
    [
        ("income", ["{} mil"], "several multipliers"),
        ("savings", ["{} mil"], "several multipliers"),
        ("x1", ["{}m"], "several multipliers"),
        ("income", ["{} p.m.", "{} p.a."], "mixes units"),
        ("income", ["{} p.m.", "{}"], "mixes units"),
        ("term", ["{} months", "{} days"], "mixes units"),
    ],
)
def test_mixed_or_ambiguous_units_are_a_question(load_table, header, templates, message):
    table = load_table(pl.DataFrame({header: format_cells(*templates)}))
    assert infer_column_type(table, header) == "number"
    with pytest.raises(SoftscoreError, match=message):
        parse_amounts(table, header)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("x1", format_cells("branch {}")),
        ("x1", format_cells("{} high street", "{} mill lane")),
        ("x1", [f"{number}x" for number in range(1000, 1300)]),
        ("product_code", format_cells("{} ab")),
        ("income", [f"{number}-{number + 5}k" for number in range(0, 100, 5)] * 10),
    ],
)
def test_labels_with_digits_are_not_numbers(load_table, header, cells):
    assert infer_column_type(load_table(pl.DataFrame({header: cells})), header) != "number"


@pytest.mark.parametrize(("cell", "message"), [("$9 p.a.", "unit"), ("€9 p.m.", "currency")])
def test_another_unit_is_refused_at_scoring(load_table, cell, message):
    table = load_table(pl.DataFrame({"rent": format_cells("${} p.m.")}))
    schema = Schema(fields=(infer_number_field(table, "rent"),))
    applications = load_table(pl.DataFrame({"rent": ["$9 PM", "9", None]}))
    np.testing.assert_array_equal(schema.parse_table(applications).values[:, 0], [9, 9, np.nan])
    with pytest.raises(SoftscoreError, match=f"another {message}"):
        schema.parse_table(load_table(pl.DataFrame({"rent": [cell]})))
