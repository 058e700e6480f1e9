import pytest

from softscore.data.readers.cell_parsing import ParseOptions
from softscore.data.tape.loading import read_tape


@pytest.fixture(scope="session")
def load_table():
    """A function that reads a data frame as a `RawTable`, with parse options as keywords."""

    def read_frame(frame, **options):
        return read_tape(frame, ParseOptions(**options)).table

    return read_frame


@pytest.fixture
def read_content(tmp_path):
    """A function that writes text or bytes to a file and reads it as a `Tape`."""

    def write_and_read(content, file_name="loans.csv", **options):
        path = tmp_path / file_name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_tape(path, ParseOptions(**options))

    return write_and_read
