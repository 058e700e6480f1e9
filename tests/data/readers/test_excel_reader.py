import io
import struct
import zipfile

import pytest
import xlsxwriter

from softscore import SoftscoreError
from softscore.data.readers import sheet_extent
from softscore.data.readers.cell_parsing import ParseOptions
from softscore.data.tape.loading import read_tape
from softscore.data.tape.profile import Profile

LOANS = [["id", "amount", "bad"], *([index, 100 * index, index % 2] for index in range(70))]
NOTES = [["column", "meaning", "unit"], ["amount", "The principal", "euros"]]
PIVOT = [["bad", "count", "mean amount"], [0, 35, 3400], [1, 35, 3500]]
ODS_CELL = '<table:table-cell office:value-type="string" office:string-value="{}"/>'


@pytest.fixture
def write_workbook(tmp_path):
    def write_sheets(**rows_by_sheet):
        with xlsxwriter.Workbook(tmp_path / "book.xlsx") as workbook:
            for name, rows in rows_by_sheet.items():
                sheet = workbook.add_worksheet(name)
                for row_index, row in enumerate(rows):
                    sheet.write_row(row_index, 0, row)
                if name == "Hidden":
                    sheet.hide()
        return tmp_path / "book.xlsx"

    return write_sheets


def zip_members(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_ods(extra_rows=""):
    rows = "".join(
        f"<table:table-row>{''.join(map(ODS_CELL.format, row))}</table:table-row>" for row in NOTES
    )
    content = f'<document><table:table table:name="A">{rows}{extra_rows}</table:table></document>'
    mimetype = "application/vnd.oasis.opendocument.spreadsheet"
    return zip_members(
        {"mimetype": mimetype, "META-INF/manifest.xml": "<manifest/>", "content.xml": content}
    )


def encode_record(record_type, payload=b""):
    type_bytes = [record_type] if record_type < 128 else [record_type % 128 + 128, record_type >> 7]
    return bytes([*type_bytes, len(payload)]) + payload


def encode_string(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def build_xlsb(rows_by_index, first_column=0):
    sheet = encode_record(148, bytes(16)) + encode_record(145)
    for row_index, row in rows_by_index.items():
        sheet += encode_record(0, struct.pack("<I", row_index) + bytes(13))
        for column_index, text in enumerate(row, first_column):
            sheet += encode_record(6, struct.pack("<II", column_index, 0) + encode_string(text))
    sheet_entry = encode_record(156, bytes(8) + encode_string("rId1") + encode_string("A"))
    relationship = '<Relationship Id="rId1" Type="{}" Target="{}"/>'
    types = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    return zip_members(
        {
            "_rels/.rels": "<Relationships>"
            + relationship.format(f"{types}/officeDocument", "xl/workbook.bin")
            + "</Relationships>",
            "xl/workbook.bin": sheet_entry + encode_record(144) + encode_record(157),
            "xl/_rels/workbook.bin.rels": "<Relationships>"
            + relationship.format(f"{types}/worksheet", "worksheets/sheet1.bin")
            + "</Relationships>",
            "xl/worksheets/sheet1.bin": sheet + encode_record(146),
        }
    )


def test_default_sheet_has_target_and_is_not_a_summary(write_workbook):
    path = write_workbook(Notes=NOTES, Pivot=PIVOT, Loans=LOANS, Copy=LOANS, Hidden=LOANS[:65])
    tape = read_tape(path, ParseOptions(), target="BAD")
    assert tape.file_names == ['book.xlsx, sheet "Loans"']
    assert len(tape.table) == 70


def test_default_sheet_has_expected_columns(write_workbook):
    path = write_workbook(Pivot=[["amount", "n", "m"], [1, 2, 3]], New=[["Title"], *LOANS[:3]])
    tape = read_tape(path, ParseOptions(), Profile(), lambda _, key: key in ("id", "amount"))
    assert tape.table.parse_numbers("amount").tolist() == [0, 100]


def test_different_sheets_with_target_need_option(write_workbook):
    path = write_workbook(Old=LOANS, New=LOANS[:5], Hidden=LOANS[:3])
    with pytest.raises(SoftscoreError, match=r'2 different sheets .* "Old", "New"') as error:
        read_tape(path, ParseOptions(), target="bad")
    assert "--sheet Old" in error.value.cli_message
    assert len(read_tape(path, ParseOptions(sheet="new"), target="bad").table) == 4
    assert len(read_tape(path, ParseOptions(sheet="Hidden")).table) == 2
    with pytest.raises(SoftscoreError, match=r'is "2020", but the sheets .* "Old", "New"'):
        read_tape(path, ParseOptions(sheet="2020"))


def test_sheet_without_header_is_read(write_workbook):
    table = read_tape(write_workbook(Loans=LOANS[1:]), ParseOptions(no_header=True)).table
    assert table.parse_numbers("column_1").tolist() == list(range(70))


def test_distant_cell_counts_only_if_it_has_a_value_and_its_sheet_is_read(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as workbook:
        for name, value in {"Formatted": None, "Stray": "x"}.items():
            sheet = workbook.add_worksheet(name)
            sheet.write_column("A1", ["amount", 5])
            sheet.write("XFD1048576", value, workbook.add_format({"bold": True}))
    assert len(read_tape(tmp_path / "book.xlsx", ParseOptions(sheet="Formatted")).table) == 1
    with pytest.raises(SoftscoreError, match='"Stray" extends to row 1048576 and column XFD'):
        read_tape(tmp_path / "book.xlsx", ParseOptions())


def test_xlsx_cells_without_references_follow_previous_cell():
    xml = b"<x:s xmlns:x='u'><x:row r='9'/><x:row><x:c r='AA10'/><x:c><x:v/></x:c></x:row></x:s>"
    assert sheet_extent.measure_xlsx_sheet(io.BytesIO(xml)) == sheet_extent.SheetExtent(10, 28, 1)


def test_estimate_equals_measurement_across_blocks(write_workbook, monkeypatch):
    monkeypatch.setattr(sheet_extent, "_BLOCK_BYTES", 500)
    with zipfile.ZipFile(write_workbook(Loans=LOANS)) as archive:
        xml = archive.read("xl/worksheets/sheet1.xml")
    for measure_sheet in (sheet_extent.estimate_xlsx_sheet, sheet_extent.measure_xlsx_sheet):
        assert measure_sheet(io.BytesIO(xml)) == sheet_extent.SheetExtent(71, 3, 213)
    assert sheet_extent.estimate_xlsx_sheet(io.BytesIO(xml.replace(b' r="B7"', b""))) is None


def test_ods_is_read_unless_repeated_cells_exceed_limit(read_content):
    repeated_row = (
        '<table:table-row table:number-rows-repeated="1000000">'
        '<table:table-cell table:number-columns-repeated="1000" {}/></table:table-row>'
    )
    table = read_content(build_ods(repeated_row.format("")), "a.ods").table
    assert table.get_strings("unit").to_list() == ["euros"]
    with pytest.raises(SoftscoreError, match="extends to row 1000002"):
        read_content(build_ods(repeated_row.format('office:value="1"')), "a.ods")


def test_xlsb_is_read_unless_extent_exceeds_limit(read_content):
    table = read_content(build_xlsb(dict(enumerate(NOTES))), "a.xlsb").table
    assert table.get_strings("unit").to_list() == ["euros"]
    with pytest.raises(SoftscoreError, match="extends to row 1000000 and column ALO"):
        read_content(build_xlsb({0: NOTES[0], 999_999: NOTES[1]}, 1000), "a.xlsb")


def test_outcome_of_profile_selects_sheet_if_it_is_read(write_workbook):
    applications = [["id", "amount", "term"], *LOANS[1:4]]
    outcomes = [[row[0], row[2]] for row in LOANS]
    path = write_workbook(Notes=NOTES, New=applications, Pivot=PIVOT, Bad=outcomes, Loans=LOANS)
    profile = Profile.model_validate({"outcome": {"column": "bad"}})
    assert list(read_tape(path, ParseOptions(), profile).table.columns) == LOANS[0]
    tape = read_tape(path, ParseOptions(), profile, lambda _, key: key in ("amount", "term"))
    assert len(tape.table) == 3
