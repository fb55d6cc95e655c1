"""The webhook event `drift.detected`. Supervisors import this, so it must not load the engine."""

from sqlalchemy.orm import Session

from kinfill.db.tables.imputations import ImputationRow
from kinfill.db.tables.jobs import Job
from kinfill.drift_results import DriftError
from kinfill.services.events.outbox import record_event


def record_drift_event(session: Session, job: Job) -> None:
    imputation = session.get_one(ImputationRow, job.payload["imputation"])
    ids = {
        "job": job.id,
        "imputation": imputation.id,
        "model": imputation.version.label,
        "dataset": imputation.dataset_id,
    }
    record_event(session, job.project_id, "drift.detected", ids)


def record_drift_failure(session: Session, job: Job) -> None:
    """For an imputation job that has been abandoned, whatever the cause."""
    if job.error and job.error["code"] == DriftError.code:
        record_drift_event(session, job)
