"""Errors that the API maps to the HTTP statuses 401, 403 and 429."""

from softscore.errors import SoftscoreError


class UnauthorizedError(SoftscoreError):
    """The request has no valid session token, or the sign-in credentials are wrong."""


class ForbiddenError(SoftscoreError):
    """The member's role may not perform the operation, or a confirmation password is wrong."""


class RateLimitError(SoftscoreError):
    """A rate limit is exhausted for the next `retry_after_seconds`."""

    def __init__(self, message: str, retry_after_seconds: int) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds
