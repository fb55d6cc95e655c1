"""Convert exceptions to HTTP responses."""

import errno
import logging
from collections.abc import Callable, Iterable, Mapping
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, Response

from kinfill.db.blobs import CorruptBlobError, MissingBlobError
from kinfill.db.connection import DatabaseUnavailableError, StorageFullError
from kinfill.errors import (
    ConflictError,
    CorruptModelError,
    Fault,
    ForbiddenError,
    InvalidInputError,
    KinfillError,
    LimitExceededError,
    NotFoundError,
    RateLimitedError,
    RetryLaterError,
    UnauthorizedError,
    UnavailableError,
    build_json_pointer,
)
from kinfill.formats.fhir import outcomes
from kinfill.schemas.base import Problem, ProblemFault
from kinfill.schemas.impute import MAX_SUBJECT_ROWS, build_record_limit_error
from kinfill.services.jobs.queue import QueueFullError

MEDIA_TYPE = "application/problem+json"
FHIR_PREFIX = "/fhir/"
"""Under it, an error is an OperationOutcome."""
_ISSUE_TYPES = {
    401: "login",
    403: "forbidden",
    404: "not-found",
    405: "not-supported",
    408: "timeout",
    409: "conflict",
    413: "too-long",
    429: "throttled",
    500: "exception",
}
_MAX_FAULTS = 100
_RETRY_SECONDS = 2
_STATUS: dict[type, int] = {
    UnauthorizedError: 401,
    ForbiddenError: 403,
    NotFoundError: 404,
    MissingBlobError: 404,
    ConflictError: 409,
    CorruptBlobError: 409,
    LimitExceededError: 413,
    InvalidInputError: 422,
    CorruptModelError: 422,
    RateLimitedError: 429,
    QueueFullError: 429,
    UnavailableError: 503,
    DatabaseUnavailableError: 503,
    StorageFullError: 507,
}

log = logging.getLogger(__name__)


def build_problem_response(
    error: Exception, request_id: str, path: str = ""
) -> tuple[Response, str]:
    """Return the response for `error`, and its code. Only a `KinfillError`'s own text is shown."""
    headers: dict[str, str] = {}
    if isinstance(error, HTTPException):
        status, headers = error.status_code, dict(error.headers or {})
        known = KinfillError(f"{HTTPStatus(status).phrase}.", code=HTTPStatus(status).name.lower())
    elif isinstance(error, ClientDisconnect):
        status, known = 400, KinfillError("The request was cut off.", code="cut_off")
    else:
        known = _to_kinfill_error(error)
        status = next((_STATUS[kind] for kind in type(known).__mro__ if kind in _STATUS), 500)
    if status == 500:
        log.error("A request failed.", exc_info=error, extra={"request_id": request_id})
    elif status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    elif status in (429, 503, 507):
        wait = known.retry_after if isinstance(known, RetryLaterError) else _RETRY_SECONDS
        headers["Retry-After"] = str(wait)
    if path.startswith(FHIR_PREFIX):
        issue_type = _ISSUE_TYPES.get(status, "invalid" if status < 500 else "transient")
        outcome = outcomes.build_outcome("error", issue_type, [known.detail], known.code)
        return JSONResponse(outcome, status, headers, outcomes.MEDIA_TYPE), known.code
    problem = Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        detail=known.detail,
        code=known.code,
        errors=[ProblemFault(**fault._asdict()) for fault in known.faults[:_MAX_FAULTS]],
        request_id=request_id,
    )
    return Response(problem.model_dump_json(), status, headers, MEDIA_TYPE), known.code


def build_validation_error(
    errors: Iterable[Mapping[str, Any]], body: Any, load_value: Callable[[Any], Any] | None = None
) -> InvalidInputError:
    """Pydantic's errors without their input. Each `loc` starts with `body`, `query` or the like.

    `load_value` resolves the placeholders in a lazily parsed `body`.
    """
    faults: dict[str, str] = {}
    for error in errors:
        section, *path = error["loc"]
        if path == ["records"] and error["type"] == "too_long":
            return build_record_limit_error()
        if path == ["history"] and error["type"] == "too_long":
            detail = f"`history` holds at most {MAX_SUBJECT_ROWS:,} rows. Send the nearest in time."
            return InvalidInputError.at(["history"], detail, code="too_many_records")
        location = (
            _locate_in_body(path, body, error["type"], load_value)
            if section == "body"
            else [section, *path[:1]]
        )
        faults.setdefault(build_json_pointer(*location), error["msg"].removeprefix("Value error, "))
        if len(faults) == _MAX_FAULTS:
            break
    first, detail = next(iter(faults.items()))
    return InvalidInputError(
        f"{first or 'The body'}: {detail}.",
        code="invalid_request",
        faults=[Fault(*fault) for fault in faults.items()],
    )


def _locate_in_body(
    path: list[Any], value: Any, kind: str, load_value: Callable[[Any], Any] | None
) -> list[Any]:
    """The part of a location that is in the body: pydantic adds the members of unions."""
    for depth, step in enumerate(path):
        value = load_value(value) if load_value else value
        if (isinstance(value, dict) and step in value) or (
            isinstance(value, list) and isinstance(step, int)
        ):
            value = value[step]
        else:
            return path[: depth + (kind == "missing")]
    return path


def _to_kinfill_error(error: Exception) -> KinfillError:
    if isinstance(error, KinfillError):
        return error
    if isinstance(error, RequestValidationError):
        return build_validation_error(error.errors(), error.body)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return StorageFullError("The disk for temporary files is full. Nothing was stored.")
    return KinfillError(
        "The service failed. Its log has the cause under this request's id.", code="internal_error"
    )
