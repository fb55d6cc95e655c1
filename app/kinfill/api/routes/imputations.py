from pathlib import Path
from typing import Annotated

from fastapi import Query, Response

from kinfill.api.bodies.files import BINARY, Download
from kinfill.api.routing import (
    ContextDep,
    IdempotentContextDep,
    PagingDep,
    RuntimeDep,
    create_guarded_router,
    describe_operation,
)
from kinfill.formats.options import OutputFormat
from kinfill.formats.writers.table import MEDIA_TYPES
from kinfill.schemas.base import Id, Page
from kinfill.schemas.imputations import Imputation, ImputationRequest, ImputationSummary
from kinfill.schemas.impute import ImputeRequest, ImputeResponse
from kinfill.services.erasure import deletion
from kinfill.services.resources import imputations

router = create_guarded_router("imputing")

_FILES = {media_type.partition(";")[0]: BINARY for media_type in MEDIA_TYPES.values()}


# `Gateway` handles this path by the same service call, before routing.
@router.post(
    "/impute",
    response_model=ImputeResponse,
    **describe_operation("Fill records", "impute", errors=(404, 409)),
)
async def impute(context: ContextDep, runtime: RuntimeDep, request: ImputeRequest) -> Response:
    """The same model version, seed and record always give the same answer."""
    body = await runtime.imputer.impute_records(context.principal, context.request_id, request)
    return Response(body, media_type="application/json")


@router.post(
    "/imputations",
    status_code=202,
    **describe_operation("Fill a whole dataset", "train", errors=(404, 409)),
)
def create_imputation(context: IdempotentContextDep, request: ImputationRequest) -> Imputation:
    """The result equals that of `/impute` with the same seed."""
    return imputations.submit_imputation(context, request)


@router.get("/imputations", **describe_operation("List imputations", "train"))
def list_imputations(context: ContextDep, paging: PagingDep) -> Page[ImputationSummary]:
    return imputations.list_imputations(context, paging)


@router.get("/imputations/{id}", **describe_operation("Get what an imputation filled", "train"))
def get_imputation(context: ContextDep, id: Id) -> Imputation:
    return imputations.get_imputation(context, id)


@router.get(
    "/imputations/{id}/content",
    **describe_operation(
        "Download a filled table", "train", errors=(409, 413, 507), content=_FILES
    ),
)
def download_imputation(
    context: ContextDep,
    runtime: RuntimeDep,
    id: Id,
    format: Annotated[
        OutputFormat,
        Query(description="`fhir` is NDJSON of new Observations and their Provenance."),
    ] = "csv",
    flags: Annotated[bool, Query(description="Mark each filled cell.")] = True,
    escape_formulas: Annotated[
        bool, Query(description="In CSV, keep as text what a spreadsheet would run.")
    ] = True,
) -> Response:
    """Several draws come in the long form that R's `mice::as.mids` reads."""

    def write_file(path: Path) -> str:
        imputations.download_imputation(
            context,
            runtime.file_pool,
            path,
            id,
            format,
            flags=flags,
            escape_formulas=escape_formulas,
        )
        return f"{id}.fhir.ndjson" if format == "fhir" else f"{id}.{format}"

    return Download(write_file, MEDIA_TYPES[format])


@router.delete(
    "/imputations/{id}", status_code=204, **describe_operation("Delete an imputation", "train")
)
def delete_imputation(context: ContextDep, id: Id) -> None:
    """Its analyses go too."""
    deletion.delete_imputation(context, id)
