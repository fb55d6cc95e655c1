"""One attempt at an erasure: its lock, its fenced transactions and its report.

Other jobs store one result at their end. An erasure may rewrite more than memory holds, so it
commits step by step, and records what remains. A later attempt continues from that record.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel, TypeAdapter
from sqlalchemy import select
from sqlalchemy.orm import Session

from kinfill.db.blobs import Blob, read_blob, write_blob
from kinfill.db.tables.erasures import ErasureRow
from kinfill.db.tables.jobs import Job
from kinfill.errors import ConflictError
from kinfill.schemas.erasures import RewrittenResource, UncheckedResource
from kinfill.services.erasure.suspension import adopt_suspended_jobs
from kinfill.services.jobs.kind import JobContext
from kinfill.services.jobs.queue import JobQueue, lock_job
from kinfill.services.request.access import Principal
from kinfill.services.request.context import RequestContext

IDENTIFIERS_BLOB = "identifiers"
_IDENTIFIERS = TypeAdapter(list[str | int])
_LOCK_POLL_SECONDS = 0.5


class ErasureReport(BaseModel):
    value_count: int
    matched: set[int] = set()
    """Indices in the request's `values`."""
    is_searched: bool = False
    rewritten: dict[str, RewrittenResource] = {}
    unchecked: dict[str, UncheckedResource] = {}

    def add_rewritten(self, entry: RewrittenResource) -> None:
        if (earlier := self.rewritten.get(entry.id)) and earlier.rows:
            entry = entry.model_copy(update={"rows": earlier.rows + (entry.rows or 0)})
        self.rewritten[entry.id] = entry
        if entry.action == "deleted":
            self.unchecked.pop(entry.id, None)


def write_identifiers(session: Session, erasure_id: str, values: list[str | int]) -> None:
    write_blob(session, erasure_id, IDENTIFIERS_BLOB, _IDENTIFIERS.dump_json(values))


def read_identifiers(session: Session, erasure_id: str) -> list[str | int] | None:
    """None once they have been searched for."""
    if not session.scalar(select(Blob.name).filter_by(owner=erasure_id, name=IDENTIFIERS_BLOB)):
        return None
    return _IDENTIFIERS.validate_json(read_blob(session, erasure_id, IDENTIFIERS_BLOB))


class ErasureRun:
    def __init__(self, context: JobContext, queue: JobQueue) -> None:
        payload, project = context.job.payload, context.job.project_id
        principal = Principal(
            payload["key_id"], payload["key_name"], project, "admin", None, math.inf
        )
        self.id: str = payload["erasure"]
        self.project, self.database, self.job_context = project, context.database, context
        self.request = RequestContext(
            context.settings, context.database, queue, principal, payload["request_id"]
        )
        """Acts as the key that asked for the erasure."""

    def acquire_lock(self) -> None:
        """Wait until no other erasure of the project is at work. A lock ends with its claim."""
        holders = (
            select(ErasureRow.id)
            .join(Job)
            .where(
                ErasureRow.project_id == self.project,
                ErasureRow.id != self.id,
                Job.status == "running",
                Job.token == ErasureRow.lock_token,
            )
        )
        while True:
            with self.begin_step() as (session, _):
                if session.scalar(holders.limit(1)) is None:
                    erasure = session.get_one(ErasureRow, self.id)
                    erasure.lock_token = self.job_context.job.token
                    adopt_suspended_jobs(session, erasure)
                    return
            time.sleep(_LOCK_POLL_SECONDS)

    @contextmanager
    def begin_step(self) -> Iterator[tuple[Session, ErasureReport]]:
        """A write under the project's lock, fenced by the token. It also stores the report."""
        claimed = self.job_context.job
        with self.request.begin_project_write() as session:
            job = lock_job(session, claimed.id)
            if job is None or (job.status, job.token) != ("running", claimed.token):
                raise ConflictError("The erasure was canceled or taken over.", code="job_finished")
            erasure = session.get_one(ErasureRow, self.id)
            report = ErasureReport.model_validate(erasure.report)
            yield session, report
            erasure.report = report.model_dump(mode="json")

    def report_progress(self, start: float, stop: float, fraction: float) -> None:
        self.job_context.progress(start + (stop - start) * fraction)
