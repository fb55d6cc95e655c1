import asyncio
from typing import Annotated

from fastapi import Query, Request
from fastapi.concurrency import run_in_threadpool

from kinfill.api.gateway import read_bearer_token
from kinfill.api.protocol import CONNECTION_CLOSING
from kinfill.api.routing import (
    ContextDep,
    PagingDep,
    RuntimeDep,
    create_guarded_router,
    describe_operation,
)
from kinfill.schemas.base import Id, Page
from kinfill.schemas.jobs import MAX_WAIT_SECONDS, Job, JobStatus
from kinfill.services.resources import job_status
from kinfill.services.runtime.runtime import Runtime

router = create_guarded_router("jobs")


@router.get("/jobs", **describe_operation("List jobs", "train"))
def list_jobs(
    context: ContextDep,
    paging: PagingDep,
    status: Annotated[JobStatus | None, Query(description="Only jobs in this status.")] = None,
) -> Page[Job]:
    return job_status.list_jobs(context, status, paging)


@router.get("/jobs/{id}", **describe_operation("Get a job's status and progress", "train"))
async def get_job(
    http: Request,
    context: ContextDep,
    runtime: RuntimeDep,
    id: Id,
    wait: Annotated[
        float,
        Query(
            ge=0,
            le=MAX_WAIT_SECONDS,
            description="Answer when the job ends, or after this many seconds. A service that is "
            "stopping answers sooner, so check `status`.",
        ),
    ] = 0,
) -> Job:
    job = await run_in_threadpool(job_status.get_job, context, id)
    if wait and job.finished_at is None:
        await _wait_for_end(http, runtime, id, wait)
        job = await run_in_threadpool(job_status.get_job, context, id)
    if job.status == "succeeded":  # the caller's next request must find a promoted version
        await runtime.refresh_caches()
    return job


@router.post("/jobs/{id}/cancel", **describe_operation("Cancel a job", "train", errors=(409,)))
def cancel_job(context: ContextDep, id: Id) -> Job:
    return job_status.cancel_job(context, id)


async def _wait_for_end(http: Request, runtime: Runtime, job_id: str, seconds: float) -> None:
    http.state.route += "?wait"  # keeps the waits out of the route's latency metric
    project = http.state.principal.project
    # Only `kinfill serve` provides the future; the application also runs in other ASGI servers.
    closing = getattr(http.state, CONNECTION_CLOSING, None) or asyncio.Future()
    with runtime.admission.release_capacity(project):
        await runtime.job_watcher.wait_for_end(project, job_id, seconds, closing)
    await runtime.authenticate_key(read_bearer_token(http.scope))  # it may have been revoked
    await runtime.lookup_cache.require_database()
