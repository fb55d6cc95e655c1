"""`client.jobs`."""

import math
import time
from collections.abc import Callable, Sequence

from kinfill.client.connection import Connection, build_path, parse_response
from kinfill.client.errors import JobFailedError, WaitTimeoutError
from kinfill.schemas.base import Page
from kinfill.schemas.jobs import Job, JobStatus

_WAIT_SECONDS = 25  # below the 30 or 60 seconds after which proxies close an idle request
_PROGRESS_SECONDS = 1.0


class Jobs:
    def __init__(self, connection: Connection):
        self._connection = connection

    def list(self, *, status: JobStatus | None = None, limit: int | None = None) -> Sequence[Job]:
        return self._connection.fetch_pages(Page[Job], "/jobs", limit, status=status)

    def get(self, id: str, *, wait: float = 0) -> Job:
        """The job when it has ended, or as it is after `wait` seconds (at most 60)."""
        query = {"wait": round(wait, 3) or None}
        return parse_response(Job, self._connection.send("GET", build_path("jobs", id), query))

    def cancel(self, id: str) -> Job:
        return parse_response(Job, self._connection.send("POST", build_path("jobs", id, "cancel")))

    def wait(
        self,
        id: str,
        *,
        timeout: float | None = None,
        on_progress: Callable[[Job], object] | None = None,
    ) -> Job:
        """The job once it has succeeded. Raises `JobFailedError` or `WaitTimeoutError`.

        `on_progress` is called at the start, about once a second, and at the end.
        """
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        interval = _PROGRESS_SECONDS if on_progress else _WAIT_SECONDS
        interval = min(interval, (self._connection.timeout or math.inf) / 2)
        seconds = 0 if on_progress else interval
        while True:
            job = self.get(id, wait=max(0, min(seconds, deadline - time.monotonic())))
            if on_progress:
                on_progress(job)
            if job.status == "succeeded":
                return job
            if job.status in ("failed", "canceled"):
                raise JobFailedError(job)
            if time.monotonic() >= deadline:
                raise WaitTimeoutError(job)
            seconds = interval
