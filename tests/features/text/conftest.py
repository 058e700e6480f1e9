import pytest

MASTER_DICTIONARY = """Word,Negative,Positive,Uncertainty,Litigious,Strong_Modal,Weak_Modal
LATE,2009,0,0,0,0,0
GONE,-2020,0,0,0,0,0
GOOD,0,2009,0,0,0,0
MAYBE,0,0,2009,0,0,2009
NULL,0,0,0,2011,0,0
,2009,0,0,0,0,0
"""


@pytest.fixture
def master_dictionary_path(tmp_path):
    """A small file in the format of the Loughran-McDonald Master Dictionary."""
    path = tmp_path / "dictionary.csv"
    path.write_text(MASTER_DICTIONARY)
    return path
