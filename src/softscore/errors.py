"""The exception for errors that a user can correct, and helpers that format its message."""

import json
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from string.templatelib import Interpolation, Template, convert
from typing import Literal, NamedTuple

Interface = Literal["python", "cli", "http"]
Message = str | Template
"""Plain text, or a t-string that interpolates `Option` objects or another `SoftscoreError`."""


@dataclass(frozen=True)
class Option:
    """An option that an error message names. Each interface shows it in its own syntax.

    Attributes:
        name: The Python keyword, such as `day_first`.
        value: A value to suggest, a tuple for a repeatable option, or None for no value.
        flag: The command-line flag, if it is not `name` with dashes.
    """

    name: str
    value: str | float | bool | tuple[str, ...] | None = None
    flag: str | None = field(default=None, kw_only=True)

    def format_for(self, interface: Interface) -> str:
        """Return a keyword argument for Python, a flag for the CLI, or plain words for HTTP."""
        if interface == "http":
            return self.name.replace("_", " ")
        if interface == "cli":
            return self._format_flag()
        if self.value is None:
            return f"`{self.name}`"
        is_json = isinstance(self.value, str | tuple)
        literal = json.dumps(self.value, ensure_ascii=False) if is_json else repr(self.value)
        return f"{self.name}={literal}"

    def _format_flag(self) -> str:
        flag = self.flag or "--" + self.name.replace("_", "-")
        if self.value is None or isinstance(self.value, bool):
            return flag
        values = self.value if isinstance(self.value, tuple) else (str(self.value),)
        return " ".join(f"{flag} {_quote_argument(value)}" for value in values)


def _quote_argument(value: str) -> str:
    """Quote `value` so that a shell passes it unchanged."""
    if re.fullmatch(r"\w[\w.-]*", value):
        return value
    return shlex.quote(value) if re.search(r'["$`!\\]', value) else f'"{value}"'


class ErrorHint(NamedTuple):
    """A remedy with an alternative for HTTP clients, who can pass neither options nor paths."""

    default: Message
    http: str


class SoftscoreError(ValueError):
    """Invalid input, or an operation that is not allowed.

    `str(error)` names options as Python keywords, and `cli_message` names them as flags.

    Args:
        message: The cause of the error.
        column: The header of the column that caused it, if there is one.
        hint: The remedy, which is appended to `message`. HTTP clients see it only if it is an
            `ErrorHint`.
    """

    def __init__(
        self, message: Message, column: str | None = None, hint: Message | ErrorHint | None = None
    ) -> None:
        self.message = message
        self.column = column
        self.hint = hint
        super().__init__(self.format_for("python"))

    @property
    def cli_message(self) -> str:
        """The message for the command line."""
        return self.format_for("cli")

    @property
    def http_message(self) -> str:
        """The message for an HTTP client."""
        return self.format_for("http")

    def format_for(self, interface: Interface) -> str:
        """Return the message and the hint, with options in the syntax of `interface`."""
        message = render_message(self.message, interface)
        hint = self._select_hint(interface)
        return f"{message} {render_message(hint, interface)}" if hint else message

    def _select_hint(self, interface: Interface) -> Message | None:
        if isinstance(self.hint, ErrorHint):
            return self.hint.http if interface == "http" else self.hint.default
        return None if interface == "http" else self.hint


def render_message(message: Message, interface: Interface) -> str:
    """Convert `message` to text, with options in the syntax of `interface`."""
    if isinstance(message, str):
        return message
    return "".join(
        part if isinstance(part, str) else _render_interpolation(part, interface)
        for part in message
    )


def _render_interpolation(interpolation: Interpolation[object], interface: Interface) -> str:
    value = interpolation.value
    if isinstance(value, Option | SoftscoreError):
        return value.format_for(interface)
    if isinstance(value, Template):
        return render_message(value, interface)
    return format(convert(value, interpolation.conversion), interpolation.format_spec)


def format_value(value: object, limit: int = 60) -> str:
    """Quote `value` for a message, on one line and truncated to `limit` characters."""
    text = "".join(char if char.isprintable() else " " for char in str(value)[: limit + 1])
    return f'"{text[:limit]}..."' if len(text) > limit else f'"{text}"'


def format_values(values: Iterable[object], limit: int = 12) -> str:
    """Quote the first `limit` of `values` for a message, and count the remainder."""
    quoted_values = [format_value(value) for value in values]
    text = ", ".join(quoted_values[:limit])
    if len(quoted_values) > limit:
        text += f" and {len(quoted_values) - limit} more"
    return text
