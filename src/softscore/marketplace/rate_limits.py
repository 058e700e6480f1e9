"""Sliding-window rate limits. Attempts are stored in the database, so they survive a restart."""

from dataclasses import dataclass
from math import ceil

import sqlalchemy as sa

from softscore.marketplace.errors import RateLimitError
from softscore.marketplace.tables import rate_limit_counters
from softscore.marketplace.time_units import SECONDS_PER_DAY, SECONDS_PER_HOUR, SECONDS_PER_MINUTE
from softscore.marketplace.unit_of_work import UnitOfWork


@dataclass(frozen=True)
class RateLimit:
    """At most `max_attempts` in any `window_seconds`, counted separately for each subject.

    A subject is one or more strings, such as an email address and a client's IP address.

    Attributes:
        description: What is counted, as in "Too many wrong passwords". It is part of the stored
            bucket key, as `window_seconds` is, so changing either resets the counts.
    """

    description: str
    max_attempts: int
    window_seconds: int

    def count_remaining(self, uow: UnitOfWork, *subject: str) -> int:
        return max(self.max_attempts - len(self._list_expiry_timestamps(uow, subject)), 0)

    def record_attempt(self, uow: UnitOfWork, *subject: str) -> int:
        """Count one attempt and return its id, or raise `RateLimitError` if none remain."""
        expiry_timestamps = self._list_expiry_timestamps(uow, subject)
        if len(expiry_timestamps) >= self.max_attempts:
            retry_after_seconds = expiry_timestamps[-self.max_attempts] - uow.effective_timestamp
            delay = _format_duration(retry_after_seconds)
            raise RateLimitError(
                f"Too many {self.description}. Try again in {delay}.", retry_after_seconds
            )
        return uow.insert_row(
            rate_limit_counters,
            bucket=self._compute_bucket(uow, subject),
            until=uow.effective_timestamp + self.window_seconds,
        )

    def clear_attempts(self, uow: UnitOfWork, *subject: str) -> None:
        bucket = self._compute_bucket(uow, subject)
        uow.delete_rows(rate_limit_counters, rate_limit_counters.c.bucket == bucket)

    def _compute_bucket(self, uow: UnitOfWork, subject: tuple[str, ...]) -> str:
        return uow.compute_hmac(self.description, self.window_seconds, *subject)

    def _list_expiry_timestamps(self, uow: UnitOfWork, subject: tuple[str, ...]) -> list[int]:
        """Return when each attempt that still counts leaves the window, in ascending order."""
        expiry = rate_limit_counters.c.until
        query = (
            sa.select(expiry)
            .filter_by(bucket=self._compute_bucket(uow, subject))
            .where(expiry > uow.effective_timestamp)
            .order_by(expiry)
        )
        return list(uow.connection.scalars(query))


def cancel_attempts(uow: UnitOfWork, *attempt_ids: int) -> None:
    """Delete recorded attempts that succeeded, for limits that count only failures."""
    uow.delete_rows(rate_limit_counters, rate_limit_counters.c.id.in_(attempt_ids))


def _format_duration(seconds: int) -> str:
    """Round `seconds` up to days, hours or minutes, as in "15 minutes"."""
    if seconds > SECONDS_PER_DAY:
        return f"{ceil(seconds / SECONDS_PER_DAY)} days"
    if seconds > SECONDS_PER_HOUR:
        return f"{ceil(seconds / SECONDS_PER_HOUR)} hours"
    if seconds > SECONDS_PER_MINUTE:
        return f"{ceil(seconds / SECONDS_PER_MINUTE)} minutes"
    return "1 minute"
