"""The step of an imputation job that compares its whole input with the training data."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl
from sqlalchemy.orm import Session

from kinfill.engine.drift.checks import check_drift
from kinfill.engine.model.model import Model
from kinfill.services.jobs.kind import Commit, FanOut, JobContext
from kinfill.services.storage.drift_store import write_drift
from kinfill.services.tasks.drift_events import record_drift_event


def fill_after_check(
    context: JobContext, model: Model, frame: pl.DataFrame, fill: Callable[[], Commit | FanOut]
) -> Commit | FanOut:
    """`fill()`, with a commit that also stores the comparison. Raises `DriftError` before it."""
    job = context.job
    on_drift = job.payload.get("on_drift", "warn")  # a job that was stored without it never fails
    drift = check_drift(model.drift_reference, frame, on_drift, "`on_drift: warn`")
    result = fill()
    commit_fill = result.commit if isinstance(result, FanOut) else result

    def commit_result(session: Session) -> None:
        write_drift(session, job.payload["imputation"], drift)
        if any(column.status == "incompatible" for column in drift.values()):
            record_drift_event(session, job)
        if commit_fill:
            commit_fill(session)

    return replace(result, commit=commit_result) if isinstance(result, FanOut) else commit_result
