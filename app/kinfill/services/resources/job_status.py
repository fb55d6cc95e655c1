"""Describe and cancel a project's jobs. The parts of a split job are not listed."""

from sqlalchemy import and_

from kinfill.db.tables.jobs import Job as JobRow
from kinfill.errors import ConflictError
from kinfill.schemas.base import Page
from kinfill.schemas.jobs import Job, JobStatus
from kinfill.services.request.context import RequestContext
from kinfill.services.request.paging import Paging, fetch_page


def describe_job(row: JobRow) -> Job:
    return Job.model_validate(row, from_attributes=True)


def require_success(row: JobRow) -> None:
    if row.status != "succeeded":
        raise ConflictError(
            f"There is no result: the status of the job `{row.id}` is {row.status}.",
            code="job_not_succeeded",
        )


def get_job(context: RequestContext, job_id: str) -> Job:
    with context.database.begin_read() as session:
        return describe_job(context.find_row(session, JobRow, job_id, "job"))


def list_jobs(context: RequestContext, status: JobStatus | None, paging: Paging) -> Page[Job]:
    filters = and_(JobRow.project_id == context.project, JobRow.parent_id.is_(None))
    if status:
        filters &= JobRow.status == status
    with context.database.begin_read() as session:
        return fetch_page(session, JobRow, filters, paging, describe_job)


def cancel_job(context: RequestContext, job_id: str) -> Job:
    with context.begin_project_write() as session:
        row = context.find_row(session, JobRow, job_id, "job")
        if row.kind == "erasure":
            context.principal.require_scope("admin")
        context.queue.cancel_job(session, job_id)
        if row.status != "canceled":
            raise ConflictError(f"The job has already {row.status}.", code="job_finished")
        context.record_audit_event(session, "job.cancel", job_id)
        return describe_job(row)
