"""Serve `/fhir/$impute`, with the models and threads of `/impute`."""

from datetime import UTC, datetime

import msgspec

from kinfill.engine.core.options import FillOptions
from kinfill.formats.fhir.estimates import Origin
from kinfill.schemas.fhir import FhirImputeQuery
from kinfill.services.long.bundles import estimate_bundle
from kinfill.services.request.access import Principal
from kinfill.services.request.audit import encode_event
from kinfill.services.request.seeds import new_seed
from kinfill.services.request.telemetry import TelemetryBuffer
from kinfill.services.serving.impute import RecordImputer


async def impute_bundle(
    imputer: RecordImputer,
    telemetry: TelemetryBuffer,
    principal: Principal,
    request_id: str,
    query: FhirImputeQuery,
    content: bytes,
) -> bytes:
    """A Bundle of new resources, as JSON."""
    version, model = await imputer.load_model(principal, query.model)
    seed = new_seed() if query.seed is None else query.seed
    options = FillOptions(seed, query.mode, restricted=not principal.has_scope("train"))
    is_causal = model.spec.direction == "past"
    origin = Origin(version.label, query.mode, seed, datetime.now(UTC), is_causal)
    at = query.at and query.at.replace(" ", "+")  # an unescaped `+` arrives as a space
    result = await imputer.threads.run_call(
        principal.project, estimate_bundle, model, content, query.code, at, options, origin
    )
    row_count = len(result.names_by_row)
    fields = sorted({name for names in result.names_by_row for name in names})
    telemetry.record_event(
        principal.project,
        encode_event(principal, request_id, "impute", None, version.label, seed, row_count, fields),
    )
    telemetry.counts["records", principal.project, version.id, ""] += row_count
    telemetry.record_traffic(version.id, model, result.batch)
    return msgspec.json.encode(result.bundle)
