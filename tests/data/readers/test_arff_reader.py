import gzip

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from softscore import SoftscoreError

HEADER = """% A comment
@RELATION 'loan book'

@attribute 'loan amount' REAL % In euros.
@attribute home{'own, outright', rent}
@ATTRIBUTE\tnote string
@attribute issued date "dd/MM/yyyy"
@data
"""


def read_rows(read_content, content, file_name="loans.arff"):
    columns = read_content(content, file_name).table.columns
    assert list(columns) == ["loan_amount", "home", "note", "issued"]
    return list(zip(*columns.values(), strict=True))


@pytest.mark.parametrize(
    ("line", "expected_row"),
    [
        ("1.5,rent,a,01/02/2020", ("1.5", "rent", "a", "2020-02-01")),
        ("?,?,?,?", (None, None, None, None)),
        (r"2 , 'own, outright' ,'it\'s 5%',? % x", ("2", "own, outright", "it's 5%", None)),
        ('2,rent,"a {1}\\nb",?', ("2", "rent", "a {1}\nb", None)),
        ("2\trent\tit's\t?", ("2", "rent", "it's", None)),
        ("{1 rent, 2 'a, }'}", ("0", "rent", "a, }", None)),
        ("{0 ?}", (None, "own, outright", None, None)),
        ("{}", ("0", "own, outright", None, None)),
    ],
)
def test_row_is_parsed(read_content, line, expected_row):
    assert read_rows(read_content, f"{HEADER}% Loans\n\n{line}\n") == [expected_row]


def test_gzipped_file_with_crlf_is_read(read_content):
    content = gzip.compress(f"\ufeff{HEADER}1,rent,a,?\n".replace("\n", "\r\n").encode())
    assert read_rows(read_content, content, "loans.ARFF.gz") == [("1", "rent", "a", None)]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=50)
@given(st.text("a ,%{}'\"\\\té", min_size=1, max_size=12))
def test_reader_inverts_weka_quoting(read_content, text):
    escaped = text.replace("\\", "\\\\").replace("'", "\\'").replace("\t", "\\t")
    assert read_rows(read_content, f"{HEADER}1,rent,'{escaped}',?")[0][2] == text


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (HEADER + "1,rent,a", "line 9: the file declares 4 attributes, and this row has 3"),
        (HEADER + "1,rent,'a,?", "line 9: .* quote that is not closed"),
        (HEADER + "1,rent,a,?, {0.5}", "line 9: the row ends with an instance weight"),
        (HEADER + "{4 1}", "line 9: the attribute index is 4"),
        (HEADER.replace("string", "relational"), 'line 6: attribute "note" has type "relational"'),
        (HEADER.replace("@data", ""), "no @data line"),
        ("a,b\n1,2\n", "line 1: .* is not an @attribute"),
    ],
)
def test_invalid_file_is_rejected(read_content, content, expected_message):
    with pytest.raises(SoftscoreError, match=expected_message):
        read_content(content, "loans.arff")
