import contextlib
import datetime as dt

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import softscore
from softscore.data.readers.cell_parsing import ParseOptions
from softscore.features.bureau.fixed_width_writer import write_records
from softscore.features.bureau.layout import load_layout
from softscore.features.bureau.record_store import RecordStore
from softscore.simulate.bureau import simulate_bureau

METRO2 = load_layout("metro2")
SIMULATED = load_layout("simulated")
PRINTABLE_CHARACTERS = st.characters(min_codepoint=33, max_codepoint=126) | st.sampled_from(" éÑ")
SUBJECT_LINE = b"SIMULATED7         20200101SMITH       19800101\n"
TRADE_RECORD = b"TRA1        CCO201701012022010120191231000100000005000000000" + b"0" * 36


def make_value_strategy(field, packed):
    """Return a strategy for the values that `field` can represent."""
    if field.type == "text":
        width = field.packed if packed and field.packed else field.width
        return st.text(PRINTABLE_CHARACTERS, max_size=width).map(lambda text: text.rstrip() or None)
    max_number = 10**field.width - 1
    if field.type == "digits":
        numbers = st.integers(1, max_number)
        return st.none() | numbers.map(lambda number: str(number).zfill(field.width))
    if field.type == "number":
        return st.integers(-(max_number // 10), max_number).map(float)
    if field.format:
        timestamps = st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2200, 1, 1))
        return timestamps.map(lambda timestamp: timestamp.replace(microsecond=0))
    return st.none() | st.dates(dt.date(1900, 1, 1), dt.date(2200, 1, 1))


@pytest.mark.integration
@pytest.mark.parametrize(
    ("layout", "packed"), [(METRO2, False), (METRO2, True), (SIMULATED, False)]
)
@settings(max_examples=25)
@given(sampler=st.data())
def test_written_records_parse_to_same_values(layout, packed, sampler):
    all_types = list(layout.records)
    extra_types = sampler.draw(st.lists(st.sampled_from(all_types[1:]), max_size=4))
    record_types = sorted(all_types[:2] + extra_types, key=lambda name: name == "trailer")
    rows_by_type = {record_type: [] for record_type in record_types}
    for position, record_type in enumerate(record_types):
        row = {"_place": position}
        for field in layout.records[record_type].fields:
            if field.type != "length":
                row[field.name] = sampler.draw(make_value_strategy(field, packed))
        rows_by_type[record_type].append(row)
    frames = {record_type: pl.DataFrame(rows) for record_type, rows in rows_by_type.items()}

    parsed_frames = softscore.parse_records(write_records(layout, frames, packed), layout)
    for record_type, rows in rows_by_type.items():
        assert parsed_frames[record_type].select(*rows[0]).to_dicts() == rows


@pytest.fixture(scope="module")
def sample_files(data_directory, simulated_tape):
    """Four valid files, each with its layout."""
    names = ("packed_file", "unpacked_variable_file", "unpacked_fixed_file")
    paths = [data_directory / f"metro2/moov/{name}.dat" for name in names]
    metro2_files = [(path.read_bytes(), METRO2) for path in paths]
    return [*metro2_files, (simulate_bureau(simulated_tape.head(5)), SIMULATED)]


@settings(max_examples=500)
@given(
    file_index=st.integers(0, 3),
    edits=st.lists(
        st.tuples(st.integers(0, 2000), st.integers(0, 3) | st.just(2000), st.binary(max_size=3)),
        min_size=1,
        max_size=3,
    ),
)
def test_corrupted_file_gives_stories_or_softscore_error(sample_files, file_index, edits):
    content, layout = sample_files[file_index]
    for offset, deleted_count, inserted_bytes in edits:
        content = content[:offset] + inserted_bytes + content[offset + deleted_count :]
    with contextlib.suppress(softscore.SoftscoreError):
        stories = softscore.stories(content, layout=layout, encoding="latin-1", temporal=True)
        assert stories["trades"].str.ends_with(".").all()


def read_warnings(trade_bytes):
    return RecordStore.read(SUBJECT_LINE + trade_bytes, None, ParseOptions()).warnings


@pytest.mark.parametrize(
    "trade_bytes", [TRADE_RECORD, TRADE_RECORD + b"\n", TRADE_RECORD[:-9] + b"\n"]
)
def test_complete_or_trimmed_last_record_gives_no_warning(trade_bytes):
    assert read_warnings(trade_bytes) == []


def test_file_that_ends_inside_text_field_gives_warning():
    assert "ends inside its last trade record" in read_warnings(TRADE_RECORD[:-9])[0]


def test_record_truncated_inside_number_is_rejected():
    message = 'truncated before the end of field "past_due"'
    with pytest.raises(softscore.SoftscoreError, match=message):
        read_warnings(TRADE_RECORD[:-37] + b"\n")
