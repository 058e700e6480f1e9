import pytest
from argon2 import extract_parameters, profiles

from softscore.marketplace.passwords import hash_password, verify_password


@pytest.fixture(autouse=True)
def _use_fast_password_hasher():
    """Override the fixture of conftest.py, so that this module tests the production hasher."""


@pytest.mark.integration
def test_hash_password_uses_rfc_9106_low_memory_parameters():
    password_hash = hash_password("correct horse battery")
    assert extract_parameters(password_hash) == profiles.RFC_9106_LOW_MEMORY
    assert verify_password(password_hash, "correct horse battery")


def test_verify_password_without_hash_rejects_password_of_dummy_hash():
    assert not verify_password(None, "")
