"""Accept and describe erasures."""

from sqlalchemy.orm import Session

from kinfill.db.base import new_id
from kinfill.db.purges import PendingPurge
from kinfill.db.tables.erasures import ErasureRow
from kinfill.errors import InvalidInputError
from kinfill.schemas.base import Page
from kinfill.schemas.erasures import Erasure, ErasureRequest
from kinfill.services.erasure.erasure_run import ErasureReport, read_identifiers, write_identifiers
from kinfill.services.erasure.suspension import restart_job
from kinfill.services.jobs.queue import lock_job
from kinfill.services.request.context import RequestContext
from kinfill.services.request.paging import Paging, fetch_page
from kinfill.services.resources.job_status import describe_job


def submit_erasure(context: RequestContext, request: ErasureRequest) -> Erasure:
    erasure_id = new_id("era")

    def insert_row(session: Session) -> str:
        payload = {
            "erasure": erasure_id,
            "key_id": context.principal.key_id,
            "key_name": context.principal.key_name,
            "request_id": context.request_id,
        }
        row = ErasureRow(
            id=erasure_id,
            project_id=context.project,
            job=context.queue.enqueue_job(session, context.project, "erasure", payload),
            column_name=request.column,
            report=ErasureReport(value_count=len(request.values)).model_dump(mode="json"),
        )
        session.add(row)
        write_identifiers(session, erasure_id, request.values)
        context.record_audit_event(session, "erasure.create", erasure_id)
        return erasure_id

    # Without the values: identifiers are few enough to be recovered from a stored hash.
    stored_id = context.create_once(f"erase {len(request.values)} {request.column}", insert_row)
    if stored_id != erasure_id:
        _repeat_erasure(context, stored_id, request)
    return get_erasure(context, stored_id)


def get_erasure(context: RequestContext, erasure_id: str) -> Erasure:
    with context.database.begin_read() as session:
        return _describe_erasure(
            session, context.find_row(session, ErasureRow, erasure_id, "erasure")
        )


def list_erasures(context: RequestContext, paging: Paging) -> Page[Erasure]:
    project_filter = ErasureRow.project_id == context.project
    with context.database.begin_read() as session:
        return fetch_page(
            session, ErasureRow, project_filter, paging, lambda row: _describe_erasure(session, row)
        )


def _repeat_erasure(context: RequestContext, erasure_id: str, request: ErasureRequest) -> None:
    """For a reused `Idempotency-Key`. If the first values are gone, the job runs with these."""
    with context.begin_project_write() as session:
        job = lock_job(session, context.find_row(session, ErasureRow, erasure_id, "erasure").job_id)
        assert job is not None
        stored = read_identifiers(session, erasure_id)
        if stored is None:
            write_identifiers(session, erasure_id, request.values)
            restart_job(context.queue, session, job)
            context.record_audit_event(session, "erasure.create", erasure_id)
        elif stored != request.values:
            raise InvalidInputError(
                "This Idempotency-Key was already used for a different request.",
                code="idempotency_key_reused",
            )


def _describe_erasure(session: Session, row: ErasureRow) -> Erasure:
    report = ErasureReport.model_validate(row.report)
    unmatched = [index for index in range(report.value_count) if index not in report.matched]
    return Erasure(
        id=row.id,
        job=describe_job(row.job),
        column=row.column_name,
        rewritten=list(report.rewritten.values()),
        unchecked=list(report.unchecked.values()),
        unmatched=unmatched if report.is_searched else None,
        wiped=row.job.status == "succeeded" and session.get(PendingPurge, row.purge_id) is None,
        created_at=row.created_at,
    )
