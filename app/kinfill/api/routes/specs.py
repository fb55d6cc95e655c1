from typing import Annotated

from fastapi import Query, Response
from fastapi.responses import JSONResponse

from kinfill.api.routes.models import Tag
from kinfill.api.routing import ContextDep, RuntimeDep, create_guarded_router, describe_operation
from kinfill.results import FieldSummary
from kinfill.schemas.base import Id, Name
from kinfill.schemas.specs import SpecCheck
from kinfill.services.resources import record_schema, spec_check
from kinfill.spec import ModelSpec

router = create_guarded_router("models")

_SCHEMA_TYPE = "application/schema+json"
_SCHEMA_EXAMPLE = record_schema.build_record_schema(
    "diabetes", [FieldSummary(name="age", type="integer", role="impute")], reveal_levels=True
)


@router.post("/datasets/{id}/check", **describe_operation("Check rules without training", "train"))
def check_rules(
    context: ContextDep,
    runtime: RuntimeDep,
    id: Id,
    request: ModelSpec,
    read_rows: Annotated[
        bool, Query(description="False checks against the profile alone, which is instant.")
    ] = True,
) -> SpecCheck:
    """A rule that cannot hold is listed in `errors`, with the status 200. Nothing is stored."""
    return spec_check.check_rules(context, runtime.file_pool, id, request, read_rows=read_rows)


@router.get(
    "/models/{name}/versions/{version}/schema",
    **describe_operation(
        "Get the JSON Schema of a record",
        "impute",
        errors=(409,),
        content={_SCHEMA_TYPE: {"schema": {"type": "object"}, "example": _SCHEMA_EXAMPLE}},
    ),
)
def get_record_schema(context: ContextDep, name: Name, version: Tag) -> Response:
    """It describes an item of `records` in `POST /impute`, and the filled `record` in its answer.

    A category's levels are listed only for the scope `train`.
    """
    schema = record_schema.get_record_schema(context, f"{name}@{version}")
    return JSONResponse(schema, media_type=_SCHEMA_TYPE)
