"""Fixtures for the tests on public tapes."""

import polars as pl
import pytest


@pytest.fixture(scope="session")
def lending_club_path(data_directory):
    return data_directory / "lending-club/loans-2007-2011.csv.gz"


@pytest.fixture(scope="session")
def lending_club_tape(lending_club_path):
    """Lending Club's loans of 2007 to 2011, with every column as text."""
    return pl.read_csv(lending_club_path, infer_schema=False)
