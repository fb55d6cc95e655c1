"""Store and describe datasets."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy.orm import Session

from kinfill.db.base import new_id
from kinfill.db.tables.datasets import DatasetRow
from kinfill.formats.options import Limits, ReadOptions
from kinfill.formats.reading import profile_table, read_source
from kinfill.schemas.base import Page
from kinfill.schemas.datasets import Dataset, DatasetSummary, Preview
from kinfill.services.editing.appending import append_file
from kinfill.services.request.context import Reopener, RequestContext
from kinfill.services.request.paging import Paging, fetch_page
from kinfill.services.resources.previews import preview_file
from kinfill.services.storage import dataset_store
from kinfill.services.storage.versions import get_ready_version
from kinfill.services.system.file_process_pool import FileProcessPool

_SMALL_BYTES = 4 * 2**20
_SMALL_CELLS = 500_000
_CELL_FILE_BYTES = 8
_ABANDONED_MARKER = "abandoned"


class UploadAbandonedError(Exception):
    """The client disconnected before its file was stored."""


@dataclass(frozen=True)
class UploadRequest:
    """What to make of an uploaded file."""

    options: ReadOptions
    name: str | None
    appended_to: str | None = None
    """The id of the dataset whose rows come before the file's."""


def create_dataset(
    context: RequestContext, file_pool: FileProcessPool, path: Path, request: UploadRequest
) -> Dataset:
    """Store the file at `path`. Its directory may be used for temporary files."""
    old_cell_count = 0
    if request.appended_to:
        old = get_summary(context, request.appended_to)
        old_cell_count = old.rows * old.column_count
    if _is_small_text(path) and old_cell_count < _SMALL_CELLS:
        stored = _store_dataset(path, context, request)
    else:
        limits = Limits.from_settings(context.settings)
        # The old rows are read too, so they count as part of the file.
        file_bytes = path.stat().st_size + old_cell_count * _CELL_FILE_BYTES
        check_memory = limits.model_copy(update={"file_bytes": file_bytes}).check_memory
        stored = file_pool.limit_memory(check_memory).run_task(
            _store_in_worker, path, context.build_reopener(), request
        )
    return get_dataset(context, stored)


def abandon_upload(path: Path) -> None:
    """Keep the file at `path` from being stored, whichever process is reading it."""
    path.with_name(_ABANDONED_MARKER).touch()


def preview_upload(
    context: RequestContext, file_pool: FileProcessPool, path: Path, options: ReadOptions
) -> Preview:
    limits = Limits.from_settings(context.settings)
    if _is_small_text(path):
        return preview_file(path, options, limits)
    file_pool = file_pool.limit_memory(limits.bind_file(path).check_memory)
    return file_pool.run_task(preview_file, path, options, limits)


def resolve_read_options(
    context: RequestContext, requested: ReadOptions, model: str | None
) -> ReadOptions:
    """Merge `requested` over the read options of `model`'s training file."""
    if model is None:
        return requested
    # The process that reads an upload would otherwise load the engine.
    from kinfill.services.storage.model_store import read_model
    from kinfill.services.storage.read_options import merge_read_options

    with context.database.begin_read() as session:
        version_id = get_ready_version(session, context.project, model).id
    return merge_read_options(read_model(context.database, version_id), model, requested)


def get_dataset(context: RequestContext, dataset_id: str) -> Dataset:
    with context.database.begin_read() as session:
        summary = _summarise_dataset(context.find_row(session, DatasetRow, dataset_id, "dataset"))
        profile = dataset_store.read_profile(session, dataset_id)
    return Dataset(
        **dict(summary),
        columns=profile.columns,
        warnings=profile.warnings,
        long=profile.dialect.long,
        variables=profile.dialect.variables,
        skipped=profile.dialect.skipped,
    )


def get_summary(context: RequestContext, dataset_id: str) -> DatasetSummary:
    with context.database.begin_read() as session:
        return _summarise_dataset(context.find_row(session, DatasetRow, dataset_id, "dataset"))


def get_gap_map(context: RequestContext, dataset_id: str) -> bytes:
    with context.database.begin_read() as session:
        context.find_row(session, DatasetRow, dataset_id, "dataset")
        return dataset_store.read_gap_map(session, dataset_id)


def list_datasets(context: RequestContext, paging: Paging) -> Page[DatasetSummary]:
    with context.database.begin_read() as session:
        return fetch_page(
            session,
            DatasetRow,
            DatasetRow.project_id == context.project,
            paging,
            _summarise_dataset,
        )


def _store_in_worker(path: Path, reopen: Reopener, request: UploadRequest) -> str:
    with reopen() as context:
        return _store_dataset(path, context, request)


def _store_dataset(path: Path, context: RequestContext, request: UploadRequest) -> str:
    options, limits, old = request.options, Limits.from_settings(context.settings), None
    canonical_request = f"dataset {request.name} {options.model_dump_json()}"
    if request.appended_to is None:
        raw = read_source(path, options, limits)
        dataset = profile_table(raw, options, limits)
    else:
        canonical_request += request.appended_to
        with context.database.begin_read() as session:
            old = context.find_row(session, DatasetRow, request.appended_to, "dataset")
            warnings = dataset_store.read_profile(session, old.id).warnings
        table = dataset_store.read_dataset(context.database, old.id)
        dataset, raw = append_file(table, warnings, path, options, limits)
    shared_rows, file_options = old.rows if old else 0, raw.options
    del raw
    prepared = dataset_store.prepare_table(dataset, context.settings, shared_rows, file_options)

    def insert_row(session: Session) -> str:
        name = request.name or (old.name if old else None)
        dataset_id = dataset_store.add_dataset(context, session, new_id("ds"), name, prepared, old)
        if path.with_name(_ABANDONED_MARKER).exists():
            raise UploadAbandonedError
        return dataset_id

    if context.idempotency_key is not None:
        with path.open("rb") as file:
            canonical_request += hashlib.file_digest(file, "sha256").hexdigest()
    return context.create_once(canonical_request, insert_row)


def _is_small_text(path: Path) -> bool:
    """Any other file may expand to gigabytes or crash its reader, so needs a child process."""
    with path.open("rb") as file:
        return path.stat().st_size < _SMALL_BYTES and b"\0" not in file.read(4096)


def _summarise_dataset(row: DatasetRow) -> DatasetSummary:
    return DatasetSummary.model_validate(row, from_attributes=True)
