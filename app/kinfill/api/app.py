"""Assemble the ASGI application."""

from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from kinfill.api.console.routes import mount_console
from kinfill.api.gateway import Gateway
from kinfill.api.openapi.document import DESCRIPTION, DocumentedAPI
from kinfill.api.problems import build_problem_response
from kinfill.api.routes import (
    analyses,
    datasets,
    drift,
    erasures,
    fhir,
    imputations,
    jobs,
    keys,
    models,
    operations,
    pivots,
    specs,
    webhooks,
)
from kinfill.errors import KinfillError
from kinfill.services.runtime.runtime import Runtime
from kinfill.settings import Settings


def create_app(settings: Settings | None = None) -> ASGIApp:
    settings = settings or Settings()
    api = create_routes()
    api.state.runtime = Runtime(settings)
    mount_console(api)
    gateway = Gateway(api, api.state.runtime)
    if not settings.cors_origins:
        return gateway
    return CORSMiddleware(
        gateway,
        allow_origins=settings.cors_origins,
        allow_methods=["GET", "POST", "PUT", "DELETE"],
        allow_headers=["Authorization", "Content-Type", "Idempotency-Key", "X-Request-ID"],
        expose_headers=["Content-Disposition", "Retry-After", "X-Request-ID"],
    )


def create_routes() -> FastAPI:
    """The documented routes. Describing them needs no database."""
    api = DocumentedAPI(
        title="kinfill",
        version=version("kinfill"),
        description=DESCRIPTION,
        docs_url=None,  # FastAPI's own pages load from a CDN
        redoc_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        lifespan=lambda app: app.state.runtime.run_lifespan(),
        telemetry={"logs": False},  # it would export exceptions' text, which may quote cells
    )
    for module in (
        imputations,
        fhir,
        datasets,
        pivots,
        models,
        drift,
        specs,
        jobs,
        analyses,
        erasures,
        webhooks,
        keys,
        operations,
    ):
        api.include_router(module.router)
    api.include_router(operations.health)
    for kind in (KinfillError, RequestValidationError, HTTPException, Exception):
        api.add_exception_handler(kind, _handle_error)
    return api


async def _handle_error(request: Request, error: Exception) -> Response:
    response, request.state.problem = build_problem_response(
        error, request.state.request_id, request.scope["path"]
    )
    return response
