import gzip
import io
import zipfile

import polars as pl
import pytest
import xlsxwriter

from softscore import SoftscoreError
from softscore.data.readers.cell_parsing import ParseOptions
from softscore.data.tape.loading import read_tape

HEADER = "id,amount,rate,words\n"
ROWS = '007,1200,10.5,"a, ""b""\nc"\n008,900,7.25,plain\n009,,3.5,\n'
CLEAN_CSV = HEADER + ROWS


@pytest.fixture
def clean_frame():
    return pl.read_csv(CLEAN_CSV.encode(), schema_overrides={"id": pl.String})


def assert_has_clean_rows(tape):
    table = tape.table
    assert table.get_strings("id").to_list() == ["007", "008", "009"]
    assert table.parse_numbers("rate").tolist() == [10.5, 7.25, 3.5]
    assert table.parse_numbers("amount")[:2].tolist() == [1200, 900]
    assert table.get_strings("words").to_list() == ['a, "b"\nc', "plain", None]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN_CSV,
        CLEAN_CSV.rstrip(),
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("\n", "\r"),
        " ID , Amount,RATE,Words \n" + ROWS,
        'id;amount;rate;words\n007;1.200;10,5;"a, ""b""\nc"\n008;900;7,25;plain\n009;;3,5;\n',
        'id\tamount\trate\twords\n007\t1200\t10.5\t"a, ""b""\nc"\n008\t900\t7.25\tplain\n'
        "009\t\t3.5\t\n",
        "Loan book,,,\n,,,\n" + CLEAN_CSV + "Total,2100,,\n",
        CLEAN_CSV + ",2100,,Grand Total\n",
        HEADER + ROWS.replace("008", HEADER + "008"),
    ],
)
def test_read_tape_accepts_csv_variants(read_content, content):
    assert_has_clean_rows(read_content(content))


def test_read_tape_warns_of_skipped_lines(read_content):
    rows = ROWS.replace("008", "\nLoans that do not meet the credit policy\n008")
    tape = read_content(f"Notes offered by Prospectus\n{HEADER}{rows}Total amount funded: 21\n")
    assert_has_clean_rows(tape)
    assert tape.warnings == [
        "loans.csv: skipped 1 title line (line 1).",
        "loans.csv: skipped 1 blank line (line 5).",
        "loans.csv: skipped 1 heading line (line 6).",
        "loans.csv: skipped 1 total line (line 9).",
    ]


def test_read_tape_abbreviates_many_skipped_lines(read_content):
    tape = read_content(HEADER + "\n" * 6 + ROWS)
    assert tape.warnings == ["loans.csv: skipped 6 blank lines (line 2, 3, 4, 5, 6, ...)."]


@pytest.mark.parametrize("last_row", ['010,1,2,"half a sent', "010,1"])
def test_read_tape_drops_truncated_last_row_with_warning(read_content, last_row):
    tape = read_content(CLEAN_CSV + last_row)
    assert_has_clean_rows(tape)
    assert "line 6: the last row is cut off" in tape.warnings[0]
    assert tape.truncated_row_count == 1


def test_read_tape_decompresses_zip_and_gzip(read_content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("loans.csv", CLEAN_CSV)
        archive.writestr("__MACOSX/._loans.csv", "")
    assert_has_clean_rows(read_content(buffer.getvalue(), "loans.zip"))
    assert_has_clean_rows(read_content(gzip.compress(CLEAN_CSV.encode()), "loans.csv.gz"))


@pytest.mark.parametrize(
    ("file_name", "write_frame"),
    [
        ("loans.jsonl", pl.DataFrame.write_ndjson),
        ("loans[1].parquet", pl.DataFrame.write_parquet),
        ("loans.feather", pl.DataFrame.write_ipc),
    ],
)
def test_read_tape_accepts_typed_formats(clean_frame, tmp_path, file_name, write_frame):
    write_frame(clean_frame, tmp_path / file_name)
    assert_has_clean_rows(read_tape(tmp_path / file_name, ParseOptions()))


def test_read_tape_skips_title_and_total_in_workbook(clean_frame, tmp_path):
    rows = [["Loan book"], [], clean_frame.columns, *clean_frame.rows(), ["Total", 2100]]
    with xlsxwriter.Workbook(tmp_path / "loans.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for row_index, row in enumerate(rows):
            sheet.write_row(row_index, 0, row)
    assert_has_clean_rows(read_tape(tmp_path / "loans.xlsx", ParseOptions()))


def test_read_tape_stacks_frames_by_header(clean_frame):
    reversed_tail = clean_frame.tail(2).select(reversed(clean_frame.columns))
    assert_has_clean_rows(read_tape([clean_frame.head(1), reversed_tail], ParseOptions()))


def test_read_tape_reports_workbook_errors_and_other_sheets(tmp_path):
    rows = [["a", "b", "c"], [1, "10,5", "30.750"], [2, "9,25", "1.200"]]
    with xlsxwriter.Workbook(tmp_path / "loans.xlsx") as workbook:
        workbook.add_worksheet("Cover").write(0, 0, "Loan book")
        for sheet_name in ("2020", "2021"):
            sheet = workbook.add_worksheet(sheet_name)
            for row_index, row in enumerate(rows, 1):
                sheet.write_row(row_index, 1, row)
            sheet.write_formula(3, 1, "=1/0", value="#DIV/0!")
    tape = read_tape(tmp_path / "loans.xlsx", ParseOptions())
    assert 'the other sheets were not read ("2021")' in tape.warnings[-1]
    with pytest.raises(SoftscoreError, match=r'sheet "2020", row 4, column "a": "#DIV0!"'):
        tape.table.parse_numbers("a")
    with pytest.raises(SoftscoreError, match="decimal="):
        tape.table.parse_numbers("c")


@pytest.mark.parametrize(
    ("content", "file_name", "expected_message"),
    [
        (
            CLEAN_CSV + "010,1,2,a,b\n011,1,2,c\n",
            "a.csv",
            "a.csv, line 6: the header has 4 cells, and this row 5",
        ),
        (CLEAN_CSV + "010,1\n011,1,2,c\n", "a.csv", "line 6: .* this row 2"),
        (CLEAN_CSV + "010\n011,1,2,c\n", "a.csv", "line 6: .* this row 1"),
        (CLEAN_CSV + '010,1,2,"open\n011,1,2,c\n012,1,2,d\n', "a.csv", "line 6: a quote opens"),
        (CLEAN_CSV.replace("plain", "café").encode("cp1252"), "a.csv", "not UTF-8.*encoding="),
        (CLEAN_CSV.encode("utf-16"), "a.csv", "not UTF-8.*encoding="),
        (CLEAN_CSV.encode("utf-16-le"), "a.csv", 'not UTF-8.*encoding="utf-16-le"'),
        ("", "a.csv", "is empty"),
        (HEADER, "a.csv", "no loans"),
        ("a,A ,b\n1,2,3\n", "a.csv", "two columns named"),
        (gzip.compress(CLEAN_CSV.encode(), mtime=0)[:-12], "a.csv.gz", "damaged"),
        (CLEAN_CSV, "a.parquet", "damaged"),
        (CLEAN_CSV, "a.feather", "damaged"),
        (CLEAN_CSV, "a.xlsx", "damaged"),
        (CLEAN_CSV, "a.zip", "damaged"),
        ('{"a": 1}\n{"a": \n', "a.jsonl", "line 2: not a complete JSON object"),
    ],
)
def test_read_tape_rejects_invalid_file(read_content, content, file_name, expected_message):
    with pytest.raises(SoftscoreError, match=expected_message):
        read_content(content, file_name)


def test_read_tape_rejects_deflate64_zip(read_content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("loans.csv", CLEAN_CSV)
        archive.getinfo("loans.csv").compress_type = 9
    with pytest.raises(SoftscoreError, match=r"loans\.zip is compressed by .* Unzip it first"):
        read_content(buffer.getvalue(), "loans.zip")


def test_read_tape_uses_encoding_option(read_content):
    table = read_content("a,b\n1,café\n".encode("cp1252"), encoding="cp1252").table
    assert table.get_strings("b").to_list() == ["café"]
