import pytest

from softscore import SoftscoreError
from softscore.data.readers.cell_parsing import ParseOptions
from softscore.data.tape.loading import read_tape
from softscore.data.tape.profile import Profile

HEADER = "id,amount,term,home\n"
ROWS = "L1,1200,36,rent\nL2,900,60,own\nL3,700,36,rent\nL4,800,12,own\n"


@pytest.mark.parametrize("units", [",USD,months,", ",(k),,", "-,triệu đồng,tháng,loại", ",%,,"])
def test_units_row_is_skipped_and_reported(read_content, units):
    tape = read_content(f"{HEADER}{units}\n{ROWS}")
    assert tape.table.parse_numbers("amount").tolist() == [1200, 900, 700, 800]
    assert tape.table.line_numbers[0] == 3
    (warning,) = tape.warnings
    assert warning.startswith("loans.csv: skipped 1 units line (line 2): ")


@pytest.mark.parametrize(
    "first_loan", ["L0,n/a,?,other", "L0,No hit,unknown,other", "X,No hit,unknown,rent", "X,,,own"]
)
def test_loan_without_numbers_is_not_a_units_row(read_content, first_loan):
    assert len(read_content(f"{HEADER}{first_loan}\n{ROWS}").table) == 5


def test_names_under_placeholder_header_become_the_header(read_content):
    tape = read_content(f"X1,X2,X3,X4\n{HEADER}{ROWS}")
    assert list(tape.table.columns) == ["id", "amount", "term", "home"]
    assert len(tape.table) == 4


@pytest.mark.parametrize(
    "content", [ROWS, "1|4.5|0\n2|3.5|1\n", "a,rent,x\nb,own,y\nc,rent,x\n", "L1,,5,6\n" + ROWS]
)
def test_headerless_file_needs_option(read_content, content):
    with pytest.raises(SoftscoreError, match="seems to have no header") as error:
        read_content(content)
    assert "--no-header" in error.value.cli_message
    table = read_content(content, no_header=True).table
    assert list(table.columns)[:3] == ["column_1", "column_2", "column_3"]
    assert table.line_numbers.tolist() == list(range(1, content.count("\n") + 1))


@pytest.mark.parametrize("header", ["0,1,2,3", "firm,2019,2020,sector", "id,30,term,home"])
def test_numeric_column_names_are_a_header(read_content, header):
    assert list(read_content(f"{header}\n{ROWS}").table.columns) == header.split(",")


def test_profile_names_columns_of_headerless_file_of_same_width(tmp_path):
    def read_keys(content, outcome_column):
        (tmp_path / "a.csv").write_text(content)
        profile = Profile(headerless={"header": list("abc")}, outcome={"column": outcome_column})
        return "".join(read_tape(tmp_path / "a.csv", ParseOptions(), profile).table.columns)

    assert read_keys("5,1.5,0\n", "a") == "abc"
    assert read_keys("5,1.5\n", "c") == "ab"
    assert read_keys("c,b,a\n5,1.5,0\n", "a") == "cba"
    with pytest.raises(SoftscoreError, match="no header and 2 columns, but 3 are expected"):
        read_keys("5,1.5\n", "a")


@pytest.mark.parametrize(
    "units",
    [",EUR 000,months,", ",000,,", ",1000 EUR,mo,", ",$000s,,", ",points,,", "#,kpl,kk,1"],
)
def test_first_row_without_values_is_units_row_whatever_its_words(read_content, units):
    tape = read_content(f"{HEADER}{units}\n{ROWS}")
    assert tape.table.parse_numbers("amount").tolist() == [1200, 900, 700, 800]
    assert f'"{units.split(",")[1]}"' in tape.warnings[0]


@pytest.mark.parametrize("first_loan", [",1000,,", ",0,,", ",EUR 250,,", ',"$2,000",,'])
def test_first_row_with_one_amount_is_a_loan(read_content, first_loan):
    assert len(read_content(f"{HEADER}{first_loan}\n{ROWS}").table) == 5
