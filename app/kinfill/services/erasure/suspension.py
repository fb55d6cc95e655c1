"""Takes back the jobs whose input an erasure rewrites. Supervisors import this module.

A suspended job is `running` without a lease, so no worker claims it and the sweeper leaves it.
Its token is incremented, so a worker that is still computing it cannot store its result.
"""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, delete, select
from sqlalchemy.orm import Session

from kinfill.db.base import get_utc_now
from kinfill.db.blobs import Blob, delete_blobs
from kinfill.db.tables.erasures import ErasureRow, SuspendedJobRow
from kinfill.db.tables.imputations import AnalysisRow, ImputationRow
from kinfill.db.tables.jobs import UNFINISHED, Job
from kinfill.services.jobs.notifications import record_job_end
from kinfill.services.jobs.queue import JobQueue, lock_job

_REQUEST_BLOB = "compatible-with"
_INTERRUPTED = {
    "code": "erasure_interrupted",
    "detail": "An erasure deleted this result and ended early. Repeat the erasure to recompute it.",
    "errors": [],
}


def suspend_outputs(session: Session, erasure_id: str, where: ColumnElement[bool]) -> None:
    """Delete the results of the imputations that match `where`, and of their analyses."""
    imputations = session.scalars(select(ImputationRow).where(where)).all()
    analyses = select(AnalysisRow).join(ImputationRow).where(where)
    rows: Sequence[ImputationRow | AnalysisRow] = [*imputations, *session.scalars(analyses)]
    for row in rows:
        job = lock_job(session, row.job_id)
        if job is None or job.status not in (*UNFINISHED, "succeeded"):
            continue
        if session.get(SuspendedJobRow, job.id) is None:
            had_succeeded = job.status == "succeeded"
            if had_succeeded and "on_drift" in job.payload:  # its input has been accepted once
                job.payload = job.payload | {"on_drift": "warn"}
            session.add(
                SuspendedJobRow(job_id=job.id, erasure_id=erasure_id, had_succeeded=had_succeeded)
            )
        _revoke_claims(session, job)
        delete_results(session, row.id)


def delete_results(session: Session, owner: str) -> None:
    """Every blob of an imputation or an analysis, except what its request gave."""
    names = select(Blob.name).where(Blob.owner == owner, Blob.name != _REQUEST_BLOB)
    for name in session.scalars(names).all():
        delete_blobs(session, owner, name)


def restart_job(queue: JobQueue, session: Session, job: Job) -> None:
    """Queue a locked job again, whatever its status."""
    _revoke_claims(session, job)
    job.status, job.attempts = "queued", 0
    queue.publish_after_commit(session, [job.id])


def adopt_suspended_jobs(session: Session, erasure: ErasureRow) -> None:
    """Take over what the project's other erasures left unfinished."""
    suspended = select(SuspendedJobRow).join(Job).where(Job.project_id == erasure.project_id)
    for row in session.scalars(suspended).all():
        row.erasure_id = erasure.id
        if row.job.error == _INTERRUPTED:
            _revoke_claims(session, row.job)


def abandon_erasure(session: Session, job: Job) -> None:
    """Delete the identifiers, and fail the suspended jobs, which would otherwise never end."""
    erasure_id = job.payload["erasure"]
    delete_blobs(session, erasure_id)
    for job_id in session.scalars(
        select(SuspendedJobRow.job_id).filter_by(erasure_id=erasure_id)
    ).all():
        suspended = lock_job(session, job_id)
        if suspended and suspended.status == "running":
            suspended.status, suspended.error = "failed", _INTERRUPTED
            suspended.finished_at = get_utc_now()
            record_job_end(session, suspended)


def _revoke_claims(session: Session, job: Job) -> None:
    session.execute(delete(Job).where(Job.parent_id == job.id))
    job.status, job.progress, job.token = "running", 0.0, job.token + 1
    job.lease_ends = job.finished_at = job.error = None
