"""Collects what inference cannot decide, so that the user can answer it all at once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from string.templatelib import Template

from softscore.errors import SoftscoreError

_MAX_LISTED_QUESTIONS = 10


@dataclass
class Questions:
    """The errors that the user has to resolve, by the key of the column that each is about."""

    errors: dict[str, SoftscoreError] = field(default_factory=dict)

    @contextmanager
    def collect(self, key: str) -> Iterator[None]:
        """Record a `SoftscoreError` from the block as the question about the column `key`."""
        try:
            yield
        except SoftscoreError as error:
            self.errors.setdefault(key, error)


def raise_questions(errors: Sequence[SoftscoreError]) -> None:
    """Raise one error that lists `errors`, unless there are none."""
    if len(errors) == 1:
        raise errors[0]
    if errors:
        message: Template = t"The tape raises {len(errors)} questions."
        for number, error in enumerate(errors[:_MAX_LISTED_QUESTIONS], 1):
            message += t"\n{number}. {error}"
        raise SoftscoreError(message)
