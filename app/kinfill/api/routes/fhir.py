from typing import Annotated

from fastapi import Query, Request, Response

from kinfill.api.bodies.streaming import get_content_length, read_limited_body
from kinfill.api.routing import create_guarded_router, describe_operation
from kinfill.formats.fhir.outcomes import MEDIA_TYPE
from kinfill.schemas.fhir import FhirImputeQuery
from kinfill.services.runtime.runtime import Runtime
from kinfill.services.serving.fhir_impute import impute_bundle

router = create_guarded_router("imputing")

_BUNDLE = {"type": "object", "description": "A FHIR R4 Bundle."}
_PATIENT = {"resourceType": "Patient", "id": "example", "gender": "female", "birthDate": "1970"}
_REQUEST = {"resourceType": "Bundle", "type": "collection", "entry": [{"resource": _PATIENT}]}
_RESPONSE = {"resourceType": "Bundle", "type": "collection"}


@router.post(
    "/fhir/$impute",
    **describe_operation(
        "Estimate Observations",
        "impute",
        errors=(404, 409),
        body={MEDIA_TYPE: {"schema": _BUNDLE, "example": _REQUEST}},
        content={MEDIA_TYPE: {"schema": _BUNDLE, "example": _RESPONSE}},
    ),
)
async def impute_fhir(request: Request, query: Annotated[FhirImputeQuery, Query()]) -> Response:
    """Answers with a `collection` of new Observations, labelled as machine-made, and their
    Provenance. An OperationOutcome in it says what was not estimated. Errors are
    OperationOutcomes too, with a problem's `code` in `issue.details`.
    """
    runtime: Runtime = request.app.state.runtime
    principal, limit = request.state.principal, runtime.settings.max_request_bytes
    if not runtime.is_warm:
        runtime.require_ready()
    body_bytes = min(get_content_length(request.scope), limit)
    with runtime.admission.reserve_capacity(0, body_bytes, project=principal.project):
        content = await read_limited_body(request.scope, request.receive, limit)
        body = await impute_bundle(
            runtime.imputer, runtime.telemetry, principal, request.state.request_id, query, content
        )
    return Response(body, media_type=MEDIA_TYPE)
