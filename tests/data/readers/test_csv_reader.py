import csv
import io

import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from softscore.data.readers import csv_reader, csv_scanner
from softscore.data.readers.csv_scanner import split_csv_rows


@given(
    st.lists(
        st.lists(st.text('ab,;"\n é', max_size=8), min_size=2, max_size=2), min_size=1, max_size=30
    ),
    st.integers(70, 200),
)
@example([[';\n;\n;,"', ""]], 70)
@example([["a;b", ';"\n;'], ["", ";"]], 70)
def test_reader_inverts_csv_writer_across_block_boundaries(cell_pairs, block_characters):
    rows = [(str(index), "x", *pair) for index, pair in enumerate(cell_pairs)]
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows([["a", "b", "c", "d"], *rows])
    stream.seek(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_reader, "BLOCK_CHARACTERS", block_characters)
        chunks = csv_reader.CsvReader(stream, "loans.csv", ()).read_frames(range(4))
        frame = pl.concat(chunk for chunk, _ in chunks)
    assert frame.fill_null("").rows() == rows


@given(st.text('a"",|\t\n\r ', max_size=30), st.sampled_from(",|\t"))
def test_split_csv_rows_matches_standard_library(text, separator):
    text += "a\n"
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator)
    expected = [row or [""] for row in reader]
    assert list(split_csv_rows(text.encode(), separator)) == expected


def test_reader_accepts_long_cell_without_changing_csv_field_limit(read_content):
    long_text = "word, " * 50_000
    original_limit = csv.field_size_limit(1000)
    try:
        table = read_content(f'id,text\n1,"{long_text}"\n').table
        assert csv.field_size_limit() == 1000
    finally:
        csv.field_size_limit(original_limit)
    assert table.get_strings("text").to_list() == [long_text]


def test_reader_keeps_firm_whose_name_starts_with_total(read_content):
    assert len(read_content("firm,amount,rate\nTotal Energies,5,2\nAcme,6,3\n").table) == 2


def test_reader_does_not_mistake_one_nul_for_utf16(read_content):
    assert len(read_content("a,b\n1,x\0y\n2,z\n").table) == 2


def test_reader_treats_stray_quote_as_text(read_content):
    table = read_content('a,b,c\n1,5" pipe,x\n2,6" pipe,y\n').table
    assert table.get_strings("b").to_list() == ['5" pipe', '6" pipe']


@pytest.mark.parametrize(
    "content",
    [
        'id rate job\n1 2.5 "a  b"\n2 "" c\n',
        'id rate job\n1 2.5 "a  b"\n2  c\n',
        '  id   rate  job \n   1    2.5  "a  b"  \n   2     ""  c',
        'id \t rate job\r\n1 2,5 "a  b"\r\n\r\n2 "" c\r\n',
        '"id" "rate" "job"\n"1" 1 2.5 "a  b"\n"2" 2 NA "c"\n',
    ],
)
def test_reader_splits_at_spaces(read_content, content):
    table = read_content(content).table
    assert table.get_strings("id").to_list() == ["1", "2"]
    assert table.parse_numbers("rate").tolist() == pytest.approx([2.5, float("nan")], nan_ok=True)
    assert table.get_strings("job").to_list() == ["a  b", "c"]


@pytest.mark.parametrize(
    ("content", "expected_keys"),
    [
        ("Loan book\nloan id,term\n1,36 months\n2,60 months\n", ["loan_id", "term"]),
        ("purpose\nnew car\nold car\nnew roof\n", ["purpose"]),
    ],
)
def test_reader_does_not_split_phrases_at_spaces(read_content, content, expected_keys):
    assert list(read_content(content).table.columns) == expected_keys


@given(
    st.lists(st.tuples(st.text('a," \n', max_size=5), st.integers(1, 4)), min_size=1, max_size=30),
    st.integers(60, 120),
    st.integers(3, 9),
)
def test_reader_collapses_spaces_across_block_and_scan_boundaries(cells, block_size, scanned_rows):
    rows = [("1", "2", "3"), *((str(index), text, "9") for index, (text, _) in enumerate(cells))]
    lines = ["a   b   c", " 1  2  3", *[" 1 2 3"] * 9]
    for index, (text, space_count) in enumerate(cells):
        spaces = " " * space_count
        lines.append(spaces.join(["", str(index), '"' + text.replace('"', '""') + '"', "9", ""]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_reader, "BLOCK_CHARACTERS", block_size)
        patch.setattr(csv_reader, "MAX_SCANNED_ROWS", scanned_rows)
        patch.setattr(csv_scanner, "MAX_SCANNED_ROWS", scanned_rows)
        reader = csv_reader.CsvReader(io.StringIO("\n".join(lines)), "loans.txt", ())
        frame = pl.concat(chunk for chunk, _ in reader.read_frames(range(3)))
    assert frame.fill_null("").rows()[9:] == rows
