"""Enqueue, cancel and abandon jobs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from kinfill.db.base import get_utc_now, new_id
from kinfill.db.connection import register_after_commit
from kinfill.db.tables.jobs import UNFINISHED, Job
from kinfill.errors import KinfillError
from kinfill.schemas.jobs import JobStatus
from kinfill.services.jobs.broker import Broker
from kinfill.services.jobs.kind import JobKinds
from kinfill.services.jobs.notifications import record_job_end
from kinfill.settings import Settings


class QueueFullError(KinfillError):
    code = "queue_full"


class Backlog(NamedTuple):
    queued: int
    running: int
    oldest_seconds: float  # how long the oldest queued job has existed


class JobQueue:
    """Every method works inside the caller's transaction."""

    def __init__(self, settings: Settings, kinds: JobKinds):
        self.kinds = kinds
        url = settings.broker_url
        self.broker = Broker(url.get_secret_value()) if url else None
        self._max_queued = settings.max_queued_jobs

    def enqueue_job(
        self, session: Session, project_id: str, kind: str, payload: dict[str, Any]
    ) -> Job:
        """Add a job. Its id is published once the transaction has committed."""
        waiting = select(func.count()).where(Job.status == "queued", Job.parent_id.is_(None))
        if session.execute(waiting).scalar_one() >= self._max_queued:
            raise QueueFullError(f"{self._max_queued} jobs are waiting already. Try again later.")
        job = Job(id=new_id("job"), project_id=project_id, kind=kind, payload=payload)
        session.add(job)
        session.flush()
        self.publish_after_commit(session, [job.id])
        return job

    def cancel_job(self, session: Session, job_id: str) -> Job | None:
        """Cancel a job unless it has ended, and return it. Its worker stops within a heartbeat."""
        job = lock_job(session, job_id)
        if job is not None and job.status in UNFINISHED:
            self.abandon_job(session, job, "canceled")
        return job

    def abandon_job(
        self, session: Session, job: Job, status: JobStatus, error: KinfillError | None = None
    ) -> None:
        """End a locked job and its parts without a result."""
        ending = {"status": status, "finished_at": get_utc_now(), "lease_ends": None}
        parts = update(Job).where(Job.parent_id == job.id, Job.status.in_(UNFINISHED))
        session.execute(parts.values(ending))
        session.execute(update(Job).where(Job.id == job.id).values(ending))
        if error is not None:
            faults = [fault._asdict() for fault in error.faults]
            job.error = {"code": error.code, "detail": error.detail, "errors": faults}
        record_job_end(session, job)
        kind = self.kinds.get(job.kind)
        if kind and kind.abandon:
            kind.abandon(session, job)

    def publish_after_commit(self, session: Session, job_ids: Sequence[str]) -> None:
        if broker := self.broker:
            register_after_commit(session, lambda: broker.publish_jobs(job_ids))

    def close(self) -> None:
        if self.broker:
            self.broker.close()


def lock_job(session: Session, job_id: str) -> Job | None:
    """Reload the job's row, and lock it until the transaction ends."""
    return session.get(Job, job_id, with_for_update={"key_share": True}, populate_existing=True)


def measure_backlog(session: Session) -> Backlog:
    """The work of all projects, counting each part of a job that was split."""
    queued, oldest = session.execute(
        select(func.count(), func.min(Job.created_at)).where(Job.status == "queued")
    ).one()
    running = session.execute(
        select(func.count()).where(Job.status == "running", Job.lease_ends.is_not(None))
    ).scalar_one()
    return Backlog(queued, running, (get_utc_now() - oldest).total_seconds() if oldest else 0.0)
