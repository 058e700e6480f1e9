import gzip
import io
import json
import zipfile

import polars as pl
import pytest

from softscore import SoftscoreError
from softscore.data.readers import limits

LOANS = "a,b,c\n1,2,3\n"


def test_trailing_empty_rows_of_whole_sheet_are_counted(read_content):
    tape = read_content(LOANS + ",,\n" * 300_000 + "4,5,6\n")
    assert tape.table.line_numbers.tolist() == [2, 300_003]
    assert tape.warnings == ["loans.csv: skipped 300000 blank lines (line 3, 4, 5, 6, 7, ...)."]


@pytest.mark.parametrize(
    ("file_name", "start"), [("a.csv", LOANS), ("a.jsonl", '{"a": 1}\n{"a": 2}\n')]
)
def test_long_run_of_blank_lines_is_rejected(read_content, monkeypatch, file_name, start):
    monkeypatch.setattr(limits, "MAX_CONSECUTIVE_BLANK_LINES", 260_000)
    with pytest.raises(SoftscoreError, match="line 3: more than 260,000 consecutive lines"):
        read_content(start + "\n" * 260_001, file_name)


def test_decompression_bombs_are_rejected(read_content):
    content = LOANS.encode() + b"1,2,3\n" * 4_000_000
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("loans.csv", content)
    bombs = {"a.zip": buffer.getvalue(), "a.xlsx": buffer.getvalue()}
    for file_name, bomb in (bombs | {"a.csv.gz": gzip.compress(content)}).items():
        with pytest.raises(SoftscoreError, match=f"{file_name} expands to more than 200 times"):
            read_content(bomb, file_name)


def test_two_thousand_columns_are_read(read_content):
    header = ",".join(f"x{index}" for index in range(2000))
    row = ",".join(str(index / 4) for index in range(2000))
    table = read_content(f"{header}\n{row}\n{row}\n").table
    assert len(table.columns) == 2000
    assert table.parse_numbers("x1999").tolist() == [499.75] * 2


INVALID_FILES = {
    "wide-header.csv": ("a," * 20_000 + "a\n", "20,001 columns, and the limit is 20,000"),
    "wide-row.csv": (LOANS * 40 + "1" * 2_000_000 + "," * 20_000 + "\n", "line 81 has at least"),
    "long-header.csv": ("a" * 2_000_001 + ",b\n1,2\n", "the header is longer than"),
    "wide.jsonl": (json.dumps(dict.fromkeys(range(20_001))), "20,001 columns"),
    "deep.jsonl": ('{"a":' + "[" * 9999 + "]" * 9999 + "}", "line 1: .* 10,000 levels deep"),
    "many.jsonl": ('{"a":[' + "1," * 200_000 + "1]}", "line 1: .* more than 200,000 values"),
    "sparse.jsonl": ("".join(f'{{"{key}":1}}\n' for key in range(5000)), "4,473 rows by 4,473"),
    "nested.xlsx.gz": (gzip.compress(b"PK"), "Decompress it first"),
}


@pytest.mark.parametrize("file_name", INVALID_FILES)
def test_file_over_limit_is_rejected(read_content, file_name):
    content, expected_message = INVALID_FILES[file_name]
    with pytest.raises(SoftscoreError, match=expected_message):
        read_content(content, file_name)


def test_long_json_row_is_rejected_before_it_is_read_whole(monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROW_CHARACTERS", 100)
    stream = io.StringIO("{}\n" + "x" * 1000)
    with pytest.raises(SoftscoreError, match="line 2: the row is longer than 100 characters"):
        list(limits.iter_filled_lines(stream, "a.jsonl"))
    assert stream.tell() == 104


def test_brackets_in_json_strings_are_not_nesting(read_content):
    text = '\\"[{' * 100
    content = gzip.compress(json.dumps({"a": text, "b": [[]] * 50}).encode())
    assert read_content(content, "a.jsonl.gz").table.get_strings("a").to_list() == [text]


def test_columnar_bomb_is_rejected(read_content):
    buffer = io.BytesIO()
    pl.select(a=pl.repeat(True, 21_000_000)).write_parquet(buffer, row_group_size=10**8)
    with pytest.raises(SoftscoreError, match="21,000,000 rows by 1 columns"):
        read_content(buffer.getvalue(), "a.parquet")
