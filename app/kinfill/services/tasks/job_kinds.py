"""The kinds of job. Their code is imported lazily, as supervisors need none of its libraries."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from sqlalchemy.orm import Session

from kinfill.db.tables.jobs import Job
from kinfill.services.erasure.suspension import abandon_erasure, delete_results
from kinfill.services.jobs.kind import JobKind
from kinfill.services.tasks.drift_events import record_drift_failure


def _gather_chunks(session: Session, job: Job) -> None:
    from kinfill.services.storage.imputation_store import write_outcome

    write_outcome(session, job.payload["imputation"])


def _drop_chunks(session: Session, job: Job) -> None:
    delete_results(session, job.payload["imputation"])
    record_drift_failure(session, job)


def _load_lazily(name: str) -> Callable[..., Any]:
    return lambda *arguments: resolve_name(f"{__package__}.{name}")(*arguments)


_erase_people = _load_lazily("erasure_job:erase_people")

KINDS: dict[str, JobKind] = {
    "train": JobKind(_load_lazily("training_job:train_version")),
    "imputation": JobKind(
        _load_lazily("imputation_job:fill_dataset"), gather=_gather_chunks, abandon=_drop_chunks
    ),
    "imputation_chunk": JobKind(_load_lazily("imputation_job:fill_chunk")),
    "imputation_groups": JobKind(_load_lazily("imputation_job:fill_group_chunk")),
    "analysis": JobKind(_load_lazily("analysis_job:run_analysis")),
    "erasure": JobKind(lambda context: _erase_people(context, KINDS), abandon=abandon_erasure),
}
