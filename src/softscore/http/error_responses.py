"""Converts errors to HTTP responses, and logs them without any personal data."""

import logging
import time
import traceback
from collections.abc import Callable
from functools import lru_cache

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from softscore.database.errors import ConflictError, ErasedError, NotFoundError, UnavailableError

ERROR_STATUS_CODES: dict[type, int] = {
    NotFoundError: 404,
    ConflictError: 409,
    ErasedError: 410,
    UnavailableError: 503,
}

_HEADERS_BY_STATUS_CODE = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
SINGLE_LINE_PATTERN = r"^[^\x00-\x1f]+$"
"""Matches a string that has no line break or other control character."""
_WARNING_INTERVAL_SECONDS = 10

_logger = logging.getLogger(__name__)


class ErrorResponse(BaseModel, title="Failure"):
    """The body of every error response."""

    error: str
    field: str | None


OPENAPI_ERROR_RESPONSE = {
    "model": ErrorResponse,
    "description": "The error message, and the request field that caused it.",
}


def make_error_response(status_code: int, message: str, field: str | None = None) -> JSONResponse:
    """Return an `ErrorResponse`. `field` is the dotted path of the invalid part of the request."""
    headers = _HEADERS_BY_STATUS_CODE.get(status_code)
    return JSONResponse({"error": message, "field": field}, status_code, headers)


def convert_http_exception(error: HTTPException) -> JSONResponse:
    """Convert the router's error for an unknown path or method to an `ErrorResponse`."""
    response = make_error_response(error.status_code, f"{error.detail}. See /openapi.json.")
    response.headers.update(error.headers or {})
    return response


def get_first_validation_error(error: RequestValidationError) -> tuple[list[str], str]:
    """Return the path of the first invalid field within the request, and its error message."""
    first_error = error.errors()[0]
    field_path = [str(segment) for segment in first_error["loc"][1:]]
    if first_error.get("ctx", {}).get("pattern") == SINGLE_LINE_PATTERN:
        return field_path, "it must not contain a line break or other control character"
    return field_path, first_error["msg"].removeprefix("Value error, ")


def log_unavailable_error(error: UnavailableError) -> None:
    """Log `error` as a warning, at most once in each period of ten seconds."""
    _log_warning_once(str(error), time.monotonic() // _WARNING_INTERVAL_SECONDS)


def log_unexpected_error(error: BaseException) -> None:
    """Log the type and traceback of `error`, but not its message, which can quote personal data."""
    formatted_traceback = "".join(traceback.format_tb(error.__traceback__))
    _logger.error("Unexpected %s at:\n%s", type(error).__name__, formatted_traceback)


def run_task_and_log_errors(task: Callable[[], object]) -> bool:
    """Run a background `task`, log any exception instead of raising it, and return its success."""
    try:
        task()
    except UnavailableError as error:
        _logger.warning("%s", error)
        return False
    except Exception as error:
        log_unexpected_error(error)
        return False
    return True


@lru_cache(maxsize=8)
def _log_warning_once(message: str, period_number: float) -> None:
    """The cache suppresses a repeated `message` until `period_number` changes."""
    _logger.warning("%s", message)
