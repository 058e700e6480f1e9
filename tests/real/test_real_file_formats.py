import numpy as np
import pytest

from softscore.data.readers.cell_parsing import ParseOptions
from softscore.data.tape.loading import read_tape


def test_hmeq_sas_file_equals_its_csv(data_directory):
    expected = read_tape(data_directory / "hmeq/hmeq.csv", ParseOptions()).table
    table = read_tape(data_directory / "hmeq/hmeq.sas7bdat", ParseOptions()).table
    assert table.headers == expected.headers
    for key in table.columns:
        if key in ("reason", "job"):
            assert table.get_strings(key).to_list() == expected.get_strings(key).to_list()
        else:
            np.testing.assert_allclose(table.parse_numbers(key), expected.parse_numbers(key))


@pytest.mark.parametrize(
    ("path", "expected_shape"),
    [("polish/1year.arff.gz", (7027, 65)), ("south-german/SouthGermanCredit.asc", (1000, 21))],
)
def test_tape_has_its_published_shape(data_directory, path, expected_shape):
    table = read_tape(data_directory / path, ParseOptions()).table
    assert (len(table), len(table.columns)) == expected_shape
