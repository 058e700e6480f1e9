"""Errors about stored data. Importing this module imports no database library."""

from softscore.errors import SoftscoreError


class UnavailableError(SoftscoreError):
    """The database can't be reached or written. A later retry may succeed."""


class NotFoundError(SoftscoreError):
    """The resource doesn't exist, or the caller may not know that it does."""


class ConflictError(SoftscoreError):
    """The request conflicts with the stored state."""


class ErasedError(SoftscoreError):
    """The decision's inputs have been erased."""
