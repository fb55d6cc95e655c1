"""Accept, describe and download whole-table imputations."""

from functools import partial
from pathlib import Path

from sqlalchemy.orm import Session

from kinfill.cells import normalise_text
from kinfill.db.base import new_id
from kinfill.db.tables.datasets import DatasetRow
from kinfill.db.tables.imputations import ImputationRow
from kinfill.db.tables.jobs import Job
from kinfill.errors import InvalidInputError, UnavailableError
from kinfill.formats.options import OutputFormat
from kinfill.schemas.base import Page
from kinfill.schemas.imputations import Imputation, ImputationRequest, ImputationSummary
from kinfill.services.request.context import RequestContext
from kinfill.services.request.paging import Paging, fetch_page
from kinfill.services.request.seeds import new_seed
from kinfill.services.resources.analyses import check_compatible_with
from kinfill.services.resources.draw_warnings import add_draw_warning
from kinfill.services.resources.job_status import describe_job, require_success
from kinfill.services.storage.dataset_store import read_profile
from kinfill.services.storage.drift_store import attach_drift, read_drift
from kinfill.services.storage.imputation_store import (
    read_analysis_spec,
    read_outcome,
    write_analysis_spec,
    write_file,
)
from kinfill.services.storage.model_store import read_fields
from kinfill.services.storage.versions import get_ready_version
from kinfill.services.system.file_process_pool import FileProcessPool

# Smaller files are written in a thread. A workbook is written cell by cell, under the GIL.
_LARGE_CELLS = 1_000_000
_LARGE_WORKBOOK_CELLS = 20_000


def submit_imputation(context: RequestContext, request: ImputationRequest) -> Imputation:
    def insert_row(session: Session) -> str:
        version = get_ready_version(session, context.project, request.model)
        dataset = context.find_row(session, DatasetRow, request.dataset, "dataset")
        known = {normalise_text(field.name) for field in read_fields(session, version.id)}
        profile = read_profile(session, dataset.id)
        names = [c.name for c in profile.columns] + [v.name for v in profile.dialect.variables]
        if known.isdisjoint(map(normalise_text, names)):
            detail = f"The dataset has none of the columns of `{version.label}`."
            raise InvalidInputError.at(["dataset"], detail)
        check_compatible_with(session, request, version, dataset)
        row_id = new_id("imp")
        payload = {"imputation": row_id, "compatible": request.compatible_with is not None}
        payload["on_drift"] = request.on_drift
        row = ImputationRow(
            id=row_id,
            project_id=context.project,
            version=version,
            dataset_id=dataset.id,
            job=context.queue.enqueue_job(session, context.project, "imputation", payload),
            mode=request.mode,
            draws=request.draws,
            seed=new_seed() if request.seed is None else request.seed,
        )
        session.add(row)
        if request.compatible_with:
            write_analysis_spec(session, row_id, request.compatible_with)
        context.record_audit_event(session, "imputation.create", row_id, version.label, row.seed)
        return row_id

    return get_imputation(
        context, context.create_once(f"fill {request.model_dump_json()}", insert_row)
    )


def get_imputation(context: RequestContext, imputation_id: str) -> Imputation:
    with context.database.begin_read() as session:
        row = context.find_row(session, ImputationRow, imputation_id, "imputation")
        outcome = None
        if row.job.status == "succeeded":
            outcome = attach_drift(read_outcome(session, row.id), read_drift(session, row.id))
            outcome = add_draw_warning(outcome, row)
        spec = read_analysis_spec(session, row.id) if row.job.payload.get("compatible") else None
        return Imputation(**dict(_summarise_imputation(row)), compatible_with=spec, outcome=outcome)


def list_imputations(context: RequestContext, paging: Paging) -> Page[ImputationSummary]:
    project_filter = ImputationRow.project_id == context.project
    with context.database.begin_read() as session:
        return fetch_page(session, ImputationRow, project_filter, paging, _summarise_imputation)


def download_imputation(
    context: RequestContext,
    file_pool: FileProcessPool,
    path: Path,
    imputation_id: str,
    format: OutputFormat,
    *,
    flags: bool,
    escape_formulas: bool,
) -> None:
    with context.database.begin_read() as session:
        row = context.find_row(session, ImputationRow, imputation_id, "imputation")
        require_success(row.job)
        dataset = context.find_row(session, DatasetRow, row.dataset_id, "dataset")
        filled = list(read_outcome(session, row.id).filled)
    write = partial(
        write_file,
        settings=context.settings,
        imputation_id=row.id,
        format=format,
        flags=flags,
        escape_formulas=escape_formulas,
    )
    large = _LARGE_WORKBOOK_CELLS if format == "xlsx" else _LARGE_CELLS
    if dataset.rows * dataset.column_count * row.draws < large:
        write(path)
    else:
        file_pool.run_task(write, path)
    with context.database.begin_write() as session:
        if session.get_one(Job, row.job_id).token != row.job.token:
            detail = f"An erasure rewrote `{row.id}` while it was being read. Try again."
            raise UnavailableError(detail, code="dataset_rewritten")
        context.record_audit_event(
            session, "imputation.download", row.id, row.version.label, row.seed, filled
        )


def _summarise_imputation(row: ImputationRow) -> ImputationSummary:
    return ImputationSummary(
        id=row.id,
        job=describe_job(row.job),
        model=row.version.label,
        dataset=row.dataset_id,
        draws=row.draws,
        mode=row.mode,
        seed=row.seed,
        created_at=row.created_at,
    )
