"""The event that announces the end of a job."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from kinfill.db.tables.jobs import Job
from kinfill.db.tables.models import VersionRow
from kinfill.schemas.jobs import JobStatus
from kinfill.schemas.webhooks import EventType
from kinfill.services.events.outbox import record_event

_EVENT_TYPES: dict[JobStatus, EventType] = {
    "succeeded": "job.succeeded",
    "failed": "job.failed",
    "canceled": "job.canceled",
}
# The only members of a job's payload that a message may carry.
_RESOURCE_KEYS = ("imputation", "analysis", "erasure")


def record_job_end(session: Session, job: Job) -> None:
    """Add the event for `job.status` to the outbox. A part of a split job has no event."""
    if job.parent_id:
        return
    data = {
        "job": job.id,
        "kind": job.kind,
        "status": job.status,
        "error_code": job.error["code"] if job.error else None,
    }
    data |= {key: job.payload[key] for key in _RESOURCE_KEYS if key in job.payload}
    if version := session.scalar(select(VersionRow).filter_by(job_id=job.id).limit(1)):
        data["model"] = version.label
    record_event(session, job.project_id, _EVENT_TYPES[job.status], data)
