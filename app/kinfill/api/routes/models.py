from pathlib import Path as FilePath
from typing import Annotated

from fastapi import Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from kinfill.api.bodies.files import BINARY, Download, receive_upload
from kinfill.api.routing import (
    ContextDep,
    IdempotentContextDep,
    PagingDep,
    create_guarded_router,
    describe_operation,
)
from kinfill.results import Report
from kinfill.schemas.base import AliasName, Name, Page
from kinfill.schemas.deletions import DeletionEffects
from kinfill.schemas.models import (
    Alias,
    AliasRequest,
    NamedModel,
    Training,
    TrainRequest,
    Version,
    VersionSummary,
)
from kinfill.services.erasure import deletion
from kinfill.services.resources import models

router = create_guarded_router("models")

_BYTES = "application/octet-stream"
_VERSION = "/models/{name}/versions/{version}"
_ALIAS = "/models/{name}/aliases/{alias}"
Tag = Annotated[Name, Path(description="A version's number, or an alias.")]


@router.post(
    "/models", status_code=202, **describe_operation("Train a model", "train", errors=(404,))
)
def train_model(context: IdempotentContextDep, request: TrainRequest) -> Training:
    """The first version to finish takes the alias `default`."""
    return models.submit_training(context, request)


@router.get("/models", **describe_operation("List models", "impute"))
def list_models(context: ContextDep, paging: PagingDep) -> Page[NamedModel]:
    return models.list_models(context, paging)


@router.get("/models/{name}", **describe_operation("Get a model's versions and aliases", "impute"))
def get_model(context: ContextDep, name: Name) -> NamedModel:
    return models.get_model(context, name)


@router.delete("/models/{name}", status_code=204, **describe_operation("Delete a model", "train"))
def delete_model(context: ContextDep, name: Name) -> None:
    """Every version goes, with the imputations and analyses made from it."""
    deletion.delete_model(context, name)


@router.get(
    "/models/{name}/deletion", **describe_operation("Dry-run the deletion of a model", "train")
)
def plan_model_deletion(context: ContextDep, name: Name) -> DeletionEffects:
    return deletion.delete_model(context, name, dry_run=True)


@router.post(
    "/models/{name}/import",
    status_code=201,
    **describe_operation("Import a version", "train", body={_BYTES: BINARY}),
)
async def import_version(
    request: Request,
    context: IdempotentContextDep,
    name: Name,
    promote: Annotated[bool, Query(description="Move the alias `default` to it.")] = False,
) -> Version:
    """The body is an exported file. It is validated, and becomes the model's next version."""
    async with receive_upload(request, context.settings.max_upload_bytes) as upload:
        return await run_in_threadpool(
            models.import_version, context, name, upload.path, promote=promote
        )


@router.get("/models/{name}/versions", **describe_operation("List a model's versions", "impute"))
def list_versions(context: ContextDep, name: Name, paging: PagingDep) -> Page[VersionSummary]:
    return models.list_versions(context, name, paging)


@router.get(_VERSION, **describe_operation("Get a version's spec and fields", "impute"))
def get_version(context: ContextDep, name: Name, version: Tag) -> Version:
    return models.get_version(context, f"{name}@{version}")


@router.delete(
    _VERSION, status_code=204, **describe_operation("Delete a version", "train", errors=(409,))
)
def delete_version(context: ContextDep, name: Name, version: Tag) -> None:
    """Refused while an alias points at it, unless it is the model's only version."""
    deletion.delete_version(context, f"{name}@{version}")


@router.get(
    f"{_VERSION}/deletion", **describe_operation("Dry-run the deletion of a version", "train")
)
def plan_version_deletion(context: ContextDep, name: Name, version: Tag) -> DeletionEffects:
    return deletion.delete_version(context, f"{name}@{version}", dry_run=True)


@router.get(
    f"{_VERSION}/report",
    response_model=Report,
    **describe_operation("Get a version's quality report", "train", errors=(409,)),
)
def get_report(context: ContextDep, name: Name, version: Tag) -> Response:
    return Response(models.get_report(context, f"{name}@{version}"), media_type="application/json")


@router.get(
    f"{_VERSION}/export",
    **describe_operation("Export a version", "train", errors=(409, 507), content={_BYTES: BINARY}),
)
def export_version(context: ContextDep, name: Name, version: Tag) -> Response:
    """The file holds the donors' values. Guard it as you would the dataset."""

    def write_file(path: FilePath) -> str:
        label = models.export_version(context, f"{name}@{version}", path)
        return f"{label.replace('@', '-')}.kinfill"

    return Download(write_file, _BYTES)


@router.put(_ALIAS, **describe_operation("Point an alias at a version", "train", errors=(409,)))
def set_alias(context: ContextDep, name: Name, alias: AliasName, request: AliasRequest) -> Alias:
    return models.set_alias(context, name, alias, request.version)


@router.delete(_ALIAS, status_code=204, **describe_operation("Delete an alias", "train"))
def delete_alias(context: ContextDep, name: Name, alias: AliasName) -> None:
    models.delete_alias(context, name, alias)
