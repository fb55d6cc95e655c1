import asyncio
from pathlib import Path
from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from kinfill.api.bodies.files import BINARY, receive_upload
from kinfill.api.routing import (
    ContextDep,
    IdempotentContextDep,
    PagingDep,
    RuntimeDep,
    create_guarded_router,
    describe_operation,
)
from kinfill.formats.options import ReadOptions
from kinfill.schemas.base import Id, Label, ModelReference, Page
from kinfill.schemas.datasets import Dataset, DatasetDeletion, DatasetSummary, GapMap, Preview
from kinfill.schemas.deletions import DeletionEffects
from kinfill.services.erasure import deletion
from kinfill.services.request.context import RequestContext
from kinfill.services.resources import datasets, previews
from kinfill.services.runtime.runtime import Runtime

router = create_guarded_router("datasets")

_FORM = {"type": "object", "required": ["file"], "properties": {"file": BINARY["schema"]}}
_FILE = {
    "text/csv": {"schema": {"type": "string"}, "example": "age,sex,chol\n58,f,261\n56,m,\n"},
    "application/octet-stream": BINARY,
    "multipart/form-data": {"schema": _FORM},
}


Cascade = Annotated[bool, Query(description="Also delete the versions trained on it.")]


class PreviewOptions(ReadOptions):
    model: ModelReference | None = None
    """A model whose training file's read options apply, except for those given here."""


class UploadOptions(PreviewOptions):
    name: Label | None = None
    """What to call the dataset in lists."""


class AppendOptions(ReadOptions):
    name: Label | None = None
    """What to call the new dataset in lists. By default, what the old one is called."""


@router.post(
    "/datasets",
    status_code=201,
    **describe_operation("Upload a table", "train", errors=(404, 409), body=_FILE),
)
async def create_dataset(
    request: Request,
    context: IdempotentContextDep,
    runtime: RuntimeDep,
    options: Annotated[UploadOptions, Query()],
) -> Dataset:
    """Takes CSV, TSV, JSON, JSON Lines, Excel, Parquet, SAS, SPSS or Stata, told by content."""
    async with receive_upload(request, context.settings.max_upload_bytes) as upload:
        read_options = await _resolve_options(context, options, options.model)
        requested = datasets.UploadRequest(read_options, options.name or upload.filename)
        return await _store_upload(request, context, runtime, upload.path, requested)


@router.post(
    "/datasets/{id}/append",
    status_code=201,
    **describe_operation("Append a file to a dataset", "train", body=_FILE),
)
async def append_file(
    request: Request,
    context: IdempotentContextDep,
    runtime: RuntimeDep,
    id: Id,
    options: Annotated[AppendOptions, Query()],
) -> Dataset:
    """Makes a new dataset of the old rows and the file's. The old dataset does not change.

    The file must have the same columns, in any order, with the same kinds of value.
    """
    await run_in_threadpool(datasets.get_summary, context, id)
    async with receive_upload(request, context.settings.max_upload_bytes) as upload:
        read_options = await _resolve_options(context, options, None)
        requested = datasets.UploadRequest(read_options, options.name, appended_to=id)
        return await _store_upload(request, context, runtime, upload.path, requested)


@router.post(
    "/previews",
    **describe_operation("Preview how a file is read", "train", errors=(404, 409), body=_FILE),
)
async def preview_file(
    request: Request,
    context: ContextDep,
    runtime: RuntimeDep,
    options: Annotated[PreviewOptions, Query()],
) -> Preview:
    """Reads the file as `POST /datasets` would, and stores nothing."""
    async with receive_upload(request, context.settings.max_upload_bytes) as upload:
        read_options = await _resolve_options(context, options, options.model)
        return await run_in_threadpool(
            datasets.preview_upload, context, runtime.file_pool, upload.path, read_options
        )


@router.get("/datasets", **describe_operation("List datasets", "train"))
def list_datasets(context: ContextDep, paging: PagingDep) -> Page[DatasetSummary]:
    return datasets.list_datasets(context, paging)


@router.get("/datasets/{id}", **describe_operation("Get a dataset's profile", "train"))
def get_dataset(context: ContextDep, id: Id) -> Dataset:
    return datasets.get_dataset(context, id)


@router.get(
    "/datasets/{id}/gaps",
    response_model=GapMap,
    **describe_operation("Map a dataset's gaps", "train"),
)
def get_gap_map(context: ContextDep, id: Id) -> Response:
    return Response(datasets.get_gap_map(context, id), media_type="application/json")


@router.get("/datasets/{id}/preview", **describe_operation("Get a dataset's first rows", "train"))
def preview_dataset(context: ContextDep, id: Id) -> Preview:
    return previews.preview_dataset(context, id)


@router.delete("/datasets/{id}", **describe_operation("Delete a dataset", "train"))
def delete_dataset(context: ContextDep, id: Id, cascade: Cascade = False) -> DatasetDeletion:
    """Its imputations and their analyses go too. The answer names the models that keep its rows."""
    effects = deletion.delete_dataset(context, id, cascade=cascade)
    return DatasetDeletion(
        id=id,
        remaining_models=effects.remaining_models,
        deleted_models=[version.model for version in effects.deleted_versions],
        deleted_imputations=[imputation.id for imputation in effects.deleted_imputations],
        effects=effects,
    )


@router.get(
    "/datasets/{id}/deletion", **describe_operation("Dry-run the deletion of a dataset", "train")
)
def plan_dataset_deletion(context: ContextDep, id: Id, cascade: Cascade = False) -> DeletionEffects:
    return deletion.delete_dataset(context, id, cascade=cascade, dry_run=True)


async def _resolve_options(
    context: RequestContext, query: ReadOptions, model: str | None
) -> ReadOptions:
    requested = ReadOptions(**query.model_dump(include=set(ReadOptions.model_fields)))
    return await run_in_threadpool(datasets.resolve_read_options, context, requested, model)


async def _store_upload(
    request: Request,
    context: RequestContext,
    runtime: Runtime,
    path: Path,
    requested: datasets.UploadRequest,
) -> Dataset:
    """Nothing is stored if the client disconnects while the file is being read."""

    async def abandon_on_disconnect() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        datasets.abandon_upload(path)

    watcher = asyncio.create_task(abandon_on_disconnect())
    try:
        return await run_in_threadpool(
            datasets.create_dataset, context, runtime.file_pool, path, requested
        )
    except datasets.UploadAbandonedError:
        raise ClientDisconnect from None
    finally:
        watcher.cancel()
