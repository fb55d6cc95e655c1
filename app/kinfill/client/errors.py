"""Client-side exceptions, and the conversion of error responses to exceptions."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from math import ceil

import httpx

from kinfill import errors
from kinfill.errors import Fault, KinfillError, RetryLaterError
from kinfill.formats.fhir import outcomes
from kinfill.schemas.base import Problem
from kinfill.schemas.jobs import Job

_BY_STATUS: dict[int, type[KinfillError]] = {
    401: errors.UnauthorizedError,
    403: errors.ForbiddenError,
    404: errors.NotFoundError,
    408: errors.UnavailableError,
    409: errors.ConflictError,
    413: errors.LimitExceededError,
    422: errors.InvalidInputError,
    429: errors.RateLimitedError,
    **dict.fromkeys((502, 503, 504, 507), errors.UnavailableError),
}


class JobFailedError(KinfillError):
    """A job that was waited for failed or was canceled."""

    code = "job_canceled"

    def __init__(self, job: Job):
        if job.error is None:
            super().__init__(f"The job {job.id} was canceled.")
        else:
            faults = [Fault(fault.pointer, fault.detail) for fault in job.error.errors]
            detail = f"The job {job.id} failed: {job.error.detail}"
            super().__init__(detail, code=job.error.code, faults=faults)
        self.job = job

    def __reduce__(self) -> tuple[type, tuple[Job]]:
        return type(self), (self.job,)


class WaitTimeoutError(KinfillError):
    """The wait timed out. The job was not canceled."""

    code = "wait_timeout"

    def __init__(self, job: Job):
        super().__init__(f"The job {job.id} is still {job.status}. It was not canceled.")
        self.job = job

    def __reduce__(self) -> tuple[type, tuple[Job]]:
        return type(self), (self.job,)


class ImputationWarning(UserWarning):
    """Gaps were left empty, or the service pointed something out about the records."""


def build_response_error(response: httpx.Response) -> KinfillError:
    status = response.status_code
    try:
        problem = _parse_problem(response)
    except ValueError, LookupError, TypeError:  # a proxy's page, or some other service
        detail = f"{response.url} answered {status}, and not as kinfill does."
        error = _BY_STATUS.get(status, KinfillError)(detail, code="unexpected_answer")
    else:
        kind = _BY_STATUS.get(status, KinfillError)
        if problem.code == errors.CorruptModelError.code:
            kind = errors.CorruptModelError
        error = kind(problem.detail, code=problem.code)
        error.faults = [Fault(fault.pointer, fault.detail) for fault in problem.errors]
        error.add_note(f"Request id: {problem.request_id}")
    if isinstance(error, RetryLaterError):
        error.retry_after = _parse_retry_after(response.headers.get("retry-after", ""))
    return error


def _parse_problem(response: httpx.Response) -> Problem:
    if response.headers.get("content-type") != outcomes.MEDIA_TYPE:
        return Problem.model_validate_json(response.content)
    details = response.json()["issue"][0]["details"]
    return Problem(
        title=response.reason_phrase,
        status=response.status_code,
        detail=details["text"],
        code=details["coding"][0]["code"],
        request_id=response.headers["x-request-id"],
    )


def _parse_retry_after(retry_after: str) -> int:
    """A proxy may send a date instead of a number, or nothing."""
    if retry_after.isdecimal():
        return int(retry_after)
    try:
        return max(
            0, ceil((parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds())
        )
    except TypeError, ValueError:
        return 0
