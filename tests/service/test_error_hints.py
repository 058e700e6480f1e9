"""An HTTP client can pass neither an option nor a path, so its errors suggest another remedy."""

from pathlib import Path

import polars as pl
import pytest

import softscore
from softscore import SoftscoreError
from softscore.data.readers.cell_parsing import ParseOptions
from softscore.data.tape.application import build_table_from_cells
from softscore.decision_log.batch_scoring import ScoringRequest, score_requests
from softscore.features.bureau.layout import load_layout
from softscore.features.bureau.record_store import RecordStore
from softscore.service.scoring_service import InvalidApplicationError

BUREAU_DIRECTORY = Path(__file__).parents[1] / "stored" / "bureau-format-3"


def test_ambiguous_date_error_suggests_iso_format(model, applications):
    request = ScoringRequest(applications[0] | {"first_credit_line": "03/04/2009"})
    (error,) = score_requests(model, [request])
    assert "day_first=" in str(error)
    assert "--month-first" in error.cli_message
    http_error = InvalidApplicationError(0, error)
    assert str(http_error).endswith("in the column. Write it as YYYY-MM-DD.")
    assert http_error.column == "application.first_credit_line"


def test_rows_for_text_layout_error_suggests_string():
    row = pl.read_csv(BUREAU_DIRECTORY / "applications.csv", infer_schema=False).row(0, named=True)
    model = softscore.load(BUREAU_DIRECTORY / "model")
    (error,) = score_requests(model, [ScoringRequest(row, records=[{"amount": 1}])])
    assert str(error).endswith("are text. Give a path or bytes.")
    http_error = InvalidApplicationError(0, error)
    assert str(http_error).endswith("are text. Give them as one string.")
    assert http_error.column == "records"


def test_text_for_table_layout_error_suggests_rows_by_table():
    layout = load_layout("home-credit")
    with pytest.raises(SoftscoreError, match=r"are tables\. Give a path or a frame") as error_info:
        RecordStore.read(b"a,b\n1,2\n", layout, ParseOptions(), is_single_applicant=True)
    http_error = InvalidApplicationError(0, error_info.value)
    assert str(http_error).endswith('Give them as {"table": [rows]}.')


def test_mixed_decimal_marks_error_suggests_decimal_point():
    rows = [{"debt": "10,5"}, {"debt": "1,200"}]
    raw_table = build_table_from_cells(rows, {"debt": "debt"}, ParseOptions())
    with pytest.raises(SoftscoreError, match='decimal=","') as error_info:
        raw_table.parse_numbers("debt")
    assert "--decimal" in error_info.value.cli_message
    http_error = InvalidApplicationError(0, error_info.value)
    assert str(http_error).endswith("with a decimal point and no comma.")
