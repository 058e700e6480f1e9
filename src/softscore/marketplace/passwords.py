"""Password hashing by Argon2id, with the low-memory parameters of RFC 9106."""

import threading
import unicodedata
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from softscore.errors import SoftscoreError
from softscore.utils.parallel import get_thread_count

MIN_PASSWORD_LENGTH = 10
_MIN_DISTINCT_CHARACTERS = 5
_HASHER = PasswordHasher()
_HASHING_SEMAPHORE = threading.Semaphore(get_thread_count())
"""Limits the number of concurrent hashes, each of which takes 64 MiB."""


def check_password_strength(password: str, email: str) -> None:
    """Raise `SoftscoreError` if `password` is short or repetitive, or is taken from `email`."""
    if len(password) < MIN_PASSWORD_LENGTH or len(set(password)) < _MIN_DISTINCT_CHARACTERS:
        raise SoftscoreError(
            f"The password must have at least {MIN_PASSWORD_LENGTH} characters, of which "
            f"{_MIN_DISTINCT_CHARACTERS} are different. A few words work well.",
            "password",
        )
    if password.lower() in (email, email.partition("@")[0]):
        raise SoftscoreError("The password must not be your e-mail address.", "password")


def hash_password(password: str) -> str:
    with _HASHING_SEMAPHORE:
        return _HASHER.hash(_normalize_password(password))


def verify_password(password_hash: str | None, password: str) -> bool:
    """Return whether `password` matches `password_hash`.

    If `password_hash` is None, a dummy hash is verified and the result is False, so that the
    response time does not reveal whether an account exists.
    """
    compared_hash = password_hash or _get_dummy_hash()
    try:
        with _HASHING_SEMAPHORE:
            _HASHER.verify(compared_hash, _normalize_password(password))
    except VerificationError:
        return False
    return password_hash is not None


def _normalize_password(password: str) -> str:
    """Apply NFKC, because keyboards differ in whether they send composed accents."""
    return unicodedata.normalize("NFKC", password)


@cache
def _get_dummy_hash() -> str:
    return hash_password("")
