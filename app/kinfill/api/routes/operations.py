from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.concurrency import run_in_threadpool
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from kinfill.api.routing import (
    ContextDep,
    PagingDep,
    RuntimeDep,
    create_guarded_router,
    describe_operation,
)
from kinfill.db.connection import DatabaseReadOnlyError, StorageFullError
from kinfill.schemas.audit import AuditEvent
from kinfill.schemas.base import Health, Name, Page
from kinfill.services.monitoring.metrics import render_metrics
from kinfill.services.request.audit import list_events
from kinfill.services.runtime.runtime import Runtime

router = create_guarded_router("operations")
health = APIRouter(tags=["operations"])

_METRICS = {"text/plain": {"schema": {"type": "string"}, "example": "kinfill_queue_depth 0.0\n"}}


@health.get("/health/live", summary="Check that the process answers")
async def live() -> Health:
    return Health(status="live")


@health.get("/health/ready", summary="Check that it can impute", responses={503: {}})
async def ready(runtime: RuntimeDep) -> Health:
    """The database is migrated and the kernels are warm. The broker plays no part."""
    runtime.require_ready()
    return Health(status="ready")


@router.get("/audit", **describe_operation("Read the audit trail", "admin"))
async def list_audit_events(
    context: ContextDep,
    runtime: RuntimeDep,
    paging: PagingDep,
    action: Annotated[Name | None, Query(description="Only events of this action.")] = None,
) -> Page[AuditEvent]:
    await _flush_telemetry(runtime)
    return await run_in_threadpool(list_events, context.database, context.project, action, paging)


@router.get(
    "/metrics", **describe_operation("Read the metrics", "admin", "monitor", content=_METRICS)
)
async def get_metrics(context: ContextDep, runtime: RuntimeDep) -> Response:
    """Totals over all API processes. An `admin` key sees only its own project's."""
    await _flush_telemetry(runtime)
    text = await run_in_threadpool(render_metrics, context)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def _flush_telemetry(runtime: Runtime) -> None:
    with suppress(DatabaseReadOnlyError, StorageFullError):  # what is stored can still be read
        await runtime.telemetry.flush()
