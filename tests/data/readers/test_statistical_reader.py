import datetime as dt

import numpy as np
import polars as pl
import pyreadstat
import pytest

from softscore import SoftscoreError
from softscore.data.dataset.column_overrides import ColumnOverrides
from softscore.data.inference.profile_inference import infer_profile
from softscore.data.readers import statistical_reader
from softscore.data.readers.cell_parsing import ParseOptions
from softscore.data.readers.statistical_values import Variable, format_column, select_value_labels
from softscore.data.tape.loading import read_tape
from softscore.data.tape.type_inference import infer_column_type

WRITERS = {
    "sav": pyreadstat.write_sav,
    "zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    "dta": pyreadstat.write_dta,
    "xpt": pyreadstat.write_xport,
}
LOANS = pl.DataFrame(
    {
        "id": [7.0, 8.0, 123456789012.0],
        "rate": [10.25, None, -0.5],
        "issued": [dt.date(2020, 1, 2), None, dt.date(1950, 12, 31)],
        "signed": [dt.datetime(1959, 12, 31, 23), dt.datetime(2021, 3, 4, 5, 6), None],
        "job": ["café", "", "007"],
    }
)


def read_cells(path):
    table = read_tape(path, ParseOptions()).table
    return {key: table.get_strings(key).to_list() for key in table.columns}


@pytest.mark.parametrize("chunk_cells", [20, 40, 60, 1000])
@pytest.mark.parametrize("suffix", WRITERS)
def test_cells_equal_csv_export_at_any_chunk_size(tmp_path, monkeypatch, suffix, chunk_cells):
    monkeypatch.setattr(statistical_reader, "CHUNK_CELLS", chunk_cells)
    WRITERS[suffix](LOANS, tmp_path / f"loans.{suffix}")
    assert read_cells(tmp_path / f"loans.{suffix}") == {
        "id": ["7", "8", "123456789012"],
        "rate": ["10.25", None, "-0.5"],
        "issued": ["2020-01-02", None, "1950-12-31"],
        "signed": ["1959-12-31", "2021-03-04", None],
        "job": ["café", None, "007"],
    }


@pytest.mark.parametrize("suffix", WRITERS)
def test_truncated_file_is_rejected(tmp_path, suffix):
    path = tmp_path / f"loans.{suffix}"
    WRITERS[suffix](pl.concat([LOANS] * 300), path)
    path.write_bytes(path.read_bytes()[:-201])
    with pytest.raises(SoftscoreError, match="damaged"):
        read_cells(path)


@pytest.mark.parametrize("suffix", [*WRITERS, "sas7bdat"])
def test_file_of_other_format_is_rejected(read_content, suffix):
    with pytest.raises(SoftscoreError, match="its suffix is wrong"):
        read_content("a,b\n1,2\n" * 100, f"loans.{suffix}")


def test_spss_labels_replace_codes_and_declared_missing_codes_are_null(tmp_path):
    pyreadstat.write_sav(
        pl.DataFrame({"v1": [1.0, 2.0, 9.0], "cards": [3.0, 8.0, 9.0], "home": ["R", "O", "X"]}),
        tmp_path / "loans.sav",
        variable_value_labels={
            "v1": {1: "male", 2: "female", 9: "refused"},
            "cards": {8: "unknown", 9: "refused"},
            "home": {"R": "rent", "O": "own"},
        },
        missing_ranges={"v1": [9], "cards": [{"lo": 8, "hi": 9}], "home": ["X"]},
    )
    assert read_cells(tmp_path / "loans.sav") == {
        "v1": ["male", "female", None],
        "cards": ["3", None, None],
        "home": ["rent", "own", None],
    }


def test_stata_extended_missing_value_is_null(tmp_path):
    pyreadstat.write_dta(
        pl.DataFrame({"v1": pl.Series([1, 2, "a"], dtype=pl.Object)}),
        tmp_path / "loans.dta",
        variable_value_labels={"v1": {1: "male", 2: "female", "a": "refused"}},
        missing_user_values={"v1": ["a"]},
    )
    assert read_cells(tmp_path / "loans.dta") == {"v1": ["male", "female", None]}


@pytest.mark.parametrize(
    ("labels", "values", "expected_cells"),
    [
        ({1: "male", 2: "female"}, [1], ["male"]),
        ({1: "male", 2: "female"}, [2, 3], ["female", "3"]),
        ({1: "male", 5: "female"}, [5, 1], ["female", "male"]),
        ({1: "male"}, [0, 1], ["0", "male"]),
        ({0: "none", 5: "5 or more"}, [0, 2, 5], ["0", "2", "5"]),
        ({0: "none", 999: "refused"}, [0], ["0"]),
        ({-9: "refused", -8: "unknown"}, [-9, -8], ["-9", "-8"]),
    ],
)
def test_only_categories_get_labels(labels, values, expected_cells):
    variable = Variable("v1", "stata", "%8.0g", "int8", labels)
    column = pl.Series(values)
    cells = format_column(column, variable, select_value_labels(column, variable))
    assert cells.to_list() == expected_cells


@pytest.mark.parametrize(
    ("package", "display_format", "value", "expected_cell"),
    [
        ("sas", "MONYY7.", 21915, "2020-01-01"),
        ("sas", "YYMMDDN8", -1, "1959-12-31"),
        ("sas", "E8601DT19.", 21915 * 86_400 + 5, "2020-01-01"),
        ("sas", "DOLLAR12.2", 21915, "21915"),
        ("sas", "TIME8.", 21915, "21915"),
        ("stata", "%tm", 721, "2020-02-01"),
        ("stata", "%tq", -1, "1959-10-01"),
        ("stata", "%th", 121, "2020-07-01"),
        ("stata", "%tw", 3121, "2020-01-08"),
        ("stata", "%tdDD/NN/CCYY", 21915, "2020-01-01"),
        ("stata", "%tC", 21915 * 86_400_000 + 27_000, "2020-01-01"),
        ("stata", "%td", 10**12, "1000000000000"),
        ("spss", "MOYR8", 86_400, "1582-10-15"),
    ],
)
def test_display_format_determines_dates(package, display_format, value, expected_cell):
    variable = Variable("v1", package, display_format, "double", {})
    assert format_column(pl.Series([value, None]), variable, {}).to_list() == [expected_cell, None]


def test_single_precision_number_keeps_its_decimals():
    column = pl.Series([0.1], dtype=pl.Float32).cast(pl.Float64)
    assert format_column(column, Variable("v1", "stata", "%9.0g", "float", {}), {})[0] == "0.1"


@pytest.mark.parametrize("suffix", ["sav", "dta", "xpt"])
def test_variable_labels_decide_roles_and_types_of_uninformative_headers(tmp_path, suffix):
    rng = np.random.default_rng(0)
    labels = {"q7": "Sex of applicant", "q8": "Loan purpose", "q9": None, "income": "Age"}
    upper_bounds = {"q7": 3, "q8": 7, "q9": 3, "income": 90_000, "bad": 3}
    frame = pl.DataFrame({name: rng.integers(1, high, 300) for name, high in upper_bounds.items()})
    path = tmp_path / f"loans.{suffix}"
    WRITERS[suffix](frame.with_columns(pl.col("bad") - 1), path, column_labels=labels)
    table = read_tape(path, ParseOptions()).table
    draft = infer_profile(table, ColumnOverrides(target="bad"))
    assert list(draft.profile.protected) == ["q7"]
    assert 'labelled "Sex of applicant"' in draft.evidence["q7"]
    assert [infer_column_type(table, key) for key in ("q8", "q9")] == ["category", "number"]
