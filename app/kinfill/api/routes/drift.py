from contextlib import suppress
from typing import Annotated

from fastapi import Query
from fastapi.concurrency import run_in_threadpool

from kinfill.api.routes.models import Tag
from kinfill.api.routing import ContextDep, RuntimeDep, create_guarded_router, describe_operation
from kinfill.db.connection import StorageFullError
from kinfill.schemas.base import Name
from kinfill.schemas.drift import DEFAULT_TRAFFIC_HOURS, MAX_TRAFFIC_HOURS, TrafficDrift
from kinfill.services.monitoring.drift import assess_traffic

router = create_guarded_router("models")

_HOURS = Query(
    ge=0, le=MAX_TRAFFIC_HOURS, description="Whole clock hours to count, besides the current one."
)


@router.get(
    "/models/{name}/versions/{version}/drift",
    **describe_operation("Compare recent records with training", "train", errors=(409,)),
)
async def get_drift(
    context: ContextDep,
    runtime: RuntimeDep,
    name: Name,
    version: Tag,
    hours: Annotated[int, _HOURS] = DEFAULT_TRAFFIC_HOURS,
) -> TrafficDrift:
    """The records that all API processes got at `/impute`, from counts by the hour."""
    with suppress(StorageFullError):  # what is stored can still be read
        await runtime.telemetry.flush()
    return await run_in_threadpool(assess_traffic, context, f"{name}@{version}", hours)
