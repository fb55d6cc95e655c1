"""A job's state transitions. Each is one transaction, and checks the fencing token first.

A part's parent is always locked before the part, so that transactions cannot deadlock.
"""

from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from kinfill.db.base import DatabaseClock, get_utc_now, new_id
from kinfill.db.connection import Database
from kinfill.db.tables.jobs import Job
from kinfill.errors import KinfillError
from kinfill.services.jobs.kind import Commit, FanOut, JobKinds
from kinfill.services.jobs.notifications import record_job_end
from kinfill.services.jobs.queue import JobQueue, lock_job
from kinfill.services.jobs.scheduling import find_next_job, record_turn
from kinfill.settings import Settings

MAX_ATTEMPTS = 3


class Claim(NamedTuple):
    """The right to run a job, until its token is incremented."""

    job_id: str
    parent_id: str | None
    token: int


class JobStateMachine:
    def __init__(self, settings: Settings, kinds: JobKinds):
        self.settings = settings
        self.database = Database(settings)
        self.queue = JobQueue(settings, kinds)

    def claim_next_job(self) -> Claim | None:
        """Take the job whose turn it is. None means that no job is queued."""
        while job_id := find_next_job(self.database):
            if claim := self.claim_job(job_id):
                return claim
        return None

    def claim_job(self, job_id: str) -> Claim | None:
        """Take the job if it is still queued."""
        with self.database.begin_write() as session:
            job = lock_job(session, job_id)
            if job is None or job.status != "queued":
                return None
            job.status = "running"
            job.started_at = job.started_at or get_utc_now()
            job.attempts += 1
            job.token += 1
            job.lease_ends = DatabaseClock() + self.settings.lease_seconds
            record_turn(session, job)
            return Claim(job.id, job.parent_id, job.token)

    def renew_lease(self, claim: Claim, progress: float) -> bool:
        """Extend the lease. False means that the job is no longer this worker's."""
        with self.database.begin_write() as session:
            if job := _lock_claimed_job(session, claim):
                job.lease_ends = DatabaseClock() + self.settings.lease_seconds
                job.progress = max(job.progress, min(progress, 1.0))
                if job.parent_id:
                    _sum_progress(session, session.get_one(Job, job.parent_id))
            return job is not None

    def complete_job(self, claim: Claim, outcome: Commit | FanOut) -> bool:
        """Store the outcome together with the job's new state, unless the claim has lapsed."""
        with self.database.begin_write() as session:
            job = _lock_claimed_job(session, claim)
            if job is None:
                return False
            job.lease_ends = None
            if isinstance(outcome, FanOut):
                self._fan_out(session, job, outcome)
            else:
                outcome(session)
                _mark_succeeded(session, job)
                if job.parent_id:
                    self._gather_if_complete(session, session.get_one(Job, job.parent_id))
            return True

    def fail_job(self, claim: Claim, error: KinfillError) -> None:
        with self.database.begin_write() as session:
            if job := _lock_claimed_job(session, claim):
                self._fail_root_job(session, job, error)

    def release_claim(self, claim: Claim) -> None:
        """Requeue a job without counting the attempt, as on shutdown."""
        with self.database.begin_write() as session:
            if job := _lock_claimed_job(session, claim):
                job.attempts -= 1
                self._requeue_job(session, job)

    def retry_job(self, claim: Claim) -> None:
        """Requeue a job whose process died, or fail it after `MAX_ATTEMPTS`."""
        with self.database.begin_write() as session:
            if job := _lock_claimed_job(session, claim):
                self._retry_or_fail(session, job)

    def retry_expired(self) -> list[Claim]:
        """Retry every job whose lease has expired."""
        expired = select(Job.id, Job.parent_id, Job.token).where(
            Job.status == "running", Job.lease_ends < DatabaseClock()
        )
        with self.database.begin_read() as session:
            expired_claims = [Claim(*row) for row in session.execute(expired)]
        lost = []
        for claim in expired_claims:
            with self.database.begin_write() as session:
                job = _lock_claimed_job(session, claim)
                if job and session.execute(expired.where(Job.id == job.id)).first():
                    self._retry_or_fail(session, job)
                    lost.append(claim)
        return lost

    def close(self) -> None:
        self.queue.close()
        self.database.close()

    def _fan_out(self, session: Session, job: Job, fan_out: FanOut) -> None:
        if fan_out.commit:
            fan_out.commit(session)
        shared = {"project_id": job.project_id, "kind": fan_out.kind, "parent_id": job.id}
        parts = [Job(id=new_id("job"), payload=payload, **shared) for payload in fan_out.payloads]
        session.add_all(parts)
        self.queue.publish_after_commit(session, [part.id for part in parts])
        self._gather_if_complete(session, job)

    def _gather_if_complete(self, session: Session, parent: Job) -> None:
        pending = select(Job.id).where(Job.parent_id == parent.id, Job.status != "succeeded")
        if session.scalar(pending.limit(1)):
            _sum_progress(session, parent)
            return
        if gather := self.queue.kinds[parent.kind].gather:
            gather(session, parent)
        _mark_succeeded(session, parent)

    def _retry_or_fail(self, session: Session, job: Job) -> None:
        if job.attempts < MAX_ATTEMPTS:
            self._requeue_job(session, job)
            return
        reason = (
            f"The process running this job died {MAX_ATTEMPTS} times."
            " The usual cause is a machine or container with too little memory."
        )
        self._fail_root_job(session, job, KinfillError(reason, code="worker_lost"))

    def _requeue_job(self, session: Session, job: Job) -> None:
        job.status, job.progress, job.lease_ends = "queued", 0.0, None
        self.queue.publish_after_commit(session, [job.id])

    def _fail_root_job(self, session: Session, job: Job, error: KinfillError) -> None:
        root_job = session.get_one(Job, job.parent_id) if job.parent_id else job
        self.queue.abandon_job(session, root_job, "failed", error)


def _lock_claimed_job(session: Session, claim: Claim) -> Job | None:
    """Lock and return the job, or None if `claim` is no longer valid."""
    if claim.parent_id:
        lock_job(session, claim.parent_id)
    job = lock_job(session, claim.job_id)
    if job and job.status == "running" and job.token == claim.token and job.lease_ends is not None:
        return job
    return None


def _mark_succeeded(session: Session, job: Job) -> None:
    job.status, job.progress, job.finished_at = "succeeded", 1.0, get_utc_now()
    record_job_end(session, job)


def _sum_progress(session: Session, parent: Job) -> None:
    mean = select(func.avg(Job.progress)).where(Job.parent_id == parent.id)
    parent.progress = max(parent.progress, session.execute(mean).scalar_one())
