"""The same simulated loans give the same PDs in every file format."""

import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from model_fitting import fit_model_without_report
from simulated_cases import simulate_loans

from softscore import SoftscoreError

LOANS = simulate_loans(500)


def write_arff(path):
    attributes = "".join(f"@attribute {name} numeric\n" for name in LOANS.columns)
    path.write_text(f"@relation loans\n{attributes}@data\n{LOANS.write_csv(include_header=False)}")


def write_aligned_text(path):
    rows = [LOANS.columns, *LOANS.rows()]
    path.write_text("".join("".join(f"{cell:>13}" for cell in row) + "\n" for row in rows))


def write_workbook_with_summary(path):
    with xlsxwriter.Workbook(path) as workbook:
        summary = LOANS.group_by("bad").agg(pl.len(), pl.col("amount").mean())
        summary.write_excel(workbook, "Summary")
        LOANS.write_excel(workbook, "Loans")


WRITERS = {
    "loans.dta": lambda path: pyreadstat.write_dta(LOANS, path),
    "loans.sav": lambda path: pyreadstat.write_sav(LOANS, path),
    "loans.xpt": lambda path: pyreadstat.write_xport(LOANS, path),
    "loans.arff": write_arff,
    "loans.asc": write_aligned_text,
    "loans.xlsx": write_workbook_with_summary,
}


@pytest.fixture(scope="module")
def expected_pds(fast_recipe):
    model = fit_model_without_report(LOANS, fast_recipe, target="bad")
    return pytest.approx(model.score(LOANS)["pd"].to_list(), abs=1e-6)


@pytest.mark.filterwarnings("ignore:.*the other sheets were not read")
@pytest.mark.parametrize("file_name", WRITERS)
def test_format_trains_and_scores_like_data_frame(tmp_path, fast_recipe, expected_pds, file_name):
    path = tmp_path / file_name
    WRITERS[file_name](path)
    scores = fit_model_without_report(path, fast_recipe, target="bad").score(path)
    assert scores["pd"].to_list() == expected_pds
    assert scores["id"].cast(pl.String).to_list() == [str(number) for number in range(1, 501)]


def test_headerless_file_trains_with_option_and_scores_without(tmp_path, fast_recipe):
    path = tmp_path / "loans.txt"
    LOANS.write_csv(path, separator="|", include_header=False)
    with pytest.raises(SoftscoreError, match="no_header=True"):
        fit_model_without_report(path, fast_recipe, target="column_6")
    model = fit_model_without_report(path, fast_recipe, target="column_6", no_header=True)
    named_loans = LOANS.rename(lambda name: f"column_{LOANS.columns.index(name) + 1}")
    LOANS.drop("bad").write_csv(path, include_header=False)
    assert model.score(path)["pd"].to_list() == pytest.approx(model.score(named_loans)["pd"])
    LOANS.drop("loan_id", "bad").write_csv(path, include_header=False)
    with pytest.raises(SoftscoreError, match="4 columns, but 6 are expected"):
        model.score(path)


def test_workbook_with_far_cell_is_refused(tmp_path, fast_recipe):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as workbook:
        LOANS.head(5).write_excel(workbook, "Loans")
        workbook.get_worksheet_by_name("Loans").write("XFD1048576", "x")
    with pytest.raises(SoftscoreError, match="extends to row 1048576 and column XFD"):
        fit_model_without_report(tmp_path / "far.xlsx", fast_recipe, target="bad")
