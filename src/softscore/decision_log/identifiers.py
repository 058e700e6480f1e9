"""The ids, timestamps and hashes that the decision log stores."""

import datetime as dt
import hashlib
import os
import time


def generate_id() -> str:
    """Return 32 hexadecimal digits: the time in milliseconds, and then 80 random bits.

    Ids therefore increase over time, so that inserts go to one end of an index.
    """
    milliseconds = time.time_ns() // 10**6
    return f"{milliseconds:012x}{os.urandom(10).hex()}"


def is_well_formed_id(text: str) -> bool:
    """Return whether `text` may be looked up. PostgreSQL raises an error for a NUL character."""
    return text.isascii() and text.isalnum()


def get_utc_timestamp(days_ago: float = 0) -> str:
    """Return the current time minus `days_ago` in ISO 8601, which sorts correctly as text."""
    timestamp = dt.datetime.now(dt.UTC) - dt.timedelta(days=days_ago)
    return timestamp.isoformat(timespec="microseconds")


def hash_identifier(identifier: str | None) -> str | None:
    """Return the SHA-256 of a subject or an idempotency key, or None for None."""
    return None if identifier is None else hashlib.sha256(identifier.encode()).hexdigest()
