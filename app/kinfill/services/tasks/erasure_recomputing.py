"""An erasure's third stage: run the suspended imputations and analyses on the rewritten data.

A job that had succeeded runs in this process, so that the erasure ends with every result in place.
It cannot be queued and waited for, as this may be the only worker.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from kinfill.db.base import get_utc_now
from kinfill.db.connection import DatabaseUnavailableError
from kinfill.db.tables.erasures import SuspendedJobRow
from kinfill.db.tables.jobs import Job
from kinfill.errors import KinfillError
from kinfill.schemas.erasures import Action, ResourceKind, RewrittenResource
from kinfill.services.erasure.erasure_run import ErasureRun
from kinfill.services.erasure.suspension import delete_results, restart_job
from kinfill.services.jobs.kind import Commit, FanOut
from kinfill.services.jobs.notifications import record_job_end
from kinfill.services.jobs.queue import lock_job


class _JobEndedError(Exception):
    """The suspended job was canceled, or what it belongs to was deleted."""


def resume_suspended_jobs(run: ErasureRun, progress: Callable[[float], None]) -> None:
    with run.database.begin_read() as session:
        rows = session.scalars(select(SuspendedJobRow).filter_by(erasure_id=run.id)).all()
    # An analysis reads its imputation.
    for index, row in enumerate(sorted(rows, key=lambda row: row.job.kind == "analysis")):
        progress(index / len(rows))
        error = None
        try:
            if row.had_succeeded:
                # An earlier attempt may have stored some of its chunks.
                _commit_step(run, row.job, partial(delete_results, owner=_get_target(row.job)[1]))
                _compute_job(run, row.job, row.job, {})
        except DatabaseUnavailableError:
            raise
        except KinfillError as job_error:
            error = job_error
        except Exception:
            if _is_suspended(run, row.job):
                raise
        _end_suspension(run, row, error)


def _compute_job(run: ErasureRun, root: Job, job: Job, cache: dict[str, Any]) -> None:
    """`job` is `root` or one of its parts, which run one after another and have no rows."""
    kind = run.request.queue.kinds[job.kind]
    context = replace(
        run.job_context, job=job, cache=cache, progress=lambda _: run.job_context.progress(0)
    )
    outcome = kind.compute(context)
    if not isinstance(outcome, FanOut):
        _commit_step(run, root, outcome)
        return
    if outcome.commit:
        _commit_step(run, root, outcome.commit)
    for payload in outcome.payloads:
        part = Job(id=job.id, project_id=job.project_id, kind=outcome.kind, payload=payload)
        _compute_job(run, root, part, cache)
    if gather := kind.gather:
        _commit_step(run, root, lambda session: gather(session, job))


def _commit_step(run: ErasureRun, job: Job, commit: Commit) -> None:
    with run.begin_step() as (session, _):
        if _lock_suspended_job(session, job.id) is None:
            raise _JobEndedError
        commit(session)


def _end_suspension(run: ErasureRun, row: SuspendedJobRow, error: KinfillError | None) -> None:
    with run.begin_step() as (session, report):
        session.delete(session.get_one(SuspendedJobRow, row.job_id))
        if (job := _lock_suspended_job(session, row.job_id)) is None:
            return
        action: Action = "recomputed"
        if error:
            action = "deleted"
            run.request.queue.abandon_job(session, job, "failed", error)
        elif row.had_succeeded:
            job.status, job.progress, job.finished_at = "succeeded", 1.0, get_utc_now()
            record_job_end(session, job)
        else:
            action = "restarted"
            restart_job(run.request.queue, session, job)
        kind, id = _get_target(job)
        detail = f"Its job failed on the rewritten data. {error.detail}" if error else None
        report.add_rewritten(RewrittenResource(kind=kind, id=id, action=action, detail=detail))


def _is_suspended(run: ErasureRun, job: Job) -> bool:
    with run.database.begin_read() as session:
        return session.get_one(Job, job.id).status == "running"


def _lock_suspended_job(session: Session, job_id: str) -> Job | None:
    job = lock_job(session, job_id)
    return job if job and job.status == "running" else None


def _get_target(job: Job) -> tuple[ResourceKind, str]:
    kind: ResourceKind = "analysis" if job.kind == "analysis" else "imputation"
    return kind, job.payload[kind]
